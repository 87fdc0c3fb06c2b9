package flow_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

const (
	stores = `<messageStore name="ok" class="durable"/><messageStore name="full" class="durable"/>
		<messageStore name="broken" class="durable"/>`
	oneWay   = `<property name="OUT_ONLY" value="true"/>`
	forced   = `<property name="FORCE_SC_ACCEPTED" value="true" scope="axis2"/>`
	accepted = `<property name="HTTP_SC" value="202" scope="axis2"/>`
	notice   = `<payloadFactory media-type="text"><format>the store is down</format></payloadFactory>`
	toFull   = `<store messageStore="full"/>`
	toOK     = `<store messageStore="ok"/>`
	callDown = `<call><endpoint><address uri="$DOWN"/></endpoint></call>`
	callUp   = `<call><endpoint><address uri="$BACKEND"/></endpoint></call>`
	sendUp   = `<send><endpoint><address uri="$BACKEND"/></endpoint></send>`
)

func TestAFaultIsNeverPassedOffAsSuccess(t *testing.T) {
	for name, c := range map[string]struct {
		in, fault, more string
		backend         int
		status, stored  int
		logged          string
	}{
		"stored":                           {in: toOK, status: 202, stored: 1},
		"nothing sent":                     {in: `<drop/>`, status: 202},
		"full store":                       {in: forced + toFull, status: 503},
		"broken store":                     {in: forced + `<store messageStore="broken"/>`, status: 500},
		"no handler":                       {in: callDown, status: 500, logged: "code=101503"},
		"handler only logs":                {in: callDown, fault: `<log/>`, status: 500},
		"handler stores":                   {in: callDown, fault: toOK, status: 202, stored: 1},
		"handler sends":                    {in: oneWay + callDown, fault: sendUp, status: 202},
		"handler's send is refused":        {in: oneWay + callDown, fault: sendUp, backend: 404, status: 500},
		"handler answers":                  {in: callDown, fault: `<property name="HTTP_SC" value="502" scope="axis2"/><respond/>`, status: 502},
		"handler drops":                    {in: callDown, fault: `<drop/>`, status: 202, logged: "message dropped"},
		"fault drops":                      {in: callDown, more: `<sequence name="fault"><drop/></sequence>`, status: 500},
		"handler calls fault, which drops": {in: callDown, fault: `<sequence key="fault"/>`, more: `<sequence name="fault"><drop/></sequence>`, status: 500},
		"fault stores":                     {in: callDown, more: `<sequence name="fault">` + toOK + `<drop/></sequence>`, status: 202, stored: 1},
		"drop after a failed store":        {in: toFull, fault: `<drop/>`, status: 503},
		"respond after a failed store":     {in: accepted + toFull, fault: `<respond/>`, status: 503},
		"202 after a failed store":         {in: toFull, fault: accepted + `<respond/>`, status: 503},
		"202 after a second store":         {in: toFull, fault: toOK + accepted + `<respond/>`, status: 202, stored: 1},
		"a notice after a failed store":    {in: toFull, fault: notice + callUp + `<drop/>`, status: 503},
		"the notice's own 200":             {in: toFull, fault: notice + callUp + `<respond/>`, status: 503},
		"sent after a failed store":        {in: toFull, fault: callUp + `<respond/>`, status: 200},
		"a SOAP fault after a 200":         {in: callUp + callDown, fault: `<makefault version="soap11"/><respond/>`, status: 500},
		"a 404 that nobody sees":           {in: callUp, backend: 404, status: 500, logged: "code=404"},
		"a store's sequence that faulted": {
			in: `<store messageStore="ok" sequence="s"/>`, status: 400,
			more: `<sequence name="s" onError="h">` + callDown + `</sequence><sequence name="h"><property name="HTTP_SC" value="400" scope="axis2"/><respond/></sequence>`,
		},
		"handler's store fails": {in: callDown, fault: toFull + `<drop/>`, status: 503},
		"a later fault keeps the failed store unexcused": {
			in: `<sequence key="inner"/>`, fault: `<drop/>`, status: 503,
			more: `<sequence name="inner" onError="h">` + toFull + `</sequence><sequence name="h">` + callDown + `</sequence>`,
		},
		"a nested drop does not excuse a failed store": {
			in: toFull, fault: `<sequence key="try"/>`, status: 503,
			more: `<sequence name="try" onError="h">` + callDown + `</sequence><sequence name="h"><drop/></sequence>`,
		},
		"only the innermost handler runs": {
			in: `<sequence key="inner"/>` + toOK, fault: toOK, status: 500,
			more: `<sequence name="inner" onError="h">` + callDown + `</sequence><sequence name="h"><log/></sequence>`,
		},
		"a failing handler passes on": {
			in: `<sequence key="inner"/>`, fault: toOK, status: 202, stored: 1,
			more: `<sequence name="inner" onError="h">` + callDown + `</sequence><sequence name="h">` + callDown + `</sequence>`,
		},
		"the endpoint's handler comes first": {
			in: `<call><endpoint onError="h"><address uri="$DOWN"/></endpoint></call>` + toOK, fault: toFull, status: 202, stored: 1,
			more: `<sequence name="h">` + toOK + `</sequence>`,
		},
		"one-way 500":                       {in: oneWay + sendUp, backend: 500, status: 500},
		"one-way redirect":                  {in: oneWay + callUp, backend: 302, status: 500},
		"two-way 500 is a reply":            {in: sendUp, fault: toOK, backend: 503, status: 503},
		"a 500 that nobody sees":            {in: callUp + `<drop/>`, fault: toOK, backend: 500, status: 500},
		"a 500 behind FORCE_SC_ACCEPTED":    {in: forced + sendUp, backend: 500, status: 500},
		"a 200 behind FORCE_SC_ACCEPTED":    {in: forced + sendUp, status: 202},
		"a 500 that the flow has overruled": {in: callUp + `<property name="HTTP_SC" action="remove" scope="axis2"/>`, backend: 500, status: 202},
		"blocking 404":                      {in: `<call blocking="true"><endpoint><address uri="$BACKEND"/></endpoint></call>`, fault: toOK, backend: 404, status: 202, stored: 1},
		"unknown sequence":                  {in: `<sequence key="absent"/>`, status: 500},
		"endless recursion":                 {in: `<sequence key="r"/>`, more: `<sequence name="r" onError="r"><sequence key="r"/></sequence>`, status: 500, logged: "200 deep"},
		"a bad status":                      {in: `<property name="HTTP_SC" value="99" scope="axis2"/><respond/>`, status: 500},
		"an answer before a failed store": {
			in: `<store messageStore="full" sequence="s"/>`, more: `<sequence name="s">` + accepted + `<respond/></sequence>`, status: 503,
		},
	} {
		t.Run(name, func(t *testing.T) {
			target := `<inSequence>` + c.in + `</inSequence>`
			if c.fault != "" {
				target += `<faultSequence>` + c.fault + `</faultSequence>`
			}
			bus := bustest.Start(t, stores+c.more+`<proxy name="P"><target>`+target+`</target></proxy>`)
			bus.Break("full", sdk.ErrFull)
			bus.Break("broken", errors.New("disk error"))
			if c.backend != 0 {
				bus.Reply(c.backend, "text/plain", "no")
			}
			got := bus.Post("text/plain", "order")
			if got.Status != c.status || len(bus.Stored("ok")) != c.stored {
				t.Errorf("status %d with %d stored, want %d with %d\n%s", got.Status, len(bus.Stored("ok")), c.status, c.stored, bus.Log())
			}
			if (got.Header.Get("Retry-After") != "") != (c.status == 503) {
				t.Errorf("Retry-After is %q with status %d", got.Header.Get("Retry-After"), got.Status)
			}
			for _, r := range bus.Stored("ok") {
				if string(r.Body) != "order" {
					t.Errorf("stored %q, want the request", r.Body)
				}
			}
			if !strings.Contains(bus.Log(), c.logged) {
				t.Errorf("the log lacks %q:\n%s", c.logged, bus.Log())
			}
		})
	}
}

