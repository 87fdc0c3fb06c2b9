package admin

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/sdk"
)

// This file tells tracking what an operator has done to a message.
//
// An event is recorded once it is true, but with the time at which its write began: the target's
// processor may deliver the message before that write has returned.

// trackWritten is for a message that is durable in the step's store.
func (j *job) trackWritten(s step, began time.Time) {
	event := track.Event{At: began, Kind: track.Moved, Store: s.store}
	switch failure := s.record.Failure; {
	case j.Verb == Replay:
		j.trackReplayed(s.record, s.store, began)
		return
	case failure != nil && j.parksIn(s.store):
		event.Kind = track.Parked
		event.Processor = failure.Processor
		event.Attempt = failure.Attempts
		event.Status = failure.Status
		event.Error = failure.Error
	}
	j.Track.Record(s.record, event)
}

func (j *job) trackReplayed(r *sdk.Record, store string, began time.Time) {
	if j.Correction != nil {
		j.Track.Record(r, track.Event{At: began, Kind: track.Corrected, Store: j.Store})
	}
	j.Track.Record(r, track.Event{At: began, Kind: track.Replayed, Store: store})
}

// trackRemoved is for a message that its store has let go.
func (j *job) trackRemoved(s step) {
	event := track.Event{Kind: track.Dropped, Store: j.Store, Error: "removed by an operator"}
	if s.mayHaveArrived {
		event.Error += mayHaveArrivedNote
	}
	j.Track.Record(s.record, event)
}

// mediate runs a replay's flow. It returns nil if the message may leave its store.
func (j *job) mediate(ctx context.Context, s step) error {
	began := time.Now()
	err := flow.Guard(j.Logger, func() error { return s.mediate(ctx, s.record) })
	// The flow may have stored the message again, and what became of it there is the later news.
	end := track.Event{At: began, Kind: track.Delivered, Store: j.Store, Attempt: 1}
	if failure := s.lease.Record.Failure; failure != nil {
		end.Processor = failure.Processor
	}
	if dropped, isDropped := errors.AsType[*delivery.DroppedError](err); isDropped {
		end.Kind = track.Dropped
		end.Error = dropped.Reason
		err = nil
	}
	if err == nil {
		j.trackReplayed(s.record, j.Store, began)
		j.Track.Record(s.record, end)
		return nil
	}

	// The message stays parked as it was, without the correction.
	j.Track.Record(s.record, track.Event{At: began, Kind: track.Replayed, Store: j.Store})
	end.At = time.Now()
	end.Error = cmp.Or(ctx.Err(), err).Error()
	for _, end.Kind = range []track.Kind{track.Failed, track.Parked} {
		j.Track.Record(s.record, end)
	}
	return err
}
