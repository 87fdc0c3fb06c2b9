package main

import (
	"reflect"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
)

func TestWaitsDoubleUntilAttemptsRunOut(t *testing.T) {
	params := map[string]string{"target.endpoint": "shop", "attempts": "3"}
	refused := sdk.Outcome{Status: 503}
	got, err := sdktest.Decide(plugin, params, sdk.Record{}, refused, refused, refused)
	if err != nil {
		t.Fatal(err)
	}
	send := sdk.Send("shop")
	want := []sdk.Decision{send, send.After(time.Second), send.After(2 * time.Second), sdk.Deactivate("attempts ran out")}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
