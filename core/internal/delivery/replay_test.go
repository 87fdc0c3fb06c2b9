package delivery

import (
	"context"
	"log/slog"
	"net/http"
	"testing"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

func TestAReplyThatTheFirstReleaseParkedLosesItsRequestsCredentials(t *testing.T) {
	old := &sdk.Record{
		ID:         "1",
		Headers:    []sdk.Header{{Name: "X-Api-Key", Value: "k"}, {Name: "X-Order", Value: "7"}},
		Properties: []sdk.Property{{Scope: message.OwnScope, Name: replySequence, Value: "answer"}},
		Failure:    &sdk.Failure{Error: "refused"},
	}
	// A reply that is parked today has only the backend's own headers.
	for record, wantKey := range map[*sdk.Record]string{old: "", message.WithFailure(old, sdk.FailedAttempt, old.Failure): "k"} {
		var seen http.Header
		look := flow.MediatorFunc(func(_ context.Context, mc *flow.Context) (bool, error) {
			seen = mc.Header
			return true, nil
		})
		env := &flow.Env{Logger: slog.Default(), Memory: budget.NewAccount(1<<30, 1<<20)}
		env.Sequences = map[string]*flow.Sequence{"answer": {Steps: flow.Steps{{Mediator: look}}}}
		_, err := ReplayReply(t.Context(), func() (*flow.Env, func()) { return env, func() {} }, record)
		if err != nil || seen.Get("X-Api-Key") != wantKey || seen.Get("X-Order") != "7" {
			t.Errorf("the sequence saw %v, want the key %q: %v", seen, wantKey, err)
		}
	}
}
