package delivery

import (
	"cmp"
	"context"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
)

// The loop calls code that a message can make panic. Here a panic becomes a failure like any other,
// so that the message stays in its store and the server goes on.

// act returns how many of the first attempts the result is about.
func (c *connection) act(ctx context.Context, attempts []Attempt, asBatch bool) (count int, result Result) {
	count = 1
	err := flow.Guard(c.log, func() error {
		if asBatch {
			count, result = c.config.Actions.SendBatch(ctx, attempts)
		} else {
			result = c.config.Actions.Perform(ctx, attempts[0])
		}
		return nil
	})
	if err != nil {
		// Any of them may have been the cause.
		return len(attempts), Result{Failure: &Failure{Outcome: sdk.Outcome{Error: err.Error()}, Singly: true}}
	}
	return count, result
}

func (c *connection) askProcessor(ctx context.Context, m *scheduler.Message, reserve int64) (sdk.Decision, error) {
	var d sdk.Decision
	err := c.runWithClaim(reserve, func(memory *budget.Claim) (err error) {
		d, err = c.config.Processor.Decide(ctx, sdk.Delivery{
			Message:       &view.Record{Record: m.Lease.Record, MaxBody: c.config.Memory.MaxBody(), Memory: memory},
			Failures:      m.Attempts.Failures(),
			FailedSends:   m.Attempts.Of(sdk.ActionSend).Count,
			FailedInjects: m.Attempts.Of(sdk.ActionInject).Count,
			FailedMoves:   m.Attempts.Of(sdk.ActionMove).Count,
			Last:          m.Attempts.Last().Outcome(),
		})
		return err
	})
	return d, err
}

func (c *connection) evaluateKey(r *sdk.Record, reserve int64) (string, error) {
	var key string
	err := c.runWithClaim(reserve, func(memory *budget.Claim) (err error) {
		key, err = c.config.Key(memory, r)
		return err
	})
	return key, err
}

// runWithClaim fails if work was refused memory, whatever it made of that: a plugin is told only
// the text of an error, and may have decided as if the body were broken.
func (c *connection) runWithClaim(reserve int64, work func(*budget.Claim) error) error {
	memory := c.config.Memory.NewClaim()
	defer memory.Release()
	if err := memory.Reserve(reserve); err != nil {
		return err
	}
	err := flow.Guard(c.log, func() error { return work(memory) })
	return cmp.Or(memory.Refusal(), err)
}

func (l *Loop) runDeactivated(ctx context.Context, r *sdk.Record, reason string) {
	// The guard has logged a panic, and the processor is off whatever the sequence does.
	_ = flow.Guard(l.log, func() error {
		l.config.Actions.Deactivated(ctx, r, reason)
		return nil
	})
}
