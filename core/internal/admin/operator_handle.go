package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

const (
	maxReasons = 10

	// A full target is given up after roomPatience without room, or idleRoomPatience if no processor drains it.
	roomPatience     = time.Minute
	idleRoomPatience = time.Second
	leastRoomPause   = 2 * time.Millisecond
)

// step is what becomes of one message: it is written to a store, mediated, made due in its place, or removed.
type step struct {
	lease   sdk.Lease
	record  *sdk.Record
	store   string
	mediate func(context.Context, *sdk.Record) (delivery.Result, error)
	makeDue bool
	// replaces says that the record is a correction, which takes the lease's room in its store.
	replaces bool
	// mayHaveArrived says that an attempt to deliver the message ended with no answer.
	mayHaveArrived bool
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
		if err == nil && j.Correction != nil {
			// A correction is of one message, so a refusal here ends the order with nothing changed.
			s, err = j.correct(s)
			if err != nil {
				return err
			}
		}
		if len(run) > 0 && (err != nil || s.store != run[0].store || s.mediate != nil) {
			if err := j.finish(ctx, run); err != nil {
				return err
			}
			run = nil
		}
		if err == nil && s.mediate != nil {
			err = j.mediate(ctx, s)
		}
		switch {
		case err == nil && s.makeDue:
			if err := j.makeDue(ctx, lease); err != nil {
				return err
			}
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

// makeDue ends a message's count and its wait. It keeps its place, and so the order of its key.
func (j *job) makeDue(ctx context.Context, lease sdk.Lease) error {
	consumer, keepsAttempts := j.part.Consumer.(sdk.DeferringConsumer)
	if !keepsAttempts {
		return fmt.Errorf("message store %q cannot change a message's attempts", j.Store)
	}
	none := sdk.LeaseAttempts{Receipt: lease.Receipt}
	var err error
	if j.part.deferred {
		err = consumer.Defer(ctx, []sdk.Deferral{{LeaseAttempts: none}})
	} else {
		err = consumer.SaveAttempts(ctx, []sdk.LeaseAttempts{none})
	}
	if err == nil {
		j.trackReplayed(lease.Record, j.Store, time.Time{})
		j.Done++
		j.tell(j.Progress)
	}
	return err
}

func (j *job) skip(lease sdk.Lease, why error) error {
	if j.Skipped++; len(j.Reasons) < maxReasons {
		j.Reasons = append(j.Reasons, fmt.Sprintf("%.100s: %.500s", lease.Record.ID, why))
	}
	j.tell(j.Progress)
	return j.pass(lease)
}

// finish writes messages that go to one place, in order, and waits for room if that is full.
func (j *job) finish(ctx context.Context, run []step) error {
	lastRoom := time.Now()
	for len(run) > 0 {
		n := len(run)
		if j.singly && run[0].store != "" {
			n = 1
		}
		refused, err := j.write(ctx, run[:n])
		if len(refused) < n {
			lastRoom = time.Now()
		}
		run = append(refused, run[n:]...)
		switch {
		case len(refused) > 0 && errors.Is(err, sdk.ErrFull):
			j.singly = true
			err = j.awaitRoom(ctx, run[0].store, time.Since(lastRoom), err)
		case err == nil && len(run) > 0:
			err = ctx.Err()
		}
		if err != nil {
			for _, s := range refused {
				j.forgetUnusedOriginal(s, err)
			}
			return err
		}
	}
	return nil
}

// awaitRoom returns nil when it is time to try a full store again. Waited is how long it has been full.
func (j *job) awaitRoom(ctx context.Context, target string, waited time.Duration, full error) error {
	limit := idleRoomPatience
	if j.mayDrain(target) {
		limit = roomPatience
	}
	if waited >= limit {
		return fmt.Errorf("%w; no room has come for %v, and the other messages stay in %q", full, limit, j.Store)
	}
	j.tell(j.Progress)
	select {
	case <-time.After(min(max(waited, leastRoomPause), lookAgain)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// mayDrain reports whether a processor is at work on a store. One on a broker may have some on other nodes.
func (j *job) mayDrain(target string) bool {
	if o := j.Stores.Get(target); o != nil && o.IsDurable() && !o.KeepsData() {
		return true
	}
	return slices.ContainsFunc(j.Processors(), func(p Processor) bool {
		return p.Store == target && !j.isReadBy(p) && p.Loop.Status().State == delivery.Active
	})
}

// write acknowledges the messages that get to their place, and returns the others with the first
// one's error. It is not cut short, so that an interruption repeats nothing.
func (j *job) write(ctx context.Context, run []step) (refused []step, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*store.WriteTimeout)
	defer cancel()
	began := time.Now()
	results := make([]error, len(run))
	switch {
	case run[0].replaces:
		// A correction is of one message.
		results[0] = j.Stores.Replace(ctx, run[0].store, run[0].record)
	case run[0].store != "":
		records := make([]*sdk.Record, len(run))
		for i, s := range run {
			records[i] = s.record
		}
		results = j.Stores.MoveAllTraced(ctx, run[0].store, records)
	}
	var written []step
	var receipts []sdk.Receipt
	for i, err := range results {
		if err != nil {
			refused = append(refused, run[i])
			continue
		}
		if run[i].store != "" {
			j.trackWritten(run[i], began)
		}
		written = append(written, run[i])
		receipts = append(receipts, run[i].lease.Receipt)
	}
	if len(receipts) > 0 {
		if err := j.part.Ack(ctx, receipts); err != nil {
			return nil, fmt.Errorf("%d messages may still be in %q as well: %w", len(receipts), j.Store, err)
		}
	}
	j.noteTaken(written)
	j.Done += int64(len(receipts))
	j.Total = max(j.Total, j.Done+j.Skipped)
	j.tell(j.Progress)
	return refused, cmp.Or(results...)
}

// noteTaken is for messages that have left the store.
func (j *job) noteTaken(taken []step) {
	for _, s := range taken {
		j.reportArrival(s)
		if j.Verb == Remove {
			j.trackRemoved(s)
			j.Stores.ForgetOriginal(s.record)
		}
	}
	for _, p := range j.processors {
		if !j.isReadBy(p) {
			continue
		}
		blocker := p.Loop.Status().Blocker
		if slices.ContainsFunc(taken, func(s step) bool { return s.record.ID == blocker }) {
			p.Loop.Unblock()
		}
	}
}
