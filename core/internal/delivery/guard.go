package delivery

import (
	"context"

	"github.com/esb/esb/sdk"
)

// The loop calls code that a message can make panic. Here a panic becomes a failure like any other,
// so that the message stays in its store and the server goes on.

func (s *session) perform(a Attempt) Result {
	var result Result
	err := s.guard.Run(s.log, func() error {
		result = s.config.Actions.Perform(s.attempts, a)
		return nil
	})
	if err != nil {
		return Result{Failure: &Failure{Outcome: sdk.Outcome{Error: err.Error()}}}
	}
	return result
}

func (s *session) askProcessor(ctx context.Context, delivery sdk.Delivery) (sdk.Decision, error) {
	var d sdk.Decision
	err := s.guard.Run(s.log, func() (err error) {
		d, err = s.config.Processor.Decide(ctx, delivery)
		return err
	})
	return d, err
}

func (s *session) evaluateKey(r *sdk.Record) (string, error) {
	var key string
	err := s.guard.Run(s.log, func() (err error) {
		key, err = s.config.Key(r)
		return err
	})
	return key, err
}

func (l *Loop) runDeactivated(ctx context.Context, r *sdk.Record, reason string) {
	// The guard has logged a panic, and the processor is off whatever the sequence does.
	_ = l.guard.Run(l.log, func() error {
		l.config.Actions.Deactivated(ctx, r, reason)
		return nil
	})
}
