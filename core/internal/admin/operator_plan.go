package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// plan says what becomes of a message. It returns an error for one that must stay.
func (j *job) plan(lease sdk.Lease) (step, error) {
	s := step{lease: lease, record: store.WithDamage(j.home(), lease)}
	switch {
	case j.part.blocked[lease.Lane] && (j.IDs == nil || j.Skipped > 0):
		return s, errors.New(j.behindAnother(s.record.ID))
	case j.Verb == Replay:
		return j.planReplay(s)
	case j.Verb == Move:
		return j.planMove(j.noteArrival(s))
	}
	return j.noteArrival(s), nil
}

func (j *job) planMove(s step) (step, error) {
	s.store = j.To
	switch r := s.record; {
	case r.Failure == nil && j.source.Unconfigured && !j.parksIn(j.To):
		// It has no store to be replayed to, so this counts as its replay, and it is not parked.
		s.record = unparked(r)
	case j.To == j.source.DeferredOf && !message.IsDamaged(r):
		s.record = unparked(r)
	case r.Failure == nil:
		s.record = j.setAside(s)
	case message.IsDamaged(r) && (r.Failure.Store == j.To || j.hasProcessor(j.To)):
		return s, fmt.Errorf("%s, so it cannot be delivered from %q; replay it with a corrected body", damageOf(r), j.To)
	case r.Failure.Store == j.To && delivery.ReplySequence(r) == "":
		s.record = unparked(r)
	case !isBeingRetried(r):
		// It stays parked as it is.
	case message.IsDamaged(r):
		s.record = message.WithFailure(r, message.FailureCode(r), r.Failure)
	default:
		s.record = j.setAside(s)
	}
	return s, nil
}

// isBeingRetried reports whether a record has a count or a wait, which must not follow it to another store.
func isBeingRetried(r *sdk.Record) bool {
	attempts := message.AttemptsOf(r)
	return attempts.Failures() > 0 || !attempts.Wait.Until.IsZero()
}

func (j *job) hasProcessor(store string) bool {
	return slices.ContainsFunc(j.processors, func(p Processor) bool { return p.Store == store })
}

// damageOf tells an operator what is wrong with a damaged record.
func damageOf(r *sdk.Record) string {
	if message.FailureCode(r) == sdk.CutOffReply {
		return "it is a reply that was cut off"
	}
	return "it could not be read"
}

// setAside lets a message that an operator moves be replayed, and keeps why it has failed so far.
func (j *job) setAside(s step) *sdk.Record {
	r := j.withStory(s.record)
	if s.mayHaveArrived {
		return warnOfArrival(r)
	}
	return r
}

// withStory returns a copy of a record with the failure that its processor would have parked it with.
func (j *job) withStory(r *sdk.Record) *sdk.Record {
	var readers []string
	for _, p := range j.processors {
		if !j.isReadBy(p) {
			continue
		}
		if status := p.Loop.Status(); status.Blocker == r.ID && status.Failure != nil {
			return message.WithFailure(r, sdk.FailedAttempt, status.Failure)
		}
		readers = append(readers, p.Name)
	}
	attempts := message.AttemptsOf(r)
	if attempts.Failures() == 0 {
		return message.WithFailure(r, sdk.MovedByOperator, &sdk.Failure{Store: j.home(), At: time.Now().UTC(), Error: "moved by an operator"})
	}
	last := attempts.LastTry()
	if attempts.Tries() == 0 {
		last = attempts.Last() // Its processor only moves messages.
	}
	failure := last.Story(j.home(), "", attempts.Count())
	failure.At = time.Now().UTC()
	if len(readers) == 1 {
		failure.Processor = readers[0]
	}
	return message.WithFailure(r, sdk.FailedAttempt, failure)
}

// unparked returns a copy of a record that starts anew: it has no failure, and its time to live restarts.
func unparked(r *sdk.Record) *sdk.Record {
	r = message.WithoutFailure(r)
	r.StoredAt = time.Now().UTC()
	return r
}

func (j *job) planReplay(s step) (step, error) {
	if message.IsDamaged(s.record) && !j.Correction.replacesBody() {
		return s, fmt.Errorf("%s; replay it with a corrected body", damageOf(s.record))
	}
	parked := s.record.Failure
	if parked == nil && j.Correction == nil && j.IDs != nil && isBeingRetried(s.record) && !j.source.Unconfigured {
		s.makeDue = true
		return s, nil
	}
	r := unparked(s.record)
	s.record = r
	inbound := slices.IndexFunc(j.processors, func(p Processor) bool { return p.Inbound && p.Name == inboundOf(parked) })
	switch {
	case parked == nil && j.Correction != nil && !j.source.Unconfigured:
		s.store = j.home()
	case parked == nil:
		return s, errors.New("it is not parked, so it has nowhere to return to; move it instead")
	case delivery.ReplySequence(r) != "":
		s.mediate = func(ctx context.Context, r *sdk.Record) (delivery.Result, error) {
			return delivery.ReplayReply(ctx, j.Enter, r)
		}
	case j.source.Name == parked.Processor+delivery.RepliesSuffix:
		return s, errors.New("it is a reply that does not name its sequence; move it to a store whose processor runs that")
	case inbound >= 0:
		s.mediate = j.processors[inbound].Replay
	case j.Stores.Has(parked.Store):
		s.store = parked.Store
	default:
		return s, fmt.Errorf("it failed in %q, which this server does not run; move it instead", cmp.Or(parked.Store, parked.Processor))
	}
	return s, nil
}

// correct checks and applies the order's correction, and returns once the original is durable.
func (j *job) correct(s step) (step, error) {
	if err := j.checkCorrection(s.record); err != nil {
		return s, err
	}
	r, err := j.keepOriginal(store.WithDamage(j.home(), s.lease), j.Correction.apply(s.record))
	if err != nil {
		return s, err
	}
	s.record = r
	// The old record leaves only once the new one is durable, so a full store must hold both for a
	// moment. A broker's limits are not esb's to lift.
	isOnNode := j.source.KeepsData() || !j.source.IsDurable()
	s.replaces = s.store == j.source.Name && isOnNode && !j.source.Unconfigured
	return s, nil
}

// inboundOf returns the name of the inbound endpoint in which a message may have failed, or "".
func inboundOf(f *sdk.Failure) string {
	if f == nil || f.Store != "" && f.Store != f.Processor+store.InboundSuffix {
		return ""
	}
	return f.Processor
}