func TestAStoredFlowFaultsUnlessItsMessageWasHandedOff(t *testing.T) {
	for name, c := range map[string]struct {
		sequence, handler string
		backend           int
		faults            bool
	}{
		"200":                   {sequence: sendUp, backend: 200},
		"404":                   {sequence: sendUp, backend: 404, faults: true},
		"408":                   {sequence: sendUp, backend: 408, faults: true},
		"429":                   {sequence: callUp + `<respond/>`, backend: 429, faults: true},
		"500, stored as it is":  {sequence: callUp + toOK, backend: 500, faults: true},
		"an answer to nobody":   {sequence: callDown, handler: `<respond/>`, backend: 200, faults: true},
		"the handler stores it": {sequence: callDown, handler: toOK, backend: 200},
	} {
		t.Run(name, func(t *testing.T) {
			bus := bustest.Start(t, stores+`<sequence name="s" onError="h">`+c.sequence+`</sequence><sequence name="h">`+c.handler+`</sequence>`)
			bus.Reply(c.backend, "text/plain", "reply")
			if fault := bus.Inject("s", &sdk.Record{ID: "1"}).Failure; (fault != nil) != c.faults {
				t.Errorf("fault = %v, want one: %v", fault, c.faults)
			}
		})
	}
}

func TestEachHandOffHasItsOwnIDAndARetryKeepsIt(t *testing.T) {
	bus := bustest.Start(t, stores+`<proxy name="P"><target><inSequence>`+oneWay+toOK+callUp+
		`</inSequence><faultSequence>`+toOK+`</faultSequence></target></proxy>`)
	bus.Reply(500, "text/plain", "no")
	answer := bus.Post("text/plain", "order")
	first, second, sent := bus.Stored("ok")[0].ID, bus.Stored("ok")[1].ID, bus.Received()[0].Header.Get("ESB-Message-Id")
	if answer.Header.Get("ESB-Message-Id") != first || first == second || second != sent {
		t.Errorf("answered %s, stored %s and %s, sent %s", answer.Header.Get("ESB-Message-Id"), first, second, sent)
	}
}

