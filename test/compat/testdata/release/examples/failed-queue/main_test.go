package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
)

func TestAnExhaustedMessageIsHandedOverOrStays(t *testing.T) {
	for param, action := range map[string]string{store: "move", sequence: "inject"} {
		params := map[string]string{"target.endpoint": "stock", "max.delivery.attempts": "2", param: "failed"}
		decisions, err := sdktest.Decide(plugin(), params, sdk.Record{}, slices.Repeat([]sdk.Outcome{{Status: 500}}, 20)...)
		var got []string
		for _, d := range decisions {
			got = append(got, fmt.Sprint(d.Action, " ", d.Target, " ", d.Delay))
		}
		over := action + " failed "
		want := []string{"send stock 0s", "send stock 1s", over + "0s", over + "500ms", over + "1s", over + "2s", over + "4s", "deactivate  0s"}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("with %s: got %q, %v, want %q", param, got, err, want)
		}
	}
}

func TestARejectedMessageIsHandedOverAtOnceAndNotSentAgain(t *testing.T) {
	for param, action := range map[string]sdk.Action{store: sdk.ActionMove, sequence: sdk.ActionInject} {
		params := map[string]string{"fail.status.codes": "400", param: "failed"}
		got, err := sdktest.Decide(plugin(), params, sdk.Record{}, sdk.Outcome{Status: 400}, sdk.Outcome{Error: "away"})
		if err != nil || len(got) != 3 || got[1].Action != action || got[2].Action != action {
			t.Errorf("with %s: got %+v, %v", param, got, err)
		}
	}
}

func TestParametersThatCannotBeHonouredAreRefused(t *testing.T) {
	for want, params := range map[string]map[string]string{
		"exactly one":       {},
		"needs exactly one": {store: "a", sequence: "b"},
		"in place of":       {store: "a", failStore: "b"},
		"never drops":       {store: "a", drop: "Enabled"},
		"remove " + drop:    {sequence: "a", "max.deliver.drop": "true"},
	} {
		if _, err := sdktest.Decide(plugin(), params, sdk.Record{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", params, err, want)
		}
	}
}
