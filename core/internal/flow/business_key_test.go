package flow_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

func TestABusinessKeyDoesNotLeaveWithAMessageForABroker(t *testing.T) {
	env := &flow.Env{Memory: budget.NewAccount(1<<30, 1<<20), Logger: slog.New(slog.DiscardHandler)}
	var stored, sent *sdk.Record
	outcome := env.Run(t.Context(), flow.Start{
		Message: env.FromRecord(message.WithBusinessKey(&sdk.Record{ID: "a"}, "4711")),
		Sequence: flow.MediatorFunc(func(_ context.Context, mc *flow.Context) (goOn bool, err error) {
			sent, err = mc.RecordForBroker(flow.Call{ID: "a"}, "")
			if err == nil {
				stored, err = mc.Record("a", "")
			}
			return false, err
		}),
	})
	defer outcome.Release()
	if outcome.Fault != nil || message.BusinessKey(sent) != "" || message.BusinessKey(stored) != "4711" {
		t.Errorf("the broker gets %+v and a store %+v: %v", sent, stored, outcome.Fault)
	}
}
