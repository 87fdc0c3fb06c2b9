package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/action"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

const maxReasons = 10

// step is what becomes of one message: it is written to a store, mediated, or neither.
type step struct {
	lease   sdk.Lease
	record  *sdk.Record
	store   string
	mediate func(context.Context) error
}

// handle does the work on some messages, in order.
func (j *job) handle(ctx context.Context, leases []sdk.Lease) error {
	if j.beside != "" && len(leases) > 0 {
		if err := j.Stores.Need(ctx, j.To, j.beside); err != nil {
			return err
		}
		j.beside = ""
	}
	var run []step
	for _, lease := range leases {
		s, err := j.plan(lease)
		if len(run) > 0 && (err != nil || s.store != run[0].store || s.mediate != nil) {
			if err := j.finish(ctx, run); err != nil {
				return err
			}
			run = nil
		}
		if err == nil && s.mediate != nil {
			err = s.mediate(ctx)
		}
		switch {
		case err == nil:
			run = append(run, s)
		case ctx.Err() != nil:
			return ctx.Err()
		default:
			if err := j.skip(lease, err); err != nil {
				return err
			}
		}
	}
	return cmp.Or(j.finish(ctx, run), ctx.Err())
}

func (j *job) skip(lease sdk.Lease, why error) error {
	if j.Skipped++; len(j.Reasons) < maxReasons {
		j.Reasons = append(j.Reasons, fmt.Sprintf("%.100s: %.500s", lease.Record.ID, why))
	}
	j.tell(j.Progress)
	return j.pass(lease)
}

// finish writes messages that go to one place, and acknowledges those that got there. It is not
// cut short, so that an interruption repeats nothing.
func (j *job) finish(ctx context.Context, run []step) error {
	if len(run) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*store.WriteTimeout)
	defer cancel()
	results := make([]error, len(run))
	if run[0].store != "" {
		records := make([]*sdk.Record, len(run))
		for i, s := range run {
			records[i] = s.record
		}
		results = j.Stores.MoveAll(ctx, run[0].store, records)
	}
	var receipts []sdk.Receipt
	for i, err := range results {
		if err == nil {
			receipts = append(receipts, run[i].lease.Receipt)
		}
	}
	if len(receipts) > 0 {
		if err := j.consumer.Ack(ctx, receipts); err != nil {
			return fmt.Errorf("%d messages may still be in %q as well: %w", len(receipts), j.Store, err)
		}
	}
	for _, p := range j.processors {
		blocker := p.Loop.Status().Blocker
		if i := slices.IndexFunc(run, func(s step) bool { return s.record.ID == blocker }); p.Store == j.Store && i >= 0 && results[i] == nil {
			p.Loop.Unblock()
		}
	}
	j.Done += int64(len(receipts))
	j.Total = max(j.Total, j.Done+j.Skipped)
	j.tell(j.Progress)
	return cmp.Or(results...)
}

// plan returns an error for a message that must stay.
func (j *job) plan(lease sdk.Lease) (step, error) {
	r := *lease.Record
	s := step{lease: lease, record: &r}
	if lease.Unreadable != nil {
		r.Failure = &sdk.Failure{Store: j.Store, At: time.Now().UTC(), Error: delivery.Unreadable + lease.Unreadable.Error()}
	}
	switch {
	case j.blocked[lease.Lane] && (j.IDs == nil || j.Skipped > 0):
		return s, errors.New(j.behindAnother(r.ID))
	case j.Verb == Replay:
		return j.planReplay(s)
	case j.Verb == Move:
		if s.store = j.To; r.Failure == nil {
			r.Failure = j.story(r.ID)
		} else if r.Failure.Store == j.To && action.ReplySequence(&r) == "" {
			r.Failure, r.StoredAt = nil, time.Now().UTC()
		}
	}
	return s, nil
}

// story lets a message that an operator moves be replayed, and keeps why it blocked a processor.
func (j *job) story(id string) *sdk.Failure {
	for _, p := range j.processors {
		if status := p.Loop.Status(); p.Store == j.Store && status.Blocker == id && status.Failure != nil {
			return status.Failure
		}
	}
	return &sdk.Failure{Store: j.Store, At: time.Now().UTC(), Error: "moved by an operator"}
}

func (j *job) planReplay(s step) (step, error) {
	r, failure := s.record, s.record.Failure
	if j.Body != nil {
		r.Body = j.Body
		r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), func(h sdk.Header) bool { return strings.EqualFold(h.Name, "Content-Encoding") })
	}
	r.Failure, r.StoredAt = nil, time.Now().UTC()
	inbound := slices.IndexFunc(j.processors, func(p Processor) bool { return failure != nil && p.Inbound.Name != "" && p.Store == failure.Store })
	mediate := func(in action.Inbound) func(context.Context) error {
		return func(ctx context.Context) error { return action.Replay(ctx, j.Enter, in, r) }
	}
	switch {
	case failure == nil && j.Body != nil:
		s.store = j.Store
	case failure == nil:
		return s, errors.New("it is not parked, so it has nowhere to return to; move it instead")
	case strings.HasPrefix(failure.Error, delivery.Unreadable) && j.Body == nil:
		return s, errors.New("it could not be read; replay it with a corrected body")
	case action.ReplySequence(r) != "":
		s.mediate = mediate(action.Inbound{})
	case j.Store == failure.Processor+action.RepliesSuffix:
		return s, errors.New("it is a reply that does not name its sequence; move it to a store whose processor runs that")
	case inbound >= 0:
		s.mediate = mediate(j.processors[inbound].Inbound)
	case j.Stores.Has(failure.Store):
		s.store = failure.Store
	default:
		return s, fmt.Errorf("it failed in %q, which this server does not run", failure.Store)
	}
	return s, nil
}
