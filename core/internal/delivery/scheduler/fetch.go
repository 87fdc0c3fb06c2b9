package scheduler

import (
	"time"

	"github.com/esb/esb/sdk"
)

// This file keeps the workers supplied with messages.

const (
	// ReadAhead is the most messages of one origin that wait for a worker, beyond what the workers take
	// at once. They are topped up only while they hold less than [sdk.MaxBatchBytes].
	ReadAhead = 256
	// lookAheadBytes bounds the messages that wait behind keys that fail, whatever look.ahead says.
	lookAheadBytes = 256 << 20
	// Nothing tells the scheduler when another processor gives memory back.
	memoryPoll = time.Second
)

// Origin is the consumer that a message came from. Each has its own, so that neither a long queue nor
// many due retries can crowd the other out.
type Origin int

// The origins, as [sdk.TakesQueued] and [sdk.TakesDue].
const (
	Queued Origin = iota
	Due
	OriginCount
)

// origin is what is held from one consumer, outside the workers.
type origin struct {
	receiving bool
	// arrivalsBefore is the scheduler's arrivals when the latest Receive began.
	arrivalsBefore int64
	// ready is in the order of arrival, and nothing keeps any of them from a worker.
	ready     queue
	deferrals queue
	acks      []sdk.Receipt
}

func (s *Scheduler) isReceiving() bool {
	return s.origins[Queued].receiving || s.origins[Due].receiving
}

// Received answers a [Receive], with no messages if it was cut short. The scheduler keeps them.
func (s *Scheduler) Received(now time.Time, from Origin, messages []*Message) {
	s.now = now
	s.origins[from].receiving = false
	if !s.running {
		return // Closing the consumer gives them back.
	}
	for _, m := range messages {
		s.hold(m, from)
		s.admit(m)
	}
}

// FoundEmpty answers a [Receive] in place of Received.
func (s *Scheduler) FoundEmpty(now time.Time) {
	s.now = now
	queued := &s.origins[Queued]
	queued.receiving = false
	// Deferred messages that keep coming are part of the drain.
	nothingCame := s.arrivals == queued.arrivalsBefore
	if s.running && nothingCame && queued.ready.len()+s.origins[Due].ready.len()+s.unchecked.len() == 0 {
		s.endDrains()
	}
}

// InStore is how many of the queue's messages the store still counts, though they have been received.
func (s *Scheduler) InStore() int64 { return int64(s.held) + s.finished - s.confirmed }

func (s *Scheduler) fetch() {
	if !s.taking() || s.isReleasing() {
		return
	}
	if s.heldBytes >= sdk.MaxBatchBytes && s.config.MemoryIsFull != nil && s.config.MemoryIsFull() {
		s.wakeBy(s.now.Add(memoryPoll))
		return
	}
	s.receive(Queued, s.roomForQueued())
	if s.config.CanDefer {
		s.receive(Due, s.roomForDue())
	}
	s.noteStuckKeys()
}

func (s *Scheduler) receive(from Origin, limit int) {
	o := &s.origins[from]
	if o.receiving || limit <= 0 {
		return
	}
	o.receiving = true
	o.arrivalsBefore = s.arrivals
	s.emit(&Receive{From: from, Limit: limit, UntilEmpty: from == Queued && s.ticksEndWhenEmpty()})
}

func (s *Scheduler) roomForQueued() int {
	o := &s.origins[Queued]
	waiting := o.ready.len() + o.deferrals.len() + s.unchecked.len()
	bytes := o.ready.bytes + o.deferrals.bytes + s.unchecked.bytes
	if !s.config.Keyed {
		return s.roomAhead(waiting+s.retries.len(), bytes+s.retries.bytes)
	}
	// There is no use in looking past the lines while every worker is busy and no key fails.
	if len(s.idle) == 0 && len(s.failing) == 0 {
		waiting += s.followers()
		bytes = max(bytes, s.heldBytes-sdk.MaxBatchBytes)
	}
	return min(s.roomAhead(waiting, bytes), s.roomToLookAhead())
}

func (s *Scheduler) roomForDue() int {
	o := &s.origins[Due]
	// Keys that fail in memory would otherwise draw in all that is deferred.
	if len(s.failing) >= s.config.LookAhead+s.mostAhead() || s.config.Keyed && s.heldBytes >= 2*lookAheadBytes {
		return 0
	}
	return s.roomAhead(o.ready.len()+o.deferrals.len(), o.ready.bytes+o.deferrals.bytes)
}

func (s *Scheduler) mostAhead() int { return ReadAhead + len(s.workers)*s.batch }

// roomAhead is how many messages to ask for, beside some that wait already.
func (s *Scheduler) roomAhead(waiting, bytes int) int {
	switch {
	case bytes >= sdk.MaxBatchBytes:
		return 0
	case s.paced():
		// Another node can then have the rest.
		return s.wanting()*s.batch - waiting
	case waiting > s.mostAhead()/2:
		return 0
	}
	return s.mostAhead() - waiting
}

// wanting counts the workers of a paced processor that would take a message now.
func (s *Scheduler) wanting() int {
	if s.breakerHoldsAll() {
		return 0
	}
	return min(len(s.idle), len(s.ticks.ready))
}

func (s *Scheduler) roomToLookAhead() int {
	if s.heldBytes >= lookAheadBytes {
		return 0
	}
	return s.config.LookAhead - s.held
}
