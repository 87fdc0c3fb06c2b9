package delivery_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

const (
	shopEndpoint = `<endpoint name="shop"><address uri="$BACKEND/orders"/></endpoint>`
	callShop     = `<call><endpoint key="shop"/></call>`
)

func actionsOn(bus *bustest.Bus) *delivery.FlowActions {
	return &delivery.FlowActions{Processor: "test", Enter: func() (*flow.Env, func()) { return bus.Env, func() {} }}
}

// posted returns a stored POST. Further headers come as names and values in turn.
func posted(contentType, body string, headers ...string) *sdk.Record {
	r := &sdk.Record{Method: http.MethodPost, Body: []byte(body), Headers: []sdk.Header{{Name: "Content-Type", Value: contentType}}}
	for i := 0; i < len(headers); i += 2 {
		r.Headers = append(r.Headers, sdk.Header{Name: headers[i], Value: headers[i+1]})
	}
	return r
}

func postedJSON(body string, headers ...string) *sdk.Record {
	return posted("application/json", body, headers...)
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func failureFrom(t *testing.T, bus *bustest.Bus, d sdk.Decision) *delivery.Failure {
	t.Helper()
	record := postedJSON(`{"lines":[1,2,3,4,5,6,7,8,9,10,11,12]}`)
	result := actionsOn(bus).Perform(t.Context(), delivery.Attempt{Decision: d, Record: record, Number: 1})
	if result.Failure == nil {
		t.Fatalf("%s %s did not fail", d.Action, d.Target)
	}
	return result.Failure
}

// waysToShop are sequences that send the message to the endpoint shop.
var waysToShop = map[string]string{
	"call":     callShop,
	"blocking": `<call blocking="true"><endpoint key="shop"/></call>`,
	"send":     `<send><endpoint key="shop"/></send>`,
	"one-way":  `<property name="OUT_ONLY" value="true"/><send><endpoint key="shop"/></send>`,
	"callout":  `<callout endpointKey="shop"/>`,
	"iterate":  `<iterate expression="json-eval($.lines)"><target><sequence><call blocking="true"><endpoint key="shop"/></call></sequence></target></iterate>`,
}

// eachWayToShop runs a test for a send, and for an inject of each of waysToShop.
func eachWayToShop(t *testing.T, shop string, test func(*testing.T, *bustest.Bus, sdk.Decision)) {
	xml := shop
	decisions := []sdk.Decision{sdk.Send("shop")}
	for name, mediators := range waysToShop {
		xml += `<sequence name="` + name + `">` + mediators + `</sequence>`
		decisions = append(decisions, sdk.Inject(name))
	}
	bus := bustest.Start(t, xml)
	for _, d := range decisions {
		t.Run(d.Target, func(t *testing.T) { test(t, bus, d) })
	}
}

func TestAProcessorSeesARefusal(t *testing.T) {
	var counting strings.Builder
	for i := 0; counting.Len() < 2*sdk.MaxReply; i++ {
		counting.WriteString(strconv.Itoa(i * i))
	}
	long := counting.String()
	eachWayToShop(t, shopEndpoint, func(t *testing.T, bus *bustest.Bus, d sdk.Decision) {
		for _, c := range []struct{ encoding, body, want string }{
			{"identity", "period locked", "period locked"},
			{"identity", long, long[:sdk.MaxReply]},
			{"gzip", gzipped(long), long[:sdk.MaxReply]},
		} {
			bus.Handle(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Encoding", c.encoding)
				w.Header().Set("X-Reason", "locked")
				w.Header().Set("Set-Cookie", "session=1")
				w.WriteHeader(http.StatusUnprocessableEntity)
				_, _ = io.WriteString(w, c.body)
			})
			f := failureFrom(t, bus, d)
			if f.Status != http.StatusUnprocessableEntity || string(f.Reply) != c.want || f.Down {
				t.Errorf("%s: got %d and %d bytes, down %v, want %d bytes", c.encoding, f.Status, len(f.Reply), f.Down, len(c.want))
			}
			if f.Header.Get("x-reason") != "locked" || f.Header.Get("Set-Cookie") != "" {
				t.Errorf("got the headers %v", f.Header)
			}
		}
	})
}

func TestRefusalsThatAFlowDealtWithLeaveRoomForTheOneThatFailsIt(t *testing.T) {
	const lookUp = `<call><endpoint><http method="get" uri-template="$BACKEND/missing"/></endpoint></call>`
	bus := bustest.Start(t, shopEndpoint+`<sequence name="s">`+strings.Repeat(lookUp, 20)+callShop+`</sequence>`)
	bus.Handle(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusNotFound)
		_, _ = io.WriteString(w, strings.Repeat(r.URL.Path, 1000))
	})
	if f := failureFrom(t, bus, sdk.Inject("s")); string(f.Reply) != strings.Repeat("/orders", 1000) {
		t.Errorf("got %d bytes: %.40s", len(f.Reply), f.Reply)
	}
}

func TestAFailureSaysWhetherTheEndpointIsDown(t *testing.T) {
	wantDown := func(t *testing.T, bus *bustest.Bus, d sdk.Decision) {
		if f := failureFrom(t, bus, d); !f.Down {
			t.Errorf("%q does not count as down", f.Error)
		}
	}
	t.Run("no connection", func(t *testing.T) {
		eachWayToShop(t, `<endpoint name="shop"><address uri="$DOWN"/></endpoint>`, wantDown)
	})
	t.Run("suspended", func(t *testing.T) {
		const member = `<endpoint><address uri="$DOWN"><suspendOnFailure><initialDuration>600000</initialDuration></suspendOnFailure></address></endpoint>`
		eachWayToShop(t, strings.Replace(member, "<endpoint>", `<endpoint name="shop">`, 1), wantDown)
		eachWayToShop(t, `<endpoint name="shop"><failover>`+member+`</failover></endpoint>`, wantDown)
	})
	t.Run("time-out", func(t *testing.T) {
		const slow = `<endpoint name="shop"><address uri="$BACKEND"><timeout><duration>5</duration></timeout></address></endpoint>`
		eachWayToShop(t, slow, func(t *testing.T, bus *bustest.Bus, d sdk.Decision) {
			bus.Handle(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
			wantDown(t, bus, d)
		})
	})
	t.Run("status", func(t *testing.T) {
		eachWayToShop(t, shopEndpoint, func(t *testing.T, bus *bustest.Bus, d sdk.Decision) {
			for status, want := range map[int]bool{429: false, 500: false, 501: false, 502: true, 503: true, 504: true, 505: false} {
				bus.Reply(status, "text/plain", "no")
				if f := failureFrom(t, bus, d); f.Down != want || f.Status != status {
					t.Errorf("%d: got %d, down %v", status, f.Status, f.Down)
				}
			}
		})
	})
	t.Run("the message's own fault", func(t *testing.T) {
		const noAddress = `<endpoint name="shop"><default/></endpoint>`
		eachWayToShop(t, noAddress, func(t *testing.T, bus *bustest.Bus, d sdk.Decision) {
			if f := failureFrom(t, bus, d); f.Down {
				t.Errorf("%q counts as down", f.Error)
			}
		})
	})
}
