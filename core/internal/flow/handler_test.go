package flow_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/sdk"
)

const (
	jsonType   = "application/json"
	order      = `{"id":"4711","lines":[{"sku":"pot","qty":2},{"sku":"cup","qty":6}],"note":""}`
	jsonAlert  = `<payloadFactory media-type="json"><format>{"error":"$1","id":"$2"}</format><args><arg expression="$ctx:ERROR_MESSAGE"/><arg evaluator="json" expression="$.id"/></args></payloadFactory>`
	save       = `<enrich><source type="body"/><target type="property" property="saved"/></enrich>`
	restore    = `<enrich><source type="property" property="saved"/><target type="body"/></enrich>`
	handled    = `<property name="ESB_HANDLED" value="true"/>`
	callAlerts = `<call><endpoint><address uri="$BACKEND/alerts"/></endpoint></call>`
)

func storedOrder() *sdk.Record {
	return &sdk.Record{ID: "1", Method: http.MethodPost, Headers: []sdk.Header{{Name: "Content-Type", Value: jsonType}}, Body: []byte(order)}
}

// refuseOrders makes the backend give a status to all but alerts.
func refuseOrders(bus *bustest.Bus, status int) {
	bus.Handle(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", jsonType)
		if r.URL.Path != "/alerts" {
			w.WriteHeader(status)
		}
		fmt.Fprint(w, `{"from":"backend"}`)
	})
}

func wrapped(mediaType, format, argument string) string {
	return `<payloadFactory media-type="` + mediaType + `"><format>` + format + `</format><args><arg expression="` + argument + `"/></args></payloadFactory>`
}

func TestAHandlerTakesCareOfAMessageOnlyWithThatMessage(t *testing.T) {
	for name, c := range map[string]struct {
		before, handler string
		takesCare       bool
	}{
		"as it arrived":              {handler: toOK, takesCare: true},
		"converted":                  {handler: `<property name="messageType" scope="axis2" value="application/xml"/>` + toOK, takesCare: true},
		"as it was at the fault":     {before: wrapped("json", `{"no":"$1"}`, "json-eval($.id)"), handler: toOK, takesCare: true},
		"put back":                   {before: save + notice, handler: restore + toOK, takesCare: true},
		"with the error added":       {handler: `<enrich><source type="inline">{"error":"full"}</source><target xpath="json-eval($)" action="child"/></enrich>` + toOK, takesCare: true},
		"inside JSON":                {handler: wrapped("json", `{"failed":$1}`, "json-eval($)") + toOK, takesCare: true},
		"inside a JSON string":       {handler: wrapped("json", `{"failed":"$1"}`, "json-eval($)") + toOK, takesCare: true},
		"inside XML":                 {handler: wrapped("xml", `<failed xmlns="">$1</failed>`, "json-eval($)") + toOK, takesCare: true},
		"inside a text":              {handler: wrapped("text", `Failed: $1.`, "json-eval($)") + toOK, takesCare: true},
		"in base64":                  {before: `<property name="b" expression="json-eval($)"/>`, handler: wrapped("json", `{"failed":"$1"}`, "base64Encode($ctx:b)") + toOK, takesCare: true},
		"sent":                       {handler: callUp, takesCare: true},
		"an alert that is stored":    {handler: jsonAlert + toOK},
		"an alert that is sent":      {handler: jsonAlert + callUp},
		"a part of it":               {handler: wrapped("json", `{"failed":$1}`, "json-eval($.lines)") + toOK},
		"all but one field":          {handler: `<enrich><source xpath="json-eval($.lines[1].qty)"/><target type="body" action="remove"/></enrich>` + toOK},
		"a GET that leaves it":       {handler: `<call><endpoint><http method="get" uri-template="$BACKEND/alerts"/></endpoint></call>`},
		"a POST with no body":        {handler: `<property name="NO_ENTITY_BODY" scope="axis2" value="true"/>` + callUp},
		"the reply to an alert":      {handler: jsonAlert + callUp + toOK},
		"an alert in a second fault": {handler: jsonAlert + `<sequence key="again"/>`},
		"a log and a drop":           {handler: `<log/><drop/>`},
		"a log and a respond":        {handler: `<log/><respond/>`},
	} {
		t.Run(name, func(t *testing.T) {
			bus := bustest.Start(t, stores+`<sequence name="s" onError="h">`+c.before+toFull+`</sequence><sequence name="h">`+c.handler+`</sequence>`+
				`<sequence name="again" onError="keep">`+callDown+`</sequence><sequence name="keep">`+toOK+`</sequence>`+bustest.Proxy(`<sequence key="s"/>`))
			bus.Break("full", sdk.ErrFull)
			want := http.StatusServiceUnavailable
			if c.takesCare {
				want = http.StatusAccepted
			}
			if got := bus.Post(jsonType, order); got.Status != want {
				t.Errorf("the caller got %d, want %d\n%s", got.Status, want, bus.Log())
			}
			if result := bus.Inject("s", storedOrder()); (result.Failure == nil) != c.takesCare || result.Dropped {
				t.Errorf("the attempt ended with %+v", result)
			}
		})
	}
}

