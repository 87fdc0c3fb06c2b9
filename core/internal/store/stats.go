package store

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// stats is what is counted for a store's name. It outlives a reload.
type stats struct {
	accepted atomic.Int64
	repeats  atomic.Int64
	// full and away count the writes that were refused.
	full, away atomic.Int64
	// refused is the latest of them, or nil.
	refused atomic.Pointer[RefusedWrite]
	// stored counts the messages that flows have written, and so none that was parked, moved or replayed.
	stored atomic.Int64
	// movedIn counts the others, from before they are written.
	movedIn atomic.Int64
	// parkedIn is set once a message has been parked there after failing.
	parkedIn atomic.Bool
}

func (s *Set) statsOf(name string) *stats {
	found, known := s.stats.Load(name)
	if !known {
		found, _ = s.stats.LoadOrStore(name, new(stats))
	}
	return found.(*stats)
}

func (c *stats) countAccepted(r *sdk.Record) {
	c.accepted.Add(1)
	if IsParked(r) {
		c.parkedIn.Store(true)
	}
}

// IsParked reports whether a record is where it is because it failed, and not by an operator's choice.
func IsParked(r *sdk.Record) bool {
	return r.Failure != nil && message.FailureCode(r) != sdk.MovedByOperator
}

func (c *stats) countRefused(err error) {
	switch {
	case errors.Is(err, sdk.ErrFull):
		c.full.Add(1)
	case isRefusal(err):
		c.away.Add(1)
	default:
		return
	}
	c.refused.Store(&RefusedWrite{At: time.Now()})
}

// RefusedWrite is a write that a store has refused.
type RefusedWrite struct {
	At time.Time
	// deepest is the most that the store has been seen to hold since.
	deepest atomic.Int64
}

// HasShrunk takes a store's depth, and reports whether messages have left it since the refusal.
func (w *RefusedWrite) HasShrunk(depth int64) bool {
	deepest := w.deepest.Load()
	if depth > deepest {
		w.deepest.CompareAndSwap(deepest, depth)
	}
	return depth < deepest || depth == 0
}

// LastRefused returns nil if a store has refused no write since the server started.
func (s *Set) LastRefused(name string) *RefusedWrite { return s.statsOf(name).refused.Load() }

// countStored is for a flow's write. One that parks a message gives the store nothing new.
func (c *stats) countStored(r *sdk.Record) {
	if !IsParked(r) {
		c.stored.Add(1)
	}
}

// Stored counts the messages that flows have written to a store, or to its failover store in its place.
func (s *Set) Stored(name string) int64 { return s.statsOf(name).stored.Load() }

// Refused counts the writes that a store has refused for being full, and for any other fault of its own.
func (s *Set) Refused(name string) (full, away int64) {
	c := s.statsOf(name)
	return c.full.Load(), c.away.Load()
}

// ParkedIn reports whether a message has been parked in a store since the server started.
func (s *Set) ParkedIn(name string) bool { return s.statsOf(name).parkedIn.Load() }

// Accepted counts the messages that a store has taken since the server started.
func (s *Set) Accepted(name string) int64 { return s.statsOf(name).accepted.Load() }

// Repeats counts the messages that a store did not take because they repeated an earlier request.
func (s *Set) Repeats(name string) int64 { return s.statsOf(name).repeats.Load() }

// MovedIn counts the messages that esb has begun to park in a store, or to move there, since the server started.
func (s *Set) MovedIn(name string) int64 { return s.statsOf(name).movedIn.Load() }
