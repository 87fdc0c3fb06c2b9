package sdk_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

var declared = sdk.Description{Name: "demo", Params: []sdk.Param{
	{Name: "url", Required: true, Help: "the broker's address"},
	{Name: "max.attempts", Aliases: []string{"max.deliver.attempts"}, Type: sdk.Int, Default: "4"},
	{Name: "drop", Type: sdk.Bool},
	{Name: "interval", Type: sdk.Duration},
	{Name: "max.bytes", Type: sdk.Size},
	{Name: "pin", Type: sdk.Int, Secret: true},
	{Name: "cache", Ignored: true, Help: "connections are always shared"},
}}

func TestResolveTakesParametersAsUsersWriteThem(t *testing.T) {
	for name, c := range map[string]struct{ given, want sdk.Params }{
		"defaults fill in":       {sdk.Params{"url": "u"}, sdk.Params{"url": "u", "max.attempts": "4"}},
		"case and spaces":        {sdk.Params{"URL": "\r\n\tu ", "Max.Attempts": " -1"}, sdk.Params{"url": "u", "max.attempts": "-1"}},
		"an alias":               {sdk.Params{"url": "u", "max.deliver.attempts": "2"}, sdk.Params{"url": "u", "max.attempts": "2"}},
		"two spellings agreeing": {sdk.Params{"url": "u", "max.attempts": "2", "max.deliver.attempts": "2"}, sdk.Params{"url": "u", "max.attempts": "2"}},
		"empty counts as none":   {sdk.Params{"url": "u", "max.attempts": " ", "cache": ""}, sdk.Params{"url": "u", "max.attempts": "4"}},
	} {
		if got, findings := declared.Resolve(c.given); !maps.Equal(got, c.want) || len(findings) > 0 {
			t.Errorf("%s: got %v, %v; want %v", name, got, findings, c.want)
		}
	}
}

func TestResolveNamesTheParameterAndTheCause(t *testing.T) {
	for _, c := range []struct {
		name, value string
		want        sdk.Finding
	}{
		{"url", " ", sdk.Finding{Code: sdk.Invalid, Message: `needs the parameter "url": the broker's address`}},
		{"intervall", "1", sdk.Finding{Param: "intervall", Code: sdk.Ignored, Message: `did you mean "interval"?`}},
		{"cache", "on", sdk.Finding{Param: "cache", Code: sdk.Ignored, Message: "connections are always shared"}},
		{"MAX.attempts", "1.5", sdk.Finding{Param: "MAX.attempts", Code: sdk.Invalid, Message: "whole number"}},
		{"drop", "yes", sdk.Finding{Param: "drop", Code: sdk.Invalid, Message: "true or false"}},
		{"interval", "-1", sdk.Finding{Param: "interval", Code: sdk.Invalid, Message: "not below zero"}},
		{"max.bytes", "1 pint", sdk.Finding{Param: "max.bytes", Code: sdk.Invalid, Message: "32MiB"}},
		{"URL", "other", sdk.Finding{Param: "url", Code: sdk.Invalid, Message: "mean the same but differ"}},
	} {
		given := sdk.Params{"url": "u"}
		given[c.name] = c.value
		_, got := declared.Resolve(given)
		if len(got) != 1 || got[0].Param != c.want.Param || got[0].Code != c.want.Code || !strings.Contains(got[0].Message, c.want.Message) {
			t.Errorf("%s=%s: got %v, want %v", c.name, c.value, got, c.want)
		}
	}
}

func TestResolveReportsEverythingAndPassesOnNoBadValueOrSecret(t *testing.T) {
	params, findings := declared.Resolve(sdk.Params{"pin": "hunter2", "pni": "hunter2", "drop": "maybe", "cache": "on"})
	if len(findings) != 5 || !maps.Equal(params, sdk.Params{"max.attempts": "4"}) {
		t.Errorf("got %v, %v", params, findings)
	}
	for _, f := range findings {
		if strings.Contains(f.Message, "hunter2") {
			t.Errorf("%q shows a secret", f.Message)
		}
	}
}

func TestParamsReadAsTheirTypes(t *testing.T) {
	p := sdk.Params{"n": "-3", "yes": "TRUE", "no": "false", "millis": "1500", "unit": "2m", "size": "1.5KiB"}
	if p.Int("n") != -3 || !p.Bool("yes") || p.Bool("no") || p.Size("size") != 1536 ||
		p.Duration("millis") != 1500*time.Millisecond || p.Duration("unit") != 2*time.Minute {
		t.Errorf("misread %v", p)
	}
	if p.Int("absent") != 0 || p.Bool("absent") || p.Duration("absent") != 0 || p.Size("absent") != 0 {
		t.Error("an absent parameter is not zero")
	}
}

func TestADeclarationMayStandForManyNames(t *testing.T) {
	d := sdk.Description{Params: []sdk.Param{{Name: "queue.*", Secret: true}}}
	got, findings := d.Resolve(map[string]string{"Queue.Orders": "a", "queue.orders": "b", "queue.": "c"})
	if !maps.Equal(got, sdk.Params{"queue.Orders": "a", "queue.orders": "b"}) || len(findings) != 1 {
		t.Errorf("got %v, %v", got, findings)
	}
}