func TestAStoredMessageStaysAfterARefusalOrAnAlert(t *testing.T) {
	const overrule = `<property name="HTTP_SC" scope="axis2" action="remove"/>`
	lookUp := wrapped("json", `{"find":"$1"}`, "json-eval($.id)")
	for name, c := range map[string]struct {
		sequence, handler string
		want              string
	}{
		"a call":                        {sequence: callUp, want: "failed"},
		"a send":                        {sequence: sendUp, want: "failed"},
		"a call, and a drop":            {sequence: callUp + `<drop/>`, want: "failed"},
		"the same status, set again":    {sequence: callUp + `<property name="HTTP_SC" scope="axis2" expression="$axis2:HTTP_SC"/>`, want: "failed"},
		"an alert in the sequence":      {sequence: callUp + jsonAlert + callAlerts, want: "failed"},
		"an alert in the handler":       {sequence: oneWay + callUp, handler: jsonAlert + callAlerts, want: "failed"},
		"a handler that drops":          {sequence: oneWay + callUp, handler: `<log/><drop/>`, want: "failed"},
		"a handler keeps the complaint": {sequence: callUp + callDown, handler: toOK, want: "failed"},
		"one element of a loop": {
			sequence: `<foreach expression="json-eval($.lines)"><sequence><filter source="json-eval($.sku)" regex="pot"><then>` + lookUp + callUp + `</then><else>` + callAlerts + `</else></filter></sequence></foreach>`,
			want:     "failed",
		},
		"the status is overruled":  {sequence: callUp + overrule, want: "delivered"},
		"the message is kept":      {sequence: save + callUp + restore + toOK, want: "delivered"},
		"ESB_HANDLED":              {sequence: callUp + handled, want: "dropped"},
		"ESB_HANDLED in a handler": {sequence: oneWay + callUp, handler: jsonAlert + callAlerts + handled, want: "dropped"},
		"a drop and nothing else":  {sequence: `<log/><drop/>`, want: "dropped"},
		"a drop after a hand-off":  {sequence: toOK + `<drop/>`, want: "delivered"},
	} {
		for _, status := range []int{302, 401, 403, 404, 503} {
			t.Run(fmt.Sprint(name, " ", status), func(t *testing.T) {
				bus := bustest.Start(t, stores+`<sequence name="s" onError="h">`+c.sequence+`</sequence><sequence name="h">`+c.handler+`</sequence>`)
				refuseOrders(bus, status)
				result, got := bus.Inject("s", storedOrder()), "delivered"
				if result.Failure != nil {
					got = "failed"
				} else if result.Dropped {
					got = "dropped"
				}
				if got != c.want || got == "failed" && result.Failure.Status != status {
					t.Errorf("the attempt is %s (%+v), want %s\n%s", got, result.Failure, c.want, bus.Log())
				}
			})
		}
	}
}

func TestESBHandledSpeaksOnlyForItsOwnFlow(t *testing.T) {
	bus := bustest.Start(t, stores+`<sequence name="s" onError="h">`+callDown+`</sequence><sequence name="h"><log/></sequence>`+bustest.Proxy(handled+toOK))
	bus.Post(jsonType, order)
	fromBroker := storedOrder()
	fromBroker.Properties = []sdk.Property{{Name: "ESB_HANDLED", Value: "true"}}
	for _, r := range []*sdk.Record{bus.Stored("ok")[0], fromBroker} {
		if result := bus.Inject("s", r); result.Failure == nil {
			t.Errorf("the message was let go: %+v", result)
		}
	}
}

