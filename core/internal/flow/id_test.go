package flow_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

// idsOf takes a stored message through the sequence s, and returns the ID of each request by its URI.
func idsOf(t *testing.T, xml, firstAttempt string) map[string][]string {
	t.Helper()
	bus := bustest.Start(t, xml)
	record := storedOrder()
	record.Headers[0].Value += firstAttempt
	if result := bus.Inject("s", record); result.Failure != nil {
		t.Fatal(result.Failure.Error)
	}
	ids := map[string][]string{}
	for _, r := range bus.Received() {
		ids[r.URI] = append(ids[r.URI], r.Header.Get("ESB-Message-Id"))
	}
	return ids
}

func callTo(path string) string {
	return oneWay + `<call><endpoint><address uri="$BACKEND/` + path + `"/></endpoint></call>`
}

func TestAHandOffsIDDependsOnItsStepAlone(t *testing.T) {
	const first = "; first=1"
	token := `<filter xpath="contains($trp:Content-Type, 'first')">` + callTo("token") + `</filter>`
	plain := `<sequence name="s">` + token + callTo("erp") + `</sequence>`
	edited := "\n\n" + `<sequence name="other"/><sequence name="s"><log/>` + token + "\n" + `<property name="a" value="b"/>` + callTo("erp") + `</sequence>`
	withToken := idsOf(t, plain, first)
	// A release that makes other IDs has a backend take the retries of its first minutes for new messages.
	const pinned = "d27b2d6e-fa6e-561d-a736-ed6e37980618"
	for name, got := range map[string][]string{"with the token": withToken["/erp"], "without": idsOf(t, plain, "")["/erp"], "edited": idsOf(t, edited, "")["/erp"]} {
		if !slices.Equal(got, []string{pinned}) || withToken["/token"][0] == pinned {
			t.Errorf("%s, the IDs are %v; the token's is %v", name, got, withToken["/token"])
		}
	}
}

func TestOnlyAFlowThatCanHandOffOnceUsesTheMessagesOwnID(t *testing.T) {
	const shared = `<sequence name="shared">` + oneWay + `<call><endpoint><address uri="$BACKEND/erp"/></endpoint></call></sequence>`
	send := oneWay + `<send><endpoint><address uri="$BACKEND/erp"/></endpoint></send>`
	for name, c := range map[string]struct {
		sequence string
		requests int
		own      bool
	}{
		"one call":             {callTo("erp"), 1, true},
		"one of two":           {`<filter xpath="true()"><then>` + callTo("erp") + `</then><else>` + callTo("other") + `</else></filter>`, 1, true},
		"a send ends the flow": {`<filter xpath="false()">` + send + `</filter>` + send, 1, true},
		"in another sequence":  {`<sequence key="shared"/>`, 1, true},
		"perhaps a second":     {callTo("erp") + `<filter xpath="false()">` + callTo("other") + `</filter>`, 1, false},
		"one sequence twice":   {`<sequence key="shared"/><sequence key="shared"/>`, 2, false},
		"a loop":               {`<foreach expression="json-eval($.lines)" sequence="shared"/>`, 2, false},
		"a split":              {`<iterate expression="json-eval($.lines)"><target sequence="shared"/></iterate>`, 2, false},
		"chosen by a message":  {`<sequence key="{'shared'}"/>`, 1, false},
	} {
		ids := idsOf(t, shared+`<sequence name="s">`+c.sequence+`</sequence>`, "")["/erp"]
		if slices.Contains(ids, "1") != c.own || len(slices.Compact(ids)) != c.requests {
			t.Errorf("%s: the IDs are %v", name, ids)
		}
	}
}

func TestThePartsOfAnotherESBsMessageHaveIDsOfTheirOwnThatItsRetriesKeep(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(`<iterate expression="json-eval($.lines)" sequential="true"><target><sequence>`+callTo("erp")+`</sequence></target></iterate>`))
	bus.Post(jsonType, order, "ESB-Message-Id", "theirs")
	bus.Post(jsonType, order, "ESB-Message-Id", "theirs")
	if ids := receivedIDs(bus); len(ids) != 4 || ids[0] == ids[1] || !slices.Equal(ids[:2], ids[2:]) {
		t.Errorf("the IDs are %v", ids)
	}
}

func receivedIDs(bus *bustest.Bus) (ids []string) {
	for _, r := range bus.Received() {
		ids = append(ids, r.Header.Get("ESB-Message-Id"))
	}
	return ids
}

