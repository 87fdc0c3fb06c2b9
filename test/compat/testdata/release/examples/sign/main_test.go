package main

import (
	"testing"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
)

func TestTheSignatureReplacesTheCallers(t *testing.T) {
	// Test case 2 of RFC 4231.
	const want = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
	got, err := sdktest.Mediate(plugin, map[string]string{"secret": "Jefe"}, sdk.Record{
		Headers: []sdk.Header{{Name: "x-signature", Value: "the caller's"}},
		Body:    []byte("what do ya want for nothing?"),
	})
	if err != nil || len(got.Headers) != 1 || got.Header("X-Signature") != want {
		t.Errorf("got %v, %v, want %s", got.Headers, err, want)
	}
}

func TestThereIsNoSigningWithoutASecret(t *testing.T) {
	if _, err := sdktest.Mediate(plugin, map[string]string{"secret": " "}, sdk.Record{}); err == nil {
		t.Error("an empty secret was accepted")
	}
}
