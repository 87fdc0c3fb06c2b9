package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// plan says what becomes of a message. It returns an error for one that must stay.
func (j *job) plan(lease sdk.Lease) (step, error) {
	s := step{lease: lease, record: lease.Record}
	if lease.Unreadable != nil {
		cause := &sdk.Failure{Store: j.source.Name, At: time.Now().UTC(), Error: "unreadable record: " + lease.Unreadable.Error()}
		s.record = message.WithFailure(s.record, sdk.UnreadableRecord, cause)
	}
	switch {
	case j.blocked[lease.Lane] && (j.IDs == nil || j.Skipped > 0):
		return s, errors.New(j.behindAnother(s.record.ID))
	case j.Verb == Replay:
		return j.planReplay(s)
	case j.Verb == Move:
		return j.planMove(s)
	}
	return s, nil
}

func (j *job) planMove(s step) (step, error) {
	s.store = j.To
	switch r := s.record; {
	case r.Failure == nil && j.source.Unconfigured && !j.parksIn(j.To):
		// It has no store to be replayed to, so this counts as its replay, and it is not parked.
		s.record = unparked(r)
	case r.Failure == nil:
		s.record = j.setAside(r)
	case message.IsDamaged(r) && (r.Failure.Store == j.To || j.hasProcessor(j.To)):
		return s, fmt.Errorf("%s, so it cannot be delivered from %q; replay it with a corrected body", damageOf(r), j.To)
	case r.Failure.Store == j.To && delivery.ReplySequence(r) == "":
		s.record = unparked(r)
	}
	return s, nil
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

// setAside lets a message that an operator moves be replayed, and keeps why it blocked a processor.
func (j *job) setAside(r *sdk.Record) *sdk.Record {
	for _, p := range j.processors {
		status := p.Loop.Status()
		if p.Store == j.Store && status.Blocker == r.ID && status.Failure != nil {
			return message.WithFailure(r, sdk.FailedAttempt, status.Failure)
		}
	}
	return message.WithFailure(r, sdk.MovedByOperator, &sdk.Failure{Store: j.source.Name, At: time.Now().UTC(), Error: "moved by an operator"})
}

// unparked returns a copy of a record that starts anew: it has no failure, and its time to live restarts.
func unparked(r *sdk.Record) *sdk.Record {
	r = message.WithoutFailure(r)
	r.StoredAt = time.Now().UTC()
	return r
}

func (j *job) planReplay(s step) (step, error) {
	if message.IsDamaged(s.record) && j.Body == nil {
		return s, fmt.Errorf("%s; replay it with a corrected body", damageOf(s.record))
	}
	parked := s.record.Failure
	r := unparked(s.record)
	s.record = r
	if j.Body != nil {
		r.Body = j.Body
		r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), func(h sdk.Header) bool {
			return strings.EqualFold(h.Name, "Content-Encoding") || message.IsDigest(h.Name, h.Value)
		})
	}
	inbound := slices.IndexFunc(j.processors, func(p Processor) bool { return p.Inbound && p.Name == inboundOf(parked) })
	switch {
	case parked == nil && j.Body != nil && !j.source.Unconfigured:
		s.store = j.Store
	case parked == nil:
		return s, errors.New("it is not parked, so it has nowhere to return to; move it instead")
	case delivery.ReplySequence(r) != "":
		s.mediate = func(ctx context.Context) error { return delivery.ReplayReply(ctx, j.Enter, r) }
	case j.source.Name == parked.Processor+delivery.RepliesSuffix:
		return s, errors.New("it is a reply that does not name its sequence; move it to a store whose processor runs that")
	case inbound >= 0:
		s.mediate = func(ctx context.Context) error { return j.processors[inbound].Replay(ctx, r) }
	case j.Stores.Has(parked.Store):
		s.store = parked.Store
	default:
		return s, fmt.Errorf("it failed in %q, which this server does not run; move it instead", cmp.Or(parked.Store, parked.Processor))
	}
	return s, nil
}

// inboundOf returns the name of the inbound endpoint in which a message may have failed, or "".
func inboundOf(f *sdk.Failure) string {
	if f == nil || f.Store != "" && f.Store != f.Processor+store.InboundSuffix {
		return ""
	}
	return f.Processor
}
