package sdktest_test

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
	"github.com/esb/esb/sdk/sdktest/testdata/probe"
	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

// builtForms returns a plugin as a binary and as Wasm.
func builtForms(t *testing.T, pkg string) map[string]sdk.Plugin {
	program, err := build.Plain(t.TempDir(), pkg)
	if err != nil {
		t.Fatal(err)
	}
	module := filepath.Join(t.TempDir(), "plugin.wasm")
	err = build.Wasm(module, pkg)
	if err != nil {
		t.Fatal(err)
	}
	return map[string]sdk.Plugin{
		"as a binary": sdktest.Open(t, program),
		"as Wasm":     sdktest.Open(t, module),
	}
}

func TestOneTableGivesTheSameResultsInEveryForm(t *testing.T) {
	need.Slow(t, "builds two processors as binaries and as Wasm")
	plugins := map[string]map[string]sdk.Plugin{
		"failed-queue": builtForms(t, "examples/failed-queue"),
		"probe":        builtForms(t, "sdk/sdktest/testdata/probe/cmd"),
	}
	plugins["probe"]["in process"] = probe.Plugin
	for form, p := range plugins["probe"] {
		plan, err := sdktest.Plan(p, map[string]string{"do": "outcomes"})
		if err != nil || plan.Batch != 7 || plan.BatchWait != 1500*time.Millisecond {
			t.Errorf("%s, the plan is %+v, %v", form, plan, err)
		}
	}

	const store, sequence, drop = "failed.store", "exhausted.sequence", "max.delivery.drop"
	type params = map[string]string
	type decisions = []sdk.Decision
	refused := func(n int) []sdk.Outcome { return slices.Repeat([]sdk.Outcome{{Status: 500}}, n) }
	end := func(d sdk.Decision) sdk.Decision { d.Exhausted = true; return d }
	body := func(contentType, text string) sdk.Record {
		return sdk.Record{Headers: []sdk.Header{{Name: "Content-Type", Value: contentType}}, Body: []byte(text)}
	}
	full := func(reason string) sdk.Decision {
		return sdk.Decision{
			Action: sdk.ActionSend, Target: "shop", Reason: reason, Delay: 1500 * time.Millisecond, Deferred: true,
			Accepted: []int{404, 409}, ReplySequence: "reply", FaultSequence: "fault", Exhausted: true,
		}
	}
	send, inject := sdk.Send("stock"), end(sdk.Inject("park"))

	for _, c := range []struct {
		name, plugin string
		params       params
		record       sdk.Record
		failures     []sdk.Outcome
		want         decisions
		err          string
	}{{
		name: "moves after three attempts", plugin: "failed-queue", failures: refused(3),
		params: params{"target.endpoint": "stock", "max.delivery.attempts": "3", store: "failed"},
		want:   decisions{send, send.After(time.Second), send.After(time.Second), end(sdk.MoveTo("failed"))},
	}, {
		name: "deactivates when the sequence keeps failing", plugin: "failed-queue", failures: refused(9),
		params: params{"target.endpoint": "stock", "max.delivery.attempts": "1", sequence: "park"},
		want: decisions{
			send, inject, inject.After(time.Second / 2), inject.After(time.Second), inject.After(2 * time.Second), inject.After(4 * time.Second),
			end(sdk.Deactivate(`max.delivery.attempts ran out, and the sequence "park" did not take the message in 5 tries`)),
		},
	}, {
		name: "takes what forwarding takes", plugin: "failed-queue", failures: refused(1),
		params: params{"target.endpoint": "stock", "non.retry.status.codes": "404", "Retry.Interval": "2m", drop: "Disabled", store: "failed"},
		want:   decisions{send.Accept(404), send.Accept(404).After(2 * time.Minute)},
	}, {
		name: "refuses to drop", plugin: "failed-queue", params: params{store: "failed", drop: "true"}, err: "never drops",
	}, {
		name: "every field of a decision and an outcome", plugin: "probe", params: params{"do": "outcomes"},
		failures: []sdk.Outcome{
			{Status: 429, RetryAfter: time.Minute, Reply: []byte{0, 255}, Header: sdk.Headers{"X-Why": {"a", "b"}}},
			{Code: sdk.RolledBack, Error: "no answer \xff"},
		},
		want: decisions{
			full("first"),
			full("[1 1 0 0] {send failed 429 the backend answered 429 1m0s [0 255] map[X-Why:[a b]]}"),
			full("[2 2 0 0] {send rolled-back 0 no answer \xff 0s [] map[]}"),
		},
	}, {
		name: "headers and properties", plugin: "probe", params: params{"do": "envelope"}, failures: refused(1),
		record: sdk.Record{
			ID: "m1", Method: "PUT", To: "/a?b=c",
			Headers:    []sdk.Header{{Name: "X-Tag", Value: "\xe9"}, {Name: "Empty"}, {Name: "x-tag", Value: "second"}},
			Properties: []sdk.Property{{Name: "tier", Value: "gold"}, {Scope: "axis2", Name: "tier", Value: "low"}},
		},
		want: decisions{sdk.Drop(`["m1" "PUT" "/a?b=c" ["X-Tag" "Empty"] "\xe9" "" "gold" "" "low" "PUT"]`)},
	}, {
		name: "an empty record", plugin: "probe", params: params{"do": "envelope"},
		want: decisions{sdk.Drop(`["" "" "" [] "" "" "" "" "" ""]`)},
	}, {
		name: "bytes and text", plugin: "probe", params: params{"do": "body"}, record: body("text/plain; charset=ISO-8859-1", "caf\xe9\x00"),
		want: decisions{sdk.Deactivate(`"caf\xe9\x00" "café\x00"`)},
	}, {
		name: "no body", plugin: "probe", params: params{"do": "body"}, want: decisions{sdk.Deactivate(`"" ""`)},
	}, {
		name: "XPath", plugin: "probe", params: params{"do": "xpath"}, record: body("application/xml", `<order xmlns="urn:shop"><to>kitchen</to></order>`),
		want: decisions{sdk.Inject("kitchen")},
	}, {
		name: "JSONPath on a big body", plugin: "probe", params: params{"do": "jsonpath"},
		record: body("application/json", `{"to": "`+strings.Repeat("é", 1<<16)+`"}`), want: decisions{sdk.MoveTo(strings.Repeat("é", 1<<16))},
	},
		{name: "broken XML", plugin: "probe", params: params{"do": "xpath"}, record: body("application/xml", "<a>"), err: "the body is not"},
		{name: "no match", plugin: "probe", params: params{"do": "jsonpath"}, record: body("application/json", "{}"), err: "names no target"},
		{name: "an empty decision", plugin: "probe", params: params{"do": "nothing"}, err: "is empty"},
		{name: "a missing parameter", plugin: "probe", err: `needs the parameter "do"`},
		{name: "Check refuses", plugin: "probe", params: params{"do": "fail-check"}, err: "refused by Check"},
		{name: "NewProcessor fails", plugin: "probe", params: params{"do": "fail-new"}, err: "refused by NewProcessor"},
		{name: "Decide fails", plugin: "probe", params: params{"do": "fail"}, err: "refused by Decide"},
	} {
		for form, p := range plugins[c.plugin] {
			t.Run(c.name+"/"+form, func(t *testing.T) {
				got, err := sdktest.Decide(p, c.params, c.record, c.failures...)
				for i := range got {
					if len(got[i].Accepted) == 0 {
						got[i].Accepted = nil
					}
				}
				if (err != nil) != (c.err != "") || err != nil && !strings.Contains(err.Error(), c.err) {
					t.Errorf("got the error %v, want %q", err, c.err)
				}
				if !reflect.DeepEqual(got, c.want) {
					t.Errorf("got %+.200v\nwant %+.200v", got, c.want)
				}
			})
		}
	}
}
