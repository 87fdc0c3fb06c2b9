package admin

import (
	"context"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/sdk"
)

// This file tells the messages that were counted from those that came later.
//
// A message that a browser has shown is known by its fingerprint. The others are known by their
// place: a queue hands over old messages before new ones, so it is enough to know how many of the
// old ones are left. A message's time is a second check, which can only spare it.

// unlimited stands for a number of messages that is not known.
const unlimited = math.MaxInt64

// choice is the messages that an order takes. It does not change once it is made.
type choice struct {
	// listed has the sorted fingerprints of those that a browser has shown. They were among the store's first span messages.
	listed []fingerprint
	span   int64
	// needsOldPlace is set if some of the listed may have come after the census, so that their place has to tell.
	needsOldPlace bool
	// ids is what the order named, and unseenIDs those of them that no browser could show.
	ids       []string
	unseenIDs []string
	// unlisted is how many are taken by their place, provided that they meet match, if that is set.
	unlisted int64
	match    func(*sdk.Record) bool
	// anchor, unless it is 0, is the listed message that the unlisted ones follow. While it is in a shared
	// store, no other node has reached them, so no later message can have moved up into their places.
	anchor fingerprint
	census census

	total   int64
	partial string
}

// size is about the memory that a choice takes, in fingerprints.
func (c *choice) size() int {
	if c == nil {
		return 0
	}
	size := len(c.listed)
	for _, id := range c.ids {
		size += 4 + len(id)/8
	}
	return size
}

// fingerprint identifies one stay of a message in a store. A message that is replayed and parked
// again has the same ID and other times, and so another fingerprint.
type fingerprint uint64

var fingerprintSeed = maphash.MakeSeed()

// fingerprintOf gives the same for a browser's record as for a consumer's.
func fingerprintOf(r *sdk.Record) fingerprint {
	var stay struct {
		id                       string
		storedAt, failedAt, body uint64
	}
	stay.id = r.ID
	if strings.HasPrefix(r.ID, sdk.Unnamed) {
		// The rest differs for each lease.
		stay.id, _, _ = strings.Cut(r.ID, "#")
	}
	stay.storedAt = uint64(r.StoredAt.UnixNano())
	if isParked(r) {
		stay.failedAt = uint64(r.Failure.At.UnixNano())
	}
	stay.body = maphash.Bytes(fingerprintSeed, r.Body)
	return fingerprint(maphash.Comparable(fingerprintSeed, stay))
}

// isParked is false for the Failure with no time that a browser gives to an unreadable record.
func isParked(r *sdk.Record) bool { return r.Failure != nil && !r.Failure.At.IsZero() }

// checklist ticks off fingerprints. One that is listed twice can be ticked twice.
type checklist struct {
	sorted []fingerprint
	// ticks counts at the first index of each fingerprint.
	ticks []int32
	left  int
}

func newChecklist(sorted []fingerprint) *checklist {
	return &checklist{sorted: sorted, ticks: make([]int32, len(sorted)), left: len(sorted)}
}

// tick reports whether a fingerprint was still on the list.
func (c *checklist) tick(f fingerprint) bool {
	first, found := slices.BinarySearch(c.sorted, f)
	if !found {
		return false
	}
	next := first + int(c.ticks[first])
	if next == len(c.sorted) || c.sorted[next] != f {
		return false
	}
	c.ticks[first]++
	c.left--
	return true
}

// census is a store's state at the moment when its messages were counted.
type census struct {
	at time.Time
	// queued is how many were in its queue, or unlimited.
	queued int64
	// atLeast is the part of an unlimited queue that the store did tell of.
	atLeast int64
	// movedIn is this node's running count of the arrivals that may have an older time.
	movedIn int64
	// arrived and left are this node's running counts of what it has written to the store and taken from it.
	arrived int64
	left    int64
}

func (j *job) takeCensus(ctx context.Context) (census, sdk.Depth, error) {
	movedIn := j.Stores.MovedIn(j.Store)
	depth, err := j.depth(ctx)
	c := census{at: time.Now(), queued: depth.Messages - depth.Deferred, movedIn: movedIn, arrived: j.Stores.Accepted(j.Store), left: j.leftSoFar()}
	if depth.AtLeast {
		c.atLeast = c.queued
		c.queued = unlimited
	}
	return c, depth, err
}

// leftSoFar counts the messages that this node's processors and operators have taken from the store.
func (j *job) leftSoFar() int64 {
	left := j.takenFrom(j.Store).Load()
	for _, p := range j.processors {
		if j.isReadBy(p) {
			status := p.Loop.Status()
			left += status.Delivered + status.Parked + status.Dropped
		}
	}
	return left
}

// isShared reports whether other nodes or programs may write to the store and take from it.
func (j *job) isShared() bool { return j.source.IsDurable() && !j.source.KeepsData() }

// stillQueued returns how many of a census's messages can still be at the front of the queue, and the
// store's depth. It is exact for a store that is not shared. The processors must be held.
func (j *job) stillQueued(ctx context.Context, then census) (int64, sdk.Depth, error) {
	arrived := j.Stores.Accepted(j.Store) - then.arrived
	depth, err := j.depth(ctx)
	still := then.queued
	// A store that defers may have lost messages from outside its queue.
	if still != unlimited && j.source.Deferrer == nil {
		// A processor that a reload has replaced counts from 0 again.
		still -= max(j.leftSoFar()-then.left, 0)
	}
	// A broker leaves out of its depth what has been sent ahead to other nodes, and may be slow to count a write.
	if !depth.AtLeast && !j.isShared() {
		still = min(still, depth.Messages-depth.Deferred-arrived)
	}
	return max(still, 0), depth, err
}

// isNewer reports whether a record says that it came after a moment. It passes over a time in the
// future, which comes from another machine's clock.
func isNewer(r *sdk.Record, moment time.Time) bool {
	since := func(t time.Time) bool { return t.After(moment) && !t.After(time.Now()) }
	return since(r.StoredAt) || r.Failure != nil && since(r.Failure.At)
}

// isFromTheFuture reports whether a record has a time from a clock that is ahead of this one.
func isFromTheFuture(r *sdk.Record) bool {
	now := time.Now()
	return r.StoredAt.After(now) || r.Failure != nil && r.Failure.At.After(now)
}
