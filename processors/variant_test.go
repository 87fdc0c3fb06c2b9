package processors_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
)

func variant(setAside sdk.Decision) sdk.Plugin {
	return forwarding.Variant{Name: "mine", SetAside: func(sdk.Params) sdk.Decision { return setAside }}.Plugin()
}

func TestAVariantSetsAMessageAsideOrKeepsIt(t *testing.T) {
	for _, setAside := range []sdk.Decision{sdk.MoveTo("failed"), sdk.Inject("failed")} {
		for status, sends := range map[int]string{500: "send+0s send+1s", 422: "send+0s"} {
			params := map[string]string{"max.delivery.attempts": "2", "fail.status.codes": "422"}
			decisions, err := sdktest.Decide(variant(setAside), params, sdk.Record{}, slices.Repeat([]sdk.Outcome{{Status: status}}, 20)...)
			var got []string
			for _, d := range decisions {
				got = append(got, fmt.Sprint(d.Action, "+", d.Delay))
			}
			want := fmt.Sprintf("%s %s+0s %[2]s+500ms %[2]s+1s %[2]s+2s %[2]s+4s deactivate+0s", sends, setAside.Action)
			if err != nil || strings.Join(got, " ") != want {
				t.Errorf("after %d:\n got %s, %v\nwant %s", status, got, err, want)
			}
		}
	}
}

func TestAVariantRefusesAnotherEnd(t *testing.T) {
	moves := variant(sdk.MoveTo("failed"))
	for want, c := range map[string]struct {
		plugin sdk.Plugin
		params map[string]string
	}{
		"in place of a fail store": {moves, map[string]string{"message.processor.failMessagesStore": "other"}},
		"never drops":              {moves, map[string]string{"max.deliver.drop": "true"}},
		"must move or inject":      {variant(sdk.Send("backup")), nil},
	} {
		if _, err := sdktest.Plan(c.plugin, c.params); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if len(moves.Classes) > 0 {
		t.Errorf("a variant answers to %q", moves.Classes)
	}
}
