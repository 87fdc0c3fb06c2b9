package main

import (
	"testing"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
)

func TestAMessageIsStamped(t *testing.T) {
	got, err := sdktest.Mediate(plugin, map[string]string{"text": "seen"}, sdk.Record{Body: []byte("hello")})
	if err != nil {
		t.Fatal(err)
	}
	if got.Header("X-Stamp") != "seen" || string(got.Body) != "hello" {
		t.Errorf("got the headers %v and the body %q", got.Headers, got.Body)
	}
}
