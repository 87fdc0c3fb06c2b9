package admin

import (
	"fmt"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// This file finds out whether a backend may have a message that an operator takes.

const mayHaveArrivedNote = "; it may have arrived"

// witness is a [Loop] that knows how its attempts ended, where no store does.
type witness interface {
	FateOf(id string) delivery.Fate
}

var _ witness = (*delivery.Loop)(nil)

// fateOf asks the processors that the job holds.
func (j *job) fateOf(id string) delivery.Fate {
	for _, p := range j.processors {
		w, knows := p.Loop.(witness)
		if !knows || !j.isReadBy(p) {
			continue
		}
		if fate := w.FateOf(id); fate != (delivery.Fate{}) {
			return fate
		}
	}
	return delivery.Fate{}
}

// deliveredMeanwhile returns an error for a message that is missing because the hold waited for its delivery.
func (j *job) deliveredMeanwhile(id string) error {
	if !j.fateOf(id).Delivered {
		return nil
	}
	return fmt.Errorf("%w: %q was delivered by the attempt that was under way, so nothing was taken from message store %q",
		sdk.ErrNotFound, id, j.Store)
}

// noteArrival sets mayHaveArrived, and adds to the record an attempt that was cut off before it could be saved.
func (j *job) noteArrival(s step) step {
	fate := j.fateOf(s.record.ID)
	attempts := message.AttemptsOf(s.record)
	if fate.CutOff != "" && !attempts.Last().At.After(fate.At) {
		attempts = attempts.With(fate.At, sdk.Outcome{Action: fate.CutOff, Code: sdk.FailedAttempt, Error: delivery.CutOffText})
		attempts.Unanswered = true
		attempts.Wait = message.Wait{}
		s.record = s.record.WithAttempts(attempts.Encode())
	}
	// One that was delivered is still here only if its store did not confirm its removal.
	s.mayHaveArrived = fate.Delivered || fate.CutOff != "" || attempts.Unanswered
	return s
}

// warnOfArrival returns a copy of a record that is being parked, whose failure says that it may have arrived.
func warnOfArrival(r *sdk.Record) *sdk.Record {
	failure := *r.Failure
	failure.Error += mayHaveArrivedNote
	warned := *r
	warned.Failure = &failure
	return &warned
}

// reportArrival is for a message that has been taken.
func (j *job) reportArrival(s step) {
	if s.mayHaveArrived && len(j.MayHaveArrived) < adminapi.MaxIDs {
		j.MayHaveArrived = append(j.MayHaveArrived, s.record.ID)
	}
}
