package main

import (
	"testing"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
)

var params = map[string]string{"fields": "card, pin"}

func TestOnlyTheNamedValuesChange(t *testing.T) {
	for body, want := range map[string]string{
		`{"z": 1.10, "card": "4111", "a": 1e999}`:     `{"z": 1.10, "card": "***", "a": 1e999}`,
		`[{"a": {"PIN" : 1234 }}, {"card":null}]`:     `[{"a": {"PIN" : "***" }}, {"card":"***"}]`,
		`{"c\u0061rd": {"pin": [1]}, "card": "\"é"}`:  `{"c\u0061rd": "***", "card": "***"}`,
		`{"a": "card", "b": ["pin", 1], "cards": ""}`: `{"a": "card", "b": ["pin", 1], "cards": ""}`,
		"\ufeff{\"pin\":\r\n1}":                       "{\"pin\":\r\n\"***\"}",
		``:                                            ``,
	} {
		got, err := sdktest.Mediate(plugin, params, sdk.Record{Body: []byte(body)})
		if err != nil || string(got.Body) != want {
			t.Errorf("got %s, %v, want %s", got.Body, err, want)
		}
	}
}

func TestABodyThatCannotBeMaskedIsAFault(t *testing.T) {
	if _, err := sdktest.Mediate(plugin, params, sdk.Record{Body: []byte(`{"card": "4111"`)}); err == nil {
		t.Error("the body was let through")
	}
}
