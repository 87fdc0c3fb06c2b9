package flow_test

import (
	"maps"
	"net/http"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

const backendCredentials = `<header name="Authorization" scope="transport" value="Bearer erp"/><property name="X-API-Key" scope="transport" value="erp"/>` +
	`<header name="X-Trace" scope="transport" value="kept"/>`

func TestACallerNeverGetsACredentialThatWasMeantForABackend(t *testing.T) {
	for name, c := range map[string]struct{ in, fault string }{
		"stored":                  {in: toOK + `<respond/>`},
		"sent one way":            {in: oneWay + callUp + `<respond/>`},
		"a failed call":           {in: callDown, fault: `<makefault version="soap11"/><respond/>`},
		"a fault before the call": {in: `<throwError type="E" errorMessage="no"/>`, fault: `<respond/>`},
		"sent by a branch":        {in: `<clone continueParent="true"><target><sequence>` + oneWay + callUp + `</sequence></target></clone><respond/>`},
		"echoed by the backend":   {in: callUp + `<respond/>`},
	} {
		bus := bustest.Start(t, stores+`<proxy name="P"><target><inSequence>`+backendCredentials+c.in+`</inSequence><faultSequence>`+c.fault+`</faultSequence></target></proxy>`)
		bus.Handle(func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del("Content-Length")
			maps.Copy(w.Header(), r.Header)
		})
		got := bus.Post(jsonType, order, "Cookie", "mine=1").Header
		if got["Authorization"] != nil || got["X-Api-Key"] != nil || got["Cookie"] != nil || got.Get("X-Trace") != "kept" {
			t.Errorf("%s: the caller got %v", name, got)
		}
	}
}

func TestACallerGetsTheCredentialsThatAreMeantForIt(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(backendCredentials+callUp+`<header name="Authorization" scope="transport" value="Bearer yours"/><respond/>`))
	bus.Handle(func(w http.ResponseWriter, r *http.Request) {
		maps.Copy(w.Header(), http.Header{"Set-Cookie": {"s=1"}, "X-Auth-Token": {"new"}, "X-Session-Id": r.Header["X-Session-Id"]})
	})
	got := bus.Post(jsonType, order, "X-Session-Id", "7").Header
	if got.Get("Authorization") != "Bearer yours" || got.Get("Set-Cookie") != "s=1" || got.Get("X-Auth-Token") != "new" || got.Get("X-Session-Id") != "7" {
		t.Errorf("the caller got %v", got)
	}
}

func TestNoCredentialFollowsAReplyToAnotherBackend(t *testing.T) {
	bus := bustest.Start(t, `<endpoint name="erp"><address uri="$BACKEND"/></endpoint><sequence name="reply">`+callAlerts+`</sequence>`)
	bus.Handle(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Set-Cookie", "erp=1") })
	record := storedOrder()
	for name, value := range map[string]string{"Authorization": "Bearer x", "Cookie": "mine=1", "X-API-Key": "k", "X-Trace": "kept"} {
		record.Headers = append(record.Headers, sdk.Header{Name: name, Value: value})
	}
	actions := delivery.FlowActions{Enter: func() (*flow.Env, func()) { return bus.Env, func() {} }}
	actions.Perform(t.Context(), delivery.Attempt{Decision: sdk.Send("erp").OnReply("reply"), Record: record, Number: 1})
	first, second := bus.Received()[0].Header, bus.Received()[1].Header
	if first.Get("Authorization") != "Bearer x" || second.Get("X-Trace") != "kept" || first.Get("ESB-Message-Id") == second.Get("ESB-Message-Id") {
		t.Errorf("the first backend got %v, and the second %v", first, second)
	}
	for _, name := range []string{"Authorization", "Cookie", "X-Api-Key", "Set-Cookie"} {
		if second[name] != nil {
			t.Errorf("the second backend got %s", name)
		}
	}
}

func TestAHandlersAlertHasOnlyTheCredentialsThatTheHandlerSet(t *testing.T) {
	const own = `<property name="X-API-Key" scope="transport" value="alerts"/>`
	bus := bustest.Start(t, stores+`<proxy name="P"><target><inSequence>`+backendCredentials+oneWay+post("503")+`</inSequence>`+
		`<faultSequence>`+post("200")+notice+own+post("200")+post("200")+toOK+`</faultSequence></target></proxy>`)
	answerByPath(bus)
	bus.Post(jsonType, order, "Cookie", "mine=1")
	if retry := bus.Received()[1].Header; retry.Get("Authorization") != "Bearer erp" || retry.Get("Cookie") != "mine=1" {
		t.Errorf("the message itself went with %v", retry)
	}
	stored := http.Header{}
	for _, h := range bus.Stored("ok")[0].Headers {
		stored.Add(h.Name, h.Value)
	}
	for _, got := range []http.Header{bus.Received()[2].Header, bus.Received()[3].Header, stored} {
		if got["Authorization"] != nil || got["Cookie"] != nil || got.Get("X-API-Key") != "alerts" || got.Get("X-Trace") != "kept" {
			t.Errorf("an alert went with %v", got)
		}
	}
}
