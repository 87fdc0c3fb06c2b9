package main

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
)

func refusal(body string) sdk.Outcome { return sdk.Outcome{Status: 422, Reply: []byte(body)} }

func TestTheReplySaysWhatBecomesOfAMessage(t *testing.T) {
	params := map[string]string{"target.endpoint": "ledger", "rejected.store": "rejected"}
	send, park := sdk.Send("ledger"), sdk.MoveTo("rejected")
	locked := refusal(`{"error": "period locked"}`)
	negative := refusal(`{"error": "negative amount"}`)
	storeIsFull := []sdk.Outcome{{Error: "the store is full"}}

	for name, c := range map[string]struct {
		failures []sdk.Outcome
		want     sdk.Decision
	}{
		"a locked period":     {[]sdk.Outcome{locked}, send.Defer(time.Hour)},
		"a negative amount":   {[]sdk.Outcome{negative}, park},
		"another reason":      {[]sdk.Outcome{refusal(`<html>`)}, park},
		"a backend in a mess": {[]sdk.Outcome{{Status: 503}}, send.After(time.Second)},
		"a move that fails":   {append([]sdk.Outcome{negative}, storeIsFull...), park.After(time.Second)},
		"five that fail": {
			append([]sdk.Outcome{negative}, slices.Repeat(storeIsFull, 5)...),
			sdk.Deactivate("the store for rejected messages takes none"),
		},
	} {
		decisions, err := sdktest.Decide(plugin, params, sdk.Record{}, c.failures...)
		if err != nil {
			t.Fatal(err)
		}
		if got := decisions[len(decisions)-1]; !reflect.DeepEqual(got, c.want) {
			t.Errorf("after %s: got %+v, want %+v", name, got, c.want)
		}
	}
}