func TestAnotherESBsRetriesKeepTheirIDsAfterAReply(t *testing.T) {
	const forget = `<header name="ESB-Message-Id" scope="transport" action="remove"/>`
	for before, same := range map[string]bool{"": true, forget: false} {
		bus := bustest.Start(t, bustest.Proxy(before+save+get("200")+restore+post("200")+post("200")))
		answerByPath(bus)
		bus.Post(jsonType, order, "ESB-Message-Id", "theirs")
		bus.Post(jsonType, order, "ESB-Message-Id", "theirs")
		ids := receivedIDs(bus)
		for i := range 3 {
			if (ids[i] == ids[i+3]) != same || ids[i] == ids[(i+1)%3] {
				t.Errorf("after %q the IDs are %v", before, ids)
			}
		}
	}
}

func TestAHandlersSecondTryHasTheIDOfTheLastHandOffThatFailed(t *testing.T) {
	const raise = `<throwError type="E" errorMessage="refused"/>`
	for name, sequence := range map[string]string{
		"a refusal":            save + post("503") + raise,
		"two refusals":         save + post("404") + restore + post("503") + raise,
		"a refusal, a failure": save + post("404") + restore + oneWay + post("503"),
	} {
		bus := bustest.Start(t, stores+`<sequence name="s" onError="h">`+sequence+`</sequence><sequence name="h">`+restore+toOK+`</sequence>`)
		answerByPath(bus)
		bus.Inject("s", storedOrder())
		if ids, got := receivedIDs(bus), bus.Stored("ok")[0].ID; got != ids[len(ids)-1] {
			t.Errorf("%s: it was sent as %v, and stored as %s", name, ids, got)
		}
	}
}

func TestAProcessorsAlertIsNoRepeatOfItsMessageOrReply(t *testing.T) {
	bus := bustest.Start(t, stores+`<endpoint name="503"><address uri="$BACKEND/503"/></endpoint>`+
		`<endpoint name="500"><address uri="$BACKEND/500"/></endpoint><endpoint name="200"><address uri="$BACKEND/200"/></endpoint>`+
		`<sequence name="alert">`+notice+toOK+`</sequence><sequence name="keep">`+toOK+`</sequence>`)
	answerByPath(bus)
	actions := delivery.FlowActions{
		Params: sdk.Params{"message.processor.deactivate.sequence": "alert"},
		Enter:  func() (*flow.Env, func()) { return bus.Env, func() {} },
	}
	lastID := func() string { return bus.Stored("ok")[len(bus.Stored("ok"))-1].ID }
	storedBy := func(endpoint, sequence string) string {
		d := sdk.Send(endpoint).OnReply(sequence)
		d.FaultSequence = sequence
		actions.Perform(t.Context(), delivery.Attempt{Decision: d, Record: storedOrder(), Number: 1})
		return lastID()
	}
	own := storedOrder().ID
	if got := storedBy("503", "keep"); got != own {
		t.Errorf("the message itself was stored as %s", got)
	}
	if storedBy("503", "alert") == own {
		t.Error("the fault sequence's alert has the message's ID")
	}
	if actions.Deactivated(t.Context(), storedOrder(), "down"); lastID() == own {
		t.Error("the deactivate sequence's alert has the message's ID")
	}
	if storedBy("500", "keep") == storedBy("200", "keep") {
		t.Error("the reply has the ID of an earlier attempt's complaint")
	}
}

func TestACallersIDIsStoredOnlyIfItIsPlain(t *testing.T) {
	for id, kept := range map[string]bool{"ID:host-1:2": true, "a b": false, "a\xff": false, strings.Repeat("x", 129): false} {
		bus := bustest.Start(t, stores+`<sequence name="s" onError="h">`+oneWay+post("503")+`</sequence><sequence name="h">`+toOK+`</sequence>`+bustest.Proxy(`<sequence key="s"/>`))
		answerByPath(bus)
		bus.Post(jsonType, order, "ESB-Message-Id", id)
		bus.Post(jsonType, order, "ESB-Message-Id", id)
		stored := bus.Stored("ok")[0].ID
		if sent := receivedIDs(bus); (stored == id) != kept || !slices.Equal(sent, []string{stored, stored}) {
			t.Errorf("%q was sent as %q, and stored as %q", id, sent, stored)
		}
	}
}

func TestAHandlersLookUpDoesNotTakeTheIDOfItsSecondTry(t *testing.T) {
	bus := bustest.Start(t, `<sequence name="s" onError="h">`+save+oneWay+post("503")+`</sequence>`+
		`<sequence name="h">`+get("200")+restore+post("200")+`</sequence>`)
	answerByPath(bus)
	bus.Inject("s", storedOrder())
	if ids := receivedIDs(bus); len(ids) != 3 || ids[1] == ids[0] || ids[2] != ids[0] {
		t.Errorf("the IDs are %v", ids)
	}
}
