package admin

import (
	"context"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/sdk"
)

// This file tells tracking what an operator has done to a message.
//
// An event is recorded once it is true, but with the time at which its write began: the target's
// processor may deliver the message before that write has returned.

// trackWritten is for a message that is durable in the step's store.
func (j *job) trackWritten(s step, began time.Time) {
	event := track.Event{At: began, Kind: track.Moved, Store: s.store, Left: j.Store}
	r := s.record
	switch failure := r.Failure; {
	case j.Verb == Replay:
		j.trackReplayed(s.record, s.store, began)
		return
	case failure != nil && j.parksIn(s.store):
		event.Kind = track.Parked
		event.Processor = failure.Processor
		event.Attempt = failure.Attempts
		event.Status = failure.Status
		event.Error = failure.Error
	case failure != nil && j.hasProcessor(s.store):
		// It waits there for delivery, and would be shown as parked for the failure that it carries.
		r = message.WithoutFailure(r)
	}
	j.Track.Record(r, event)
}

func (j *job) trackReplayed(r *sdk.Record, store string, began time.Time) {
	if j.Correction != nil {
		j.Track.Record(r, track.Event{At: began, Kind: track.Corrected, Store: j.Store})
	}
	j.Track.Record(r, track.Event{At: began, Kind: track.Replayed, Store: store, Left: j.Store})
}

// trackRemoved is for a message that its store has let go.
func (j *job) trackRemoved(s step) {
	event := track.Event{Kind: track.Dropped, Store: j.Store, Error: "removed by an operator"}
	if s.mayHaveArrived {
		event.Error += mayHaveArrivedNote
	}
	j.Track.Record(s.record, event)
}

// mediate runs a replay's flow. It returns nil if the message may leave its store. Meanwhile the message
// is tracked as being in no store, as one is that an inbound endpoint holds.
func (j *job) mediate(ctx context.Context, s step) error {
	j.trackReplayed(s.record, "", time.Time{})
	var result delivery.Result
	err := flow.Guard(j.Logger, func() (err error) {
		result, err = s.mediate(ctx, s.record)
		return err
	})
	end := track.Event{Kind: track.Delivered, Attempt: 1}
	if failure := s.lease.Record.Failure; failure != nil {
		end.Processor = failure.Processor
	}
	switch {
	case err != nil:
		j.trackFailedReplay(s, end, err)
		return err
	case result.StoredAgain:
		return nil // The store has recorded where it went.
	case result.Dropped:
		end.Kind = track.Dropped
		end.Error = result.Reason
	}
	j.Track.Record(s.record, end)
	j.Stores.ForgetOriginal(s.record)
	return nil
}

func (j *job) trackFailedReplay(s step, event track.Event, err error) {
	event.Kind = track.Failed
	event.Error = err.Error()
	j.Track.Record(s.record, event)

	event.Kind = track.Parked
	event.Store = j.Store
	if j.Correction != nil {
		event.Error += "; it stays as it was before the correction"
	}
	j.Track.Record(s.record, event)
}
