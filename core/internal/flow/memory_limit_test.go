package flow_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// These tests are of flows that come near to what one message may hold.

func TestAHandlerIsKnownToKeepABodyThatIsTooLargeToCompare(t *testing.T) {
	const change = `<enrich><source type="inline"><j xmlns=""/></source><target action="child" xpath="$body/*"/></enrich>`
	body := "<r>" + strings.Repeat("<i>"+strings.Repeat("x", 100)+"</i>", 7000) + "</r>"

	bus := startSmall(t, change+callDown, toOK)
	if f := bus.Inject("in", recordOf(body)).Failure; f != nil {
		t.Errorf("a handler has stored the message, and the attempt's failure is %q", f.Error)
	}
	if stored := bus.Stored("ok"); len(stored) != 1 || stored[0].ID != "A" {
		t.Errorf("%d messages are stored, or not under the ID A", len(stored))
	}
	bus = startSmall(t, change+callDown, `<respond/>`)
	if answer := bus.Post(xmlType, body); answer.Status != http.StatusInternalServerError {
		t.Errorf("a handler has only echoed the request, and the caller got %d", answer.Status)
	}
}

func TestAnEchoThatIsTooLargeToCompareIsNoSuccess(t *testing.T) {
	body := "<r>" + strings.Repeat("<i>"+strings.Repeat("x", 100)+"</i>", 7000) + "</r>"
	bus := startSmall(t, callDown, `<enrich><source clone="true" xpath="$body/*/*[1]"/><target xpath="$body/*/*[2]"/></enrich><respond/>`)
	if answer := bus.Post(xmlType, body); answer.Status != http.StatusInternalServerError || len(answer.Body) < len(body) {
		t.Errorf("the caller got %d, with %d bytes", answer.Status, len(answer.Body))
	}
}

func TestAnAggregateGivesBackThePartsThatItHasJoined(t *testing.T) {
	bus := startSmall(t, `<iterate expression="//i" sequential="true"><target><sequence>`+callUp+`<aggregate>
		<completeCondition><messageCount min="2" max="2"/></completeCondition>
		<onComplete expression="$body/*"><drop/></onComplete></aggregate></sequence></target></iterate>`, ``)
	bus.Reply(200, xmlType, "<a>"+strings.Repeat("x", 200_000)+"</a>")
	if answer := bus.Post(xmlType, items(40)); answer.Status != http.StatusAccepted {
		t.Errorf("the caller got %d %q", answer.Status, answer.Body)
	}
}

func TestABodyIsNotTakenForBrokenBecauseItsFlowHasNoRoomLeft(t *testing.T) {
	soap := `<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Header>` +
		`<To xmlns="http://www.w3.org/2005/08/addressing">urn:there</To></s:Header>` +
		`<s:Body><s:Fault>` + items(1000) + `</s:Fault></s:Body></s:Envelope>`
	for name, in := range map[string]string{
		"its fault":   `<filter xpath="get-property('FAULT')"><then><drop/></then><else>` + toOK + `</else></filter>`,
		"its address": `<property name="to" expression="get-property('To')"/>` + toOK,
		"its headers": `<payloadFactory><format><new xmlns=""/></format></payloadFactory>` + toOK,
	} {
		t.Run(name, func(t *testing.T) {
			bus := startSmall(t, in, `<property name="ESB_HANDLED" value="true"/>`)
			memory := bus.Env.Memory.NewClaim()
			// This leaves room to store the body, but not to parse it.
			if err := memory.Take(bus.Env.Memory.MaxClaim() - 64<<10); err != nil {
				t.Fatal(err)
			}
			record := recordOf(soap)
			record.Headers = []sdk.Header{{Name: "Content-Type", Value: "text/xml"}, {Name: "SOAPAction", Value: "urn:act"}}
			outcome := bus.Env.Run(t.Context(), flow.Start{Message: bus.Env.FromRecord(record), Memory: memory, Sequence: flow.Named("in")})
			defer outcome.Release()
			if outcome.Fault == nil || !errors.Is(outcome.Fault, budget.ErrTooLarge) || outcome.Shortage != nil {
				t.Errorf("the outcome is %+v", outcome)
			}
			if n := len(bus.Stored("ok")); n != 0 {
				t.Errorf("%d messages were stored", n)
			}
		})
	}
}

// A flow whose shortage had no effect is tried again without a limit.
func TestAShortageKnowsOfEachHandOffThatMayHaveWorked(t *testing.T) {
	const (
		get   = `<call><endpoint><http method="get" uri-template="$BACKEND/a"/></endpoint></call>`
		short = `<store messageStore="full"/>`
	)
	for name, c := range map[string]struct {
		in, fault, body string
		hadEffect       bool
	}{
		"a store that was short itself": {in: short, body: "<a/>"},
		"a store that timed out":        {in: `<store messageStore="broken"/>`, fault: short, body: "<a/>", hadEffect: true},
		"a look-up":                     {in: get + short, body: "<a/>"},
		"a GET that is the message":     {in: get + short, hadEffect: true},
	} {
		t.Run(name, func(t *testing.T) {
			bus := startSmall(t, c.in, c.fault)
			bus.Break("full", fmt.Errorf("%w: no file is free", budget.ErrBusy))
			bus.Break("broken", context.DeadlineExceeded)
			f := bus.Inject("in", recordOf(c.body)).Failure
			if f == nil || f.Shortage == nil {
				t.Fatalf("the attempt's failure is %+v", f)
			}
			if f.Shortage.HadEffect != c.hadEffect {
				t.Errorf("HadEffect is %v", f.Shortage.HadEffect)
			}
		})
	}
}
