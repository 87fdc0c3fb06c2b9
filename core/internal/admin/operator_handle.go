package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/esb/esb/core/internal/flow"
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
	if j.makeTarget != nil && len(leases) > 0 {
		if err := j.makeTarget(ctx); err != nil {
			return err
		}
		j.makeTarget = nil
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
			err = flow.Guard(j.Logger, func() error { return s.mediate(ctx) })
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
