package message

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

var noon = time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)

func TestTheStoredFormOfAttempts(t *testing.T) {
	const stored = `{"version":1,"history":[{"at":"2026-05-01T12:00:00Z","status":429,"error":"busy"}],"unanswered":true,` +
		`"actions":[{"action":"send","count":1,"at":"2026-05-01T12:00:00Z","code":"failed","status":429,"error":"busy",` +
		`"retryAfter":2000000000,"reply":"bGF0ZXI=","header":{"Retry-After":["2"]}}],"activation":"2026-05-01T11:00:00Z",` +
		`"decision":{"Action":"send","Target":"shop","Reason":"","Delay":2000000000,"Deferred":false,"Accepted":[409],` +
		`"ReplySequence":"reply","FaultSequence":"fault","Exhausted":false},` +
		`"wait":{"until":"2026-05-01T12:00:02Z","for":2000000000,"deferred":true},"settings":"0a1b2c3d"}`
	attempts := Attempts{Unanswered: true}.With(noon, sdk.Outcome{
		Action: sdk.ActionSend, Code: sdk.FailedAttempt, Status: 429, Error: "busy",
		RetryAfter: 2 * time.Second, Reply: []byte("later, please"), Header: sdk.Headers{"Retry-After": {"2"}},
	})
	attempts.Activation = noon.Add(-time.Hour)
	attempts.Wait = Wait{Until: noon.Add(2 * time.Second), For: 2 * time.Second, Deferred: true}
	attempts = attempts.Decided(sdk.Send("shop").After(2*time.Second).Accept(409).OnReply("reply").OnFault("fault"), "0a1b2c3d", 5)
	if got := attempts.Encode(); got != stored {
		t.Errorf("got %s", got)
	}
	record := &sdk.Record{Properties: []sdk.Property{{Scope: "esb", Name: "attempts", Value: stored}}}
	if got := AttemptsOf(record); !reflect.DeepEqual(got, attempts) {
		t.Errorf("got %+v", got)
	}
	for _, unreadable := range []string{stored[:100], strings.Replace(stored, `"version":1`, `"version":2`, 1)} {
		if got := AttemptsOf(record.WithAttempts(unreadable)); got.Encode() != "" {
			t.Errorf("%s gave %+v", unreadable, got)
		}
	}
}

func TestAHistoryKeepsTheFirstAndTheLatestTwentyAndNoFailedParking(t *testing.T) {
	var attempts Attempts
	for status := 1; status <= 30; status++ {
		attempts = attempts.With(noon, sdk.Outcome{Action: sdk.ActionSend, Status: status, Error: strings.Repeat("é", 500)})
	}
	attempts = attempts.With(noon, sdk.Outcome{Action: sdk.ActionMove, Error: "full"})
	h := attempts.History
	if len(h) != 21 || h[0].Status != 1 || h[1].Status != 11 || h[20].Status != 30 || len(h[0].Error) > 310 {
		t.Errorf("got %+v", h)
	}
	if attempts.Tries() != 30 || attempts.Failures() != 31 || attempts.Last().Error != "full" || attempts.LastTry().Status != 30 {
		t.Errorf("got %+v", attempts.Actions)
	}
}
