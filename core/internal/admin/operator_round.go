package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// This file takes parked messages from the middle of a store that remembers only how far it is read,
// such as Kafka. All of its messages go round: each is either taken or written to the store's end, so
// those that stay keep their order.

// whyNotRound returns nil if the messages that a survey has found may go round.
func (j *job) whyNotRound(s *survey) error {
	var why string
	reader := slices.IndexFunc(j.processors, j.isReadBy)
	switch {
	case reader >= 0:
		why = fmt.Sprintf("processor %q delivers them in their order", j.processors[reader].Name)
	case j.source.Unconfigured:
		why = "the store is no longer configured"
	case s.waiting != "":
		why = fmt.Sprintf("%.100q is not parked, so another node may be delivering them", s.waiting)
	case s.hidden != nil:
		why = s.hidden.Error()
	case !s.complete:
		why = fmt.Sprintf("there are more than %d", maxListed)
	default:
		return nil
	}
	return fmt.Errorf("%w: %s; esb does not write those to the store's end, because %s", ErrConflict, j.behindAnother(s.behind), why)
}

// goRound takes the wanted messages among those that are present. Once it has begun, only a stop of esb
// or a failure of the store ends it early, since half a round leaves the older messages behind the newer.
// After any other interruption it takes no more, and finishes the round.
func (j *job) goRound(ctx context.Context, wanted, present *checklist) error {
	whole, cancel := j.untilStop(context.WithoutCancel(ctx))
	defer cancel()
	var interrupted error
	var written int
	for present.left > 0 {
		interrupted = cmp.Or(interrupted, ctx.Err())
		if interrupted != nil && written == 0 {
			break
		}
		leases, err := j.next(whole, batchSize)
		if err != nil {
			return j.halfRound(whole, written, err)
		}
		if leases == nil {
			break
		}
		old, later := j.splitRound(leases, present)
		stay := old
		if interrupted == nil {
			stay, interrupted = j.takeWanted(ctx, old, wanted)
		}
		n, err := j.writeToEnd(whole, stay)
		written += n
		for _, lease := range later {
			err = cmp.Or(err, j.pass(lease))
		}
		if err != nil {
			return j.halfRound(whole, written, err)
		}
		j.tell(j.Progress)
	}
	return interrupted
}

// splitRound sets apart the leases that came after the round began, which its own copies did too.
func (j *job) splitRound(leases []sdk.Lease, present *checklist) (old, later []sdk.Lease) {
	ended := map[string]bool{}
	for _, lease := range leases {
		if j.part.blocked[lease.Lane] || ended[lease.Lane] || !present.tick(fingerprintOf(lease.Record)) {
			ended[lease.Lane] = true
			later = append(later, lease)
		} else {
			old = append(old, lease)
		}
	}
	return old, later
}

// takeWanted returns the leases that are still in the store afterwards, also with an error.
func (j *job) takeWanted(ctx context.Context, leases []sdk.Lease, wanted *checklist) ([]sdk.Lease, error) {
	var picked []sdk.Lease
	for _, lease := range leases {
		if wanted.tick(fingerprintOf(lease.Record)) {
			picked = append(picked, lease)
		}
	}
	acked := map[sdk.Receipt]bool{}
	j.part.ackedInRound = acked
	err := j.handle(ctx, picked)
	j.part.ackedInRound = nil
	return slices.DeleteFunc(leases, func(l sdk.Lease) bool { return acked[l.Receipt] }), err
}

// writeToEnd acknowledges each lease only once its copy is durable, and returns how many those are.
func (j *job) writeToEnd(ctx context.Context, leases []sdk.Lease) (int, error) {
	if len(leases) == 0 {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*store.WriteTimeout)
	defer cancel()
	records := make([]*sdk.Record, len(leases))
	for i, lease := range leases {
		records[i] = store.WithDamage(j.home(), lease)
	}
	results := j.Stores.MoveAll(ctx, j.Store, records)
	var receipts []sdk.Receipt
	for i, err := range results {
		if err == nil {
			receipts = append(receipts, leases[i].Receipt)
		}
	}
	if len(receipts) > 0 {
		results = append(results, j.part.Ack(ctx, receipts))
	}
	err := cmp.Or(results...)
	if err != nil {
		err = fmt.Errorf("write the messages that stay to the end of %q: %w; the last few that were taken may still be in it", j.Store, err)
	}
	return len(receipts), err
}

func (j *job) halfRound(ctx context.Context, written int, err error) error {
	err = inPlainWords(ctx, err)
	if written == 0 {
		return err
	}
	return fmt.Errorf("%w; %d of the messages that stay in %q are now at its end, behind later ones", err, written, j.Store)
}
