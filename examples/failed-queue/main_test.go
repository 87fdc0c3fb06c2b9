package main

import (
	"strings"
	"testing"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
)

// afterTwoRefusals returns what becomes of a message that has two attempts, and fails both.
func afterTwoRefusals(t *testing.T, params map[string]string) sdk.Decision {
	t.Helper()
	params["max.delivery.attempts"] = "2"
	refused := sdk.Outcome{Status: 500}
	decisions, err := sdktest.Decide(plugin, params, sdk.Record{}, refused, refused)
	if err != nil {
		t.Fatal(err)
	}
	return decisions[len(decisions)-1]
}

func TestAnExhaustedMessageMovesToTheStore(t *testing.T) {
	got := afterTwoRefusals(t, map[string]string{"failed.store": "failed"})
	if got.Action != sdk.ActionMove || got.Target != "failed" {
		t.Errorf("got %+v, want a move to failed", got)
	}
}

func TestAnExhaustedMessageGoesToTheSequence(t *testing.T) {
	got := afterTwoRefusals(t, map[string]string{"exhausted.sequence": "alert"})
	if got.Action != sdk.ActionInject || got.Target != "alert" {
		t.Errorf("got %+v, want an inject into alert", got)
	}
}

func TestItNeedsExactlyOnePlaceForTheMessage(t *testing.T) {
	neither := map[string]string{}
	both := map[string]string{"failed.store": "failed", "exhausted.sequence": "alert"}
	for _, params := range []map[string]string{neither, both} {
		_, err := sdktest.Plan(plugin, params)
		if err == nil || !strings.Contains(err.Error(), "exactly one") {
			t.Errorf("with %v: got the error %v", params, err)
		}
	}
}
