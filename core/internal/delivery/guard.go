package delivery

import (
	"cmp"
	"context"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
)

// The loop calls code that a message can make panic. Here a panic becomes a failure like any other,
// so that the message stays in its store and the server goes on.

func (s *session) perform(a Attempt) Result {
	var result Result
	err := flow.Guard(s.log, func() error {
		result = s.config.Actions.Perform(s.attempts, a)
		return nil
	})
	if err != nil {
		return Result{Failure: &Failure{Outcome: sdk.Outcome{Error: err.Error()}}}
	}
	return result
}

func (s *session) askProcessor(ctx context.Context, m *taken, reserve int64) (sdk.Decision, error) {
	var d sdk.Decision
	err := s.runWithClaim(reserve, func(memory *budget.Claim) (err error) {
		message := &view.Record{Record: m.record, MaxBody: s.config.Memory.MaxBody(), Memory: memory}
		d, err = s.config.Processor.Decide(ctx, sdk.Delivery{Message: message, Failures: m.failures, Last: m.last})
		return err
	})
	return d, err
}

func (s *session) evaluateKey(r *sdk.Record, reserve int64) (string, error) {
	var key string
	err := s.runWithClaim(reserve, func(memory *budget.Claim) (err error) {
		key, err = s.config.Key(memory, r)
		return err
	})
	return key, err
}

// runWithClaim fails if work was refused memory, whatever it made of that: a plugin is told only
// the text of an error, and may have decided as if the body were broken.
func (s *session) runWithClaim(reserve int64, work func(*budget.Claim) error) error {
	memory := s.config.Memory.NewClaim()
	defer memory.Release()
	if err := memory.Reserve(reserve); err != nil {
		return err
	}
	err := flow.Guard(s.log, func() error { return work(memory) })
	return cmp.Or(memory.Refusal(), err)
}

func (l *Loop) runDeactivated(ctx context.Context, r *sdk.Record, reason string) {
	// The guard has logged a panic, and the processor is off whatever the sequence does.
	_ = flow.Guard(l.log, func() error {
		l.config.Actions.Deactivated(ctx, r, reason)
		return nil
	})
}
