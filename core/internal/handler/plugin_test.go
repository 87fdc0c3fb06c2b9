package handler_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

func doorman(mediate func(sdk.Message) error) sdk.Plugin {
	return sdk.Plugin{
		Description: sdk.Description{Name: "doorman", Kind: sdk.KindMediator, Params: []sdk.Param{{Name: "word", Type: sdk.String}}},
		NewMediator: func(sdk.Params) (sdk.Mediator, error) {
			return sdk.MediatorFunc(func(_ context.Context, m sdk.Message) error { return mediate(m) }), nil
		},
	}
}

func TestAPluginLetsInOnlyByGoingOn(t *testing.T) {
	for name, c := range map[string]struct {
		mediate func(sdk.Message) error
		want    string
	}{
		"goes on":           {func(sdk.Message) error { return nil }, "202"},
		"stops":             {func(m sdk.Message) error { m.Stop(); return nil }, "403"},
		"answers 200":       {func(m sdk.Message) error { m.Respond(200); return nil }, "403"},
		"challenges":        {func(m sdk.Message) error { m.SetHeader("WWW-Authenticate", "Word"); m.Respond(401); return nil }, "401 Word"},
		"echoes nothing":    {func(m sdk.Message) error { m.Respond(401); return nil }, "401"},
		"sets HTTP_SC":      {func(m sdk.Message) error { m.SetAxis2Property("HTTP_SC", "429"); m.Stop(); return nil }, "429"},
		"says when":         {func(m sdk.Message) error { m.SetHeader("Retry-After", "7"); m.Respond(429); return nil }, "429 7"},
		"fails":             {func(sdk.Message) error { return errors.New("no tea") }, "500"},
		"has no instance":   {func(sdk.Message) error { return budget.ErrBusy }, "503 1"},
		"sets the body":     {func(m sdk.Message) error { m.SetBody(nil, ""); return nil }, "500"},
		"sets the method":   {func(m sdk.Message) error { m.SetAxis2Property("HTTP_METHOD", "GET"); return nil }, "500"},
		"sets too much":     {func(m sdk.Message) error { m.SetProperty("p", strings.Repeat("x", 1<<17)); return nil }, "500"},
		"gives a long name": {func(m sdk.Message) error { m.SetProperty("ESB_CALLER", strings.Repeat("x", 257)); return nil }, "403"},
		"ignores that it has no body yet": {func(m sdk.Message) error {
			body, _ := m.Body()
			if string(body) == "hello" {
				m.Stop()
			}
			return nil
		}, "403"},
	} {
		bus := bustest.Start(t, guarded(handlerXML("doorman")), doorman(c.mediate))
		r := bus.Post("text/plain", "hello", "WWW-Authenticate", "mine", "Retry-After", "9")
		got := strings.TrimSpace(fmt.Sprint(r.Status, " ", r.Header.Get("WWW-Authenticate"), r.Header.Get("Retry-After")))
		if got != c.want || (len(bus.Stored("S")) == 1) != (c.want == "202") || strings.Contains(r.Body, "tea") {
			t.Errorf("%s: got %q with %q, want %q; stored %d", name, got, r.Body, c.want, len(bus.Stored("S")))
		}
	}
}

func TestAPluginNamesTheCallerAndItsChangesStay(t *testing.T) {
	bus := bustest.Start(t, guarded(handlerXML("doorman")), doorman(func(m sdk.Message) error {
		if m.Header("X-Word") != "sesame" {
			m.Stop()
			return nil
		}
		m.RemoveHeader("X-Word")
		m.SetHeader("X-Checked", "by the doorman")
		m.SetProperty("seen", m.Method()+m.To()+m.Property("proxy.name"))
		name, err := m.JSONPath("$.from")
		m.SetProperty("ESB_CALLER", name)
		return err
	}))
	const body = `{ "from": "ali" }`
	bus.Post("application/json", body, "X-Word", "sesame", "X-Word", "sesame", "Connection", "X-Checked")
	stored := bus.Stored("S")
	if len(stored) != 1 {
		t.Fatalf("stored %v, and logged %s", stored, bus.Log())
	}
	all := fmt.Sprint(stored[0])
	if storedCaller(stored[0]) != "ali" || string(stored[0].Body) != body || strings.Contains(all, "sesame") ||
		!strings.Contains(all, "by the doorman") || !strings.Contains(all, "POST/services/PP") {
		t.Errorf("stored %s", all)
	}
	got := firstAnswer(t, bus, "Expect: 100-continue\r\n")
	if got != "HTTP/1.1 403 Forbidden" {
		t.Errorf("a caller who is refused for its headers got %q", got)
	}
}
