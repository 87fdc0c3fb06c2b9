package flow_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

func branch(mediators string) string {
	return `<target><sequence>` + mediators + `</sequence></target>`
}

func TestAnAggregateWithNoIDJoinsASplitThatHasOne(t *testing.T) {
	const join = `<aggregate><onComplete expression="json-eval($)"><respond/></onComplete></aggregate>`
	split := func(mediators string) string {
		return `<iterate id="i" expression="json-eval($)">` + branch(mediators) + `</iterate>`
	}
	for name, target := range map[string]string{
		"call": `<inSequence>` + split(callUp) + join + `</inSequence>`,
		"send": `<inSequence>` + split(sendUp) + `</inSequence><outSequence>` + join + `</outSequence>`,
	} {
		bus := bustest.Start(t, `<proxy name="P"><target>`+target+`</target></proxy>`)
		bus.Reply(200, jsonType, `{"ok":1}`)
		if got := bus.Post(jsonType, `[{},{},{}]`); got.Status != 200 || got.Body != `[{"ok":1},{"ok":1},{"ok":1}]` {
			t.Errorf("%s: got %d %s", name, got.Status, got.Body)
		}
	}
	bus := bustest.Start(t, stores+`<sequence name="s">`+join+`</sequence>`+bustest.Proxy(split(toOK)))
	bus.Post(jsonType, `[{}]`)
	if result := bus.Inject("s", bus.Stored("ok")[0]); result.Failure == nil {
		t.Error("a part that was stored passed the aggregate, and left its store")
	}
	_, findings := bustest.Load(bustest.Proxy(split(`<log/>`) + strings.Replace(join, "<aggregate>", `<aggregate id="j">`, 1)))
	if len(findings) != 1 || !strings.Contains(findings[0].Message, `no iterate or clone has the id "j"`) {
		t.Errorf("an id that no split has: %v", findings)
	}
}

func TestOneFlowsWritesHaveALimit(t *testing.T) {
	items := `[` + strings.Repeat(`"0123456789012345678901234567",`, 1999) + `0]`
	for before, want := range map[string]int{"": 202, `<property name="all" expression="json-eval($)"/>`: 500} {
		bus := bustest.Start(t, stores+`<sequence name="fault">`+toOK+`</sequence>`+bustest.Proxy(before+`<iterate expression="json-eval($)">`+branch(toOK)+`</iterate>`))
		status, written := bus.Post(jsonType, items).Status, 0
		for _, r := range bus.Stored("ok") {
			written += r.Size()
		}
		if status != want || written > 72<<20 || (want == 500) != strings.Contains(bus.Log(), "would write more than 64 MiB") {
			t.Errorf("got %d after %d bytes, want %d\n%.2000s", status, written, want, bus.Log())
		}
	}
}

func TestAFlowStopsWhenItsCallerHasLeftAndNothingIsStored(t *testing.T) {
	for before, goesOn := range map[string]bool{"": false, toOK: true} {
		caller, leave := context.WithCancel(t.Context())
		var parts atomic.Int64
		left := make(chan struct{})
		count := mediatorPlugin("count", func(ctx context.Context, _ sdk.Message) error {
			if parts.Add(1) == 1 {
				leave()
				if !goesOn {
					<-ctx.Done()
				}
				<-left
			}
			return nil
		})
		context.AfterFunc(caller, func() { close(left) })
		bus := bustest.Start(t, stores+`<sequence name="s">`+before+`<iterate expression="json-eval($.lines)" sequential="true">`+branch(`<class name="count"/>`)+`</iterate></sequence>`+
			`<sequence name="h">`+toOK+`</sequence>`, count)
		outcome := bus.Env.Run(t.Context(), flow.Start{
			Origin: flow.FromCaller, Caller: caller, Message: bus.Env.FromRecord(storedOrder()), Sequence: flow.Named("s"), OnFault: flow.Named("h"),
		})
		outcome.Release()
		if (outcome.Fault == nil) != goesOn || (parts.Load() == 2) != goesOn || (len(bus.Stored("ok")) == 1) != goesOn {
			t.Errorf("after %q: %d parts ran, %d messages are stored, and the fault is %v", before, parts.Load(), len(bus.Stored("ok")), outcome.Fault)
		}
	}
}

func TestABranchThatFailsAfterTheAnswerIsCounted(t *testing.T) {
	bus := bustest.Start(t, `<sequence name="s"><clone>`+branch(`<respond/>`)+branch(oneWay+callUp)+`</clone></sequence>`)
	answered := make(chan struct{})
	bus.Handle(func(w http.ResponseWriter, _ *http.Request) {
		<-answered
		w.WriteHeader(http.StatusUnauthorized)
	})
	outcome := bus.Env.Run(t.Context(), flow.Start{
		Origin: flow.FromCaller, Message: bus.Env.FromRecord(storedOrder()), Sequence: flow.Named("s"),
		Early: func(*flow.Answer) bool { close(answered); return true },
	})
	if outcome.Fault == nil || bus.Env.Counters.FailedAfterAnswer.Load() != 1 {
		t.Errorf("the fault is %v, and the count %d", outcome.Fault, bus.Env.Counters.FailedAfterAnswer.Load())
	}
}

func TestValidateNamesASplitThatTheAnswerCanOvertake(t *testing.T) {
	const join = `<aggregate><onComplete expression="json-eval($)"><respond/></onComplete></aggregate>`
	responds, sends := branch(`<sequence key="answer"/>`), branch(oneWay+sendUp)
	for in, want := range map[string]bool{
		`<clone>` + responds + sends + `</clone>`:                                      true,
		`<clone>` + sends + responds + `</clone>`:                                      true,
		`<clone continueParent="true">` + sends + `</clone><respond/>`:                 true,
		`<clone sequential="true">` + sends + responds + `</clone>`:                    false,
		`<clone>` + responds + branch(toOK) + `</clone>`:                               false,
		`<clone>` + sends + sends + `</clone>`:                                         false,
		`<clone>` + branch(callUp) + branch(callUp) + `</clone>` + join:                false,
		`<clone continueParent="true">` + branch(callUp) + `</clone>` + join:           false,
		`<iterate expression="json-eval($)">` + branch(callUp+join) + `</iterate>`:     false,
		`<clone continueParent="true">` + sends + `</clone>` + accepted + `<respond/>`: false,
	} {
		_, findings := bustest.Load(strings.ReplaceAll(stores+`<sequence name="answer"><respond/></sequence>`+bustest.Proxy(in), "$BACKEND", "http://backend"))
		if got := len(findings) == 1 && strings.Contains(findings[0].Message, "may still be sending"); got != want || !want && len(findings) > 0 {
			t.Errorf("%s: %v", in, findings)
		}
	}
}
