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

// origin is what is held from one consumer.
type origin struct {
	receiving bool
	// arrivalsBefore is the scheduler's arrivals when the latest Receive began.
	arrivalsBefore int64
	// ready is in the order of arrival, and nothing keeps any of them from a worker.
	ready               queue
	deferrals, releases queue
	acks                []sdk.Receipt
	lines               map[string]*line
	// These count all its messages, wherever they are, and those of them that are in lines.
	held, heldBytes, inLines int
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
		s.register(m, from)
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
func (s *Scheduler) InStore() int64 { return int64(s.origins[Queued].held) + s.finished - s.confirmed }

func (s *Scheduler) fetch() {
	if !s.taking() {
		return
	}
	s.noteStuckKeys()
	if s.lacksMemory() {
		s.wakeBy(s.now.Add(memoryPoll))
		return
	}
	s.receive(Queued, s.roomForQueued())
	if s.config.CanDefer {
		s.receive(Due, s.roomForDue())
	}
}

// lacksMemory reports whether the processor must make do with the messages that it has.
func (s *Scheduler) lacksMemory() bool {
	return s.HeldBytes() >= sdk.MaxBatchBytes && s.config.MemoryIsFull != nil && s.config.MemoryIsFull()
}

func (s *Scheduler) receive(from Origin, limit int) {
	o := &s.origins[from]
	if o.receiving || limit <= 0 || s.isReleasing(from) {
		return
	}
	o.receiving = true
	o.arrivalsBefore = s.arrivals
	s.emit(&Receive{From: from, Limit: limit, UntilEmpty: from == Queued && s.ticksEndWhenEmpty()})
}

func (s *Scheduler) roomForQueued() int {
	o := &s.origins[Queued]
	waiting := o.ready.len() + s.unchecked.len()
	bytes := o.ready.bytes + s.unchecked.bytes
	// There is no use in looking past the lines while every worker is busy and no key fails.
	if len(s.idle) == 0 && len(s.failing) == 0 && o.followers() > 0 {
		waiting += o.followers()
		bytes = max(bytes, o.heldBytes-sdk.MaxBatchBytes)
	}
	room := s.roomAhead(o, waiting, bytes)
	if s.config.Keyed {
		return min(room, s.roomToLookAhead())
	}
	return room
}

func (s *Scheduler) roomForDue() int {
	o := &s.origins[Due]
	return s.roomAhead(o, o.ready.len(), o.ready.bytes)
}

func (s *Scheduler) mostAhead() int { return ReadAhead + len(s.workers)*s.batch }

// roomAhead is how many messages to ask for, beside some that wait for a worker already.
func (s *Scheduler) roomAhead(o *origin, waiting, bytes int) int {
	switch {
	case bytes >= sdk.MaxBatchBytes || s.isBehind(o):
		return 0
	case s.paced():
		// Another node can then have the rest.
		return s.wanting()*s.batch - waiting
	case waiting > s.mostAhead()/2:
		return 0
	}
	return s.mostAhead() - waiting
}

// isBehind reports whether too many messages that need no worker just now are held.
func (s *Scheduler) isBehind(o *origin) bool {
	// Those that a full store cannot take must not keep the others from being delivered, which makes room.
	writesLag := !s.storeIsFull(s.now) && (o.deferrals.len() > s.mostAhead()/2 || o.deferrals.bytes >= sdk.MaxBatchBytes)
	return writesLag || o.held >= s.config.LookAhead+2*s.mostAhead() || o.heldBytes >= lookAheadBytes && len(s.failing) > 0
}

// wanting counts the workers of a paced processor that would take a message now.
func (s *Scheduler) wanting() int {
	if s.breakerHoldsAll() {
		return 0
	}
	return min(len(s.idle), len(s.ticks.ready))
}

func (s *Scheduler) roomToLookAhead() int {
	o := &s.origins[Queued]
	if o.heldBytes >= lookAheadBytes {
		return 0
	}
	return s.config.LookAhead - o.held
}