func TestAHandlerThatTakesNoCareGivesTheCallerNoSuccess(t *testing.T) {
	status := func(n string) string { return `<property name="HTTP_SC" scope="axis2" value="` + n + `"/>` }
	for name, c := range map[string]struct {
		in, fault string
		want      int
		drops     int64
	}{
		"a 401 behind FORCE_SC_ACCEPTED":   {in: forced + sendUp, want: 500},
		"an echo":                          {in: callDown, fault: `<log/><respond/>`, want: 500},
		"an echo of what was to be sent":   {in: jsonAlert + callDown, fault: `<respond/>`, want: 500},
		"an echo with an earlier 200":      {in: status("200") + callDown, fault: `<respond/>`, want: 500},
		"a body of its own, as in WSO2":    {in: callDown, fault: jsonAlert + `<respond/>`, want: 200},
		"a body after a one-way call":      {in: oneWay + callUp, fault: jsonAlert + `<respond/>`, want: 500},
		"a body after a full store":        {in: toFull, fault: jsonAlert + `<respond/>`, want: 503},
		"a body after a broken store":      {in: `<store messageStore="broken"/>`, fault: jsonAlert + `<respond/>`, want: 500},
		"the backend's status, passed on":  {in: oneWay + callUp, fault: `<property name="HTTP_SC" scope="axis2" expression="$axis2:HTTP_SC"/><respond/>`, want: 401},
		"a status after a full store":      {in: toFull, fault: status("429") + `<respond/>`, want: 429},
		"a status and no respond":          {in: callDown, fault: status("502"), want: 502},
		"a drop":                           {in: callDown, fault: `<drop/>`, want: 202, drops: 1},
		"ESB_HANDLED after a failed store": {in: toFull, fault: handled, want: 503},
		"a second store, and respond":      {in: toFull, fault: toOK + `<respond/>`, want: 200},
		"one element stored, and a 202": {
			in: `<foreach expression="json-eval($.lines)"><sequence><sequence key="try"/></sequence></foreach>`, want: 500,
		},
	} {
		t.Run(name, func(t *testing.T) {
			bus := bustest.Start(t, stores+`<sequence name="try" onError="keep">`+callDown+`</sequence><sequence name="keep">`+toOK+status("202")+`<respond/></sequence>`+
				`<proxy name="P"><target><inSequence>`+c.in+`</inSequence><faultSequence>`+c.fault+`</faultSequence></target></proxy>`)
			bus.Break("full", sdk.ErrFull)
			bus.Break("broken", errors.New("disk error"))
			refuseOrders(bus, http.StatusUnauthorized)
			if got := bus.Post(jsonType, order); got.Status != c.want || bus.Env.Counters.Dropped.Load() != c.drops {
				t.Errorf("got %d with %d drops, want %d with %d\n%s", got.Status, bus.Env.Counters.Dropped.Load(), c.want, c.drops, bus.Log())
			}
		})
	}
}

func mediatorPlugin(name string, mediate sdk.MediatorFunc) sdk.Plugin {
	return sdk.Plugin{
		Description: sdk.Description{Name: name, Kind: sdk.KindMediator},
		NewMediator: func(sdk.Params) (sdk.Mediator, error) { return mediate, nil },
	}
}

func TestAPanicIsAFaultWithItsPlace(t *testing.T) {
	panics := mediatorPlugin("panics", func(context.Context, sdk.Message) error { panic("oops") })
	bus := bustest.Start(t, stores+"<sequence name=\"s\">\n<class name=\"panics\"/></sequence>"+
		`<proxy name="P"><target inSequence="s"><faultSequence><filter xpath="$trp:X-Keep">`+toOK+`</filter></faultSequence></target></proxy>`, panics)
	if got := bus.Post(jsonType, order); got.Status != 500 || !strings.Contains(bus.Log(), `at=esb.xml:3:1 code=0 error="internal error: oops"`) {
		t.Errorf("got %d\n%s", got.Status, bus.Log())
	}
	if got := bus.Post(jsonType, order, "X-Keep", "1"); got.Status != 202 || len(bus.Stored("ok")) != 1 {
		t.Errorf("the handler did not store the message: %d", got.Status)
	}
}

func TestAFailedPluginLeavesNoRollbackBehind(t *testing.T) {
	asks := mediatorPlugin("asks", func(_ context.Context, m sdk.Message) error {
		m.SetAxis2Property("SET_ROLLBACK_ONLY", "true")
		if m.Header("X-Fail") != "" || m.Property("SET_ROLLBACK_ONLY") != "true" {
			return errors.New("failed")
		}
		return nil
	})
	const show = `<header name="X-Rollback" scope="transport" expression="$ctx:SET_ROLLBACK_ONLY"/><respond/>`
	bus := bustest.Start(t, `<proxy name="P"><target><inSequence><class name="asks"/>`+show+`</inSequence><faultSequence>`+show+`</faultSequence></target></proxy>`, asks)
	if got := bus.Post(jsonType, order).Header.Get("X-Rollback"); got != "true" {
		t.Errorf("after a call that worked the flag is %q", got)
	}
	if got := bus.Post(jsonType, order, "X-Fail", "1").Header.Get("X-Rollback"); got != "" {
		t.Errorf("after a call that failed the flag is %q", got)
	}
}
