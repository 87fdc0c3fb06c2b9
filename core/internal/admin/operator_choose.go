package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/esb/esb/sdk"
)

const (
	// maxNewer is how many new messages may come from a store's lanes, or overtake by their priority,
	// before all are taken to be past the old ones.
	maxNewer = 10_000

	maxGathered      = 1024
	maxGatheredBytes = 1 << 20
)

// walk goes through a store's leases in their order, and picks those of a [choice].
type walk struct {
	*job
	// What is yet to be found.
	listed    *checklist
	unseenIDs []string
	unlisted  int64
	// anchored is set once the choice's anchor has been found, or if it has none.
	anchored bool

	// still is how many places at the front of the queue hold messages that were there at the census.
	still int64
	// depthNow is the store's depth since its processors were held.
	depthNow sdk.Depth
	// seen counts the leases from the queue, and newer those of them with a time after the census.
	seen  int64
	newer int64
	// metNewest is set once a lease was newer than this job.
	metNewest bool
}

// takeChosen takes the messages of the job's choice.
func (j *job) takeChosen(ctx context.Context, parts []*part) error {
	c := j.choice
	w := &walk{job: j, listed: newChecklist(c.listed), unseenIDs: slices.Clone(c.unseenIDs), unlisted: c.unlisted, anchored: c.anchor == 0}
	var err error
	w.still, w.depthNow, err = j.stillQueued(ctx, c.census)
	if err != nil {
		return err
	}
	j.Total = c.total
	j.Partial = c.partial
	j.tell(j.Progress)
	if !j.source.AcksAnyOrder && len(c.listed) > 0 {
		// Its lanes give no sign that the old messages have ended, so it is first asked which are still there.
		s := &survey{most: len(c.listed), pick: func(r *sdk.Record) bool { return w.listed.tick(fingerprintOf(r)) }}
		if err := j.look(ctx, s); err != nil || s.hidden != nil {
			return errors.Join(err, s.hidden)
		}
		w.listed = newChecklist(slices.Sorted(slices.Values(s.picked)))
		if s.behind != "" && j.whyNotRound(s) == nil {
			j.part = parts[len(parts)-1]
			return j.goRound(ctx, w.listed, newChecklist(slices.Sorted(slices.Values(s.all))))
		}
	}
	var tooDeep error
	for _, j.part = range parts {
		err := w.takePart(ctx)
		if errors.Is(err, errTooDeep) && j.part.deferred {
			// Many deferred messages must not put the head of the queue out of reach.
			tooDeep = err
		} else if err != nil {
			return err
		}
	}
	if !w.anchored && w.unlisted > 0 {
		return fmt.Errorf("%w: so many messages have left %q since they were counted that the others cannot be told from later ones; pause its processors, and count again",
			ErrConflict, j.Store)
	}
	// Only a store that is not shared tells for certain that no old message is left.
	if j.SetID != "" && w.unlisted > 0 && (j.isShared() || w.newer > 0 && w.place() < w.still) {
		j.Partial = fmt.Sprintf("%d of those that were counted have left, or could not be told from later ones", j.Total-j.Done-j.Skipped)
	}
	return tooDeep
}

func (w *walk) takePart(ctx context.Context) error {
	for limit := w.limit(); limit > 0; limit = w.limit() {
		leases, err := w.next(ctx, limit)
		if err != nil {
			return err
		}
		if leases == nil {
			break
		}
		if err := w.takeFrom(ctx, leases); err != nil {
			return err
		}
	}
	return w.handleFound(ctx)
}

func (w *walk) handleFound(ctx context.Context) error {
	found := w.part.found
	w.part.found = nil
	return w.handle(ctx, found)
}

// mayGather reports whether the leases that have been found should wait for more. With each acknowledgement,
// a store in the data directory writes down all the gaps between its messages, and a filter leaves many.
func (w *walk) mayGather() bool {
	if !w.source.KeepsData() || w.part.passed == 0 || len(w.part.found) > maxGathered-batchSize {
		return false
	}
	size := 0
	for _, lease := range w.part.found {
		size += lease.Record.Size()
	}
	return size < maxGatheredBytes
}

