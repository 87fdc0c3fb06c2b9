package message

import (
	"slices"
	"testing"

	"github.com/esb/esb/sdk"
)

func TestARecordFromBeforeCodesGetsOneFromItsText(t *testing.T) {
	for text, want := range map[string]sdk.FailureCode{
		"unreadable record: no bytes":                  "unreadable",
		"the reply is not whole: unexpected EOF":       "cut-off-reply",
		"expired: older than message.ttl, 1s":          "expired",
		"the flow set SET_ROLLBACK_ONLY":               "rolled-back",
		"moved by an operator":                         "moved",
		"the backend said: the reply is not whole: no": "failed",
		"": "failed",
	} {
		got := FailureCode(&sdk.Record{Failure: &sdk.Failure{Error: text}})
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestACodeIsOnePropertyAndOutranksTheText(t *testing.T) {
	own := sdk.Property{Name: "failure-code", Value: "the user's"}
	plain := &sdk.Record{Properties: []sdk.Property{own}}
	first := WithFailure(plain, sdk.Expired, &sdk.Failure{})
	second := WithFailure(first, sdk.ChangedRepeat, &sdk.Failure{Error: "unreadable record: only by its text"})
	want := []sdk.Property{own, {Scope: "esb", Name: "failure-code", Value: "changed-repeat"}}
	if !slices.Equal(second.Properties, want) || FailureCode(second) != sdk.ChangedRepeat || IsDamaged(second) {
		t.Errorf("parked twice, it is %+v", second)
	}
	if FailureCode(first) != sdk.Expired || FailureCode(plain) != "" {
		t.Errorf("the originals changed: %+v and %+v", plain, first)
	}
	back := WithoutFailure(second)
	if back.Failure != nil || !slices.Equal(back.Properties, plain.Properties) {
		t.Errorf("without its failure, it is %+v", back)
	}
}