func TestTypedPropertiesAndHeadersSurviveAStore(t *testing.T) {
	bus := bustest.Start(t, stores+bustest.Proxy(`
		<property name="n" value=" 007 " type="integer"/><property name="s" value=" a "/>
		<property name="b" value="TRUE" type="BOOLEAN" scope="axis2"/><property name="gone" value="x"/>
		<property name="gone" action="remove"/><header name="X-Set" scope="transport" value="a&#10;b"/>`+toOK))
	bus.Do("PUT", "/services/P/7?q=a%20b", "\x00\xff", "X-Twice", "1", "X-Twice", "2", "Connection", "X-Hop", "X-Hop", "1")
	m := bus.Env.FromRecord(bus.Stored("ok")[0])
	for _, c := range []struct {
		scope message.Scope
		name  string
		want  message.Value
	}{
		{message.Default, "n", message.Value{Type: "INTEGER", Text: "7"}},
		{message.Default, "s", message.Value{Text: " a "}},
		{message.Default, "gone", message.Value{}},
		{message.Axis2, "b", message.Value{Type: "BOOLEAN", Text: "true"}},
		{message.Axis2, message.HTTPMethod, message.Value{Text: "PUT"}},
		{message.Axis2, message.Postfix, message.Value{Text: "/7?q=a%20b"}},
	} {
		if got, _ := m.Property(c.scope, c.name); got != c.want {
			t.Errorf("%s = %+v, want %+v", c.name, got, c.want)
		}
	}
	if body, _ := m.Payload.Raw(); string(body) != "\x00\xff" || len(m.Header["X-Twice"]) != 2 || m.Header.Get("X-Set") != "a b" || m.Header["X-Hop"] != nil || m.Header["Host"] != nil {
		t.Errorf("body %q, headers %v", body, m.Header)
	}
}

func TestWhatWasMeantForTheCallerDoesNotEmptyOrSwallowAStoredMessage(t *testing.T) {
	bus := bustest.Start(t, stores+`<sequence name="later"><header name="To" value="$BACKEND/later"/><send/></sequence>`+
		bustest.Proxy(callUp+`<property name="NO_ENTITY_BODY" value="true" scope="axis2"/>`+accepted+toOK+`<respond/>`))
	bus.Post("text/plain", "order")
	fault := bus.Inject("later", bus.Stored("ok")[0]).Failure
	if got := bus.Received(); fault != nil || len(got) != 2 || got[1].URI != "/later" || got[1].Body != "reply" {
		t.Errorf("fault %v, the backend got %+v", fault, got)
	}
}