// limit is how many leases to ask for next, or 0 if no more can be of the choice. A broker counts each as a delivery.
func (w *walk) limit() int {
	if w.part.deferred {
		if w.listed.left == 0 && len(w.unseenIDs) == 0 && w.unlisted == 0 {
			return 0
		}
		return batchSize
	}
	if w.newer >= maxNewer {
		return 0
	}
	if (w.listed.left > 0 || len(w.unseenIDs) > 0) && !w.isPastTheListed() {
		return batchSize
	}
	if !w.anchored || w.isBehindANewer() {
		return 0
	}
	return int(max(min(batchSize, w.unlisted, w.still-w.place()), 0))
}

// place is how many of the queue's old messages have been seen.
func (w *walk) place() int64 { return w.seen - w.newer }

// isPastTheListed reports whether those that have not been found must have left the store.
func (w *walk) isPastTheListed() bool {
	switch {
	case len(w.unseenIDs) == 0 && w.source.AcksAnyOrder && w.seen >= w.choice.span+maxNewer:
		return true
	case w.depthNow.AtLeast:
		return w.metNewest
	}
	return w.source.AcksAnyOrder && w.seen >= w.part.size(w.depthNow)
}

// takeFrom handles the leases that are of the choice, and passes the others.
func (w *walk) takeFrom(ctx context.Context, leases []sdk.Lease) error {
	var tooDeep error
	for _, lease := range leases {
		wanted := w.picks(lease.Record)
		if wanted && !w.part.blocked[lease.Lane] {
			w.part.found = append(w.part.found, lease)
			continue
		}
		// Those in front must leave before this one blocks their lane.
		if !w.source.AcksAnyOrder && !w.part.blocked[lease.Lane] {
			if err := w.handleFound(ctx); err != nil {
				return err
			}
		}
		if wanted {
			tooDeep = w.skip(lease, errors.New(w.behindAnother(lease.Record.ID)))
		} else {
			tooDeep = w.pass(lease)
		}
		if tooDeep != nil {
			break
		}
	}
	if tooDeep != nil || !w.mayGather() {
		if err := w.handleFound(ctx); err != nil {
			return err
		}
	}
	w.tell(w.Progress)
	if w.limit() == 0 {
		return nil
	}
	return tooDeep
}

// picks reports whether the next record is of the choice.
func (w *walk) picks(r *sdk.Record) bool {
	inOldPlace := w.part.deferred || w.place() < w.still
	if !w.part.deferred {
		w.seen++
	}
	// Two messages with no time and no ID may be alike in all but their place.
	if w.listed.left > 0 && (inOldPlace || !r.StoredAt.IsZero() || isParked(r)) {
		f := fingerprintOf(r)
		if w.listed.tick(f) {
			if w.choice.needsOldPlace && !inOldPlace {
				w.Partial = "some that match were left, since they may have been moved here after the request began"
				return false
			}
			w.anchored = w.anchored || f == w.choice.anchor
			return true
		}
	}
	// This comes first, since a time that has just stopped being in the future is a newer one.
	if w.hasOnlyItsTime() && isFromTheFuture(r) {
		w.Partial = "esb stopped at a message with a time in the future, which it cannot tell from a later arrival; check the clocks"
		w.newer++
		return false
	}
	if isNewer(r, w.choice.census.at) {
		if !w.part.deferred {
			w.newer++
			w.metNewest = w.metNewest || isNewer(r, w.began)
		}
		return false
	}
	if takeName(&w.unseenIDs, r) {
		return true
	}
	// Deferred messages are not in the order of their arrival, so only their time tells.
	if w.unlisted == 0 || !w.anchored || !inOldPlace || w.isBehindANewer() {
		return false
	}
	if w.choice.match != nil && !w.choice.match(r) {
		return false
	}
	w.unlisted--
	return true
}

// hasOnlyItsTime reports whether the latest lease is behind all that a store with no depth has told of.
func (w *walk) hasOnlyItsTime() bool {
	atLeast := w.choice.census.atLeast
	return w.still == unlimited && !w.part.deferred && !w.isBehindANewer() && atLeast > 0 && w.seen > atLeast
}

// isBehindANewer reports whether all further leases are new, as in a single queue they are behind a newer one.
func (w *walk) isBehindANewer() bool { return !w.part.deferred && w.newer > 0 && w.source.AcksAnyOrder }
