// Package scheduler says what a message processor does next. It has no I/O, no goroutine and no
// clock: its caller reports events, each with the time, and carries out the actions that [Scheduler.Next]
// returns. So a simulation can drive it through any order of events.
//
// A message comes from one of two consumers (fetch.go), waits behind any with its ordering key
// (keys.go), and is taken by a worker (take.go), which has it decided on and tried (worker.go). It
// leaves by a write to its store (write.go). The scheduler keeps these invariants:
//
//  1. A lease is acknowledged only after a hand-off or a logged drop. Every other path, whatever
//     failed, leaves the message in the store.
//  2. A worker holds one message or one batch, and does nothing more until its acknowledgements are
//     within the window of the last confirmed one. So a crash repeats at most that much.
//  3. Workers take messages in the store's order, and untried ones go back all together. So with one
//     worker and no deferral, first deliveries keep that order. A message with an ordering key is
//     tried only once those before it with that key have ended, or in one request with them.
//  4. An attempt that was cut short is no failure. A failure that counts is saved with its message.
//  5. No message is given up for the failure of a request that it shared with others.
package scheduler

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/esb/esb/internal/cron"
	"github.com/esb/esb/sdk"
)

// Config is a processor's settings.
type Config struct {
	Plan sdk.Plan
	// Cron is Plan.Cron, or nil.
	Cron *cron.Schedule
	// Window is ack.window, and Rate is rate.limit, or 0 for none.
	Window int
	Rate   float64
	// Keyed says that messages have ordering keys. At most LookAhead of them are then held.
	Keyed     bool
	LookAhead int
	// CanDefer says that the store can, and DefersRetries that retry.mode is deferred.
	CanDefer, DefersRetries bool
	// BreakerFailures is breaker.failures, or 0 for no breaker. It needs CanDefer.
	BreakerFailures int
	// TTL is the store's message.ttl, or 0 for none.
	TTL time.Duration
	// Settings differs for other parameters. A decision that was made under others is made again.
	Settings string
	// MemoryIsFull, if set, reports whether all processors together hold as much as they may.
	MemoryIsFull func() bool
}

// Scheduler is one processor's. It is not safe for concurrent use.
type Scheduler struct {
	config Config
	// batch is the most messages that a worker takes.
	batch int

	// These outlast a consumer.
	paused, suspended bool
	// activeSince is when the processor was last activated, perhaps before a restart.
	activeSince time.Time
	ticks       ticks
	limiter     *rate.Limiter
	breakers    map[route]*breaker
	// hasOtherRoutes is set once an attempt has gone anywhere but where the plan's first decision says.
	hasOtherRoutes bool
	// ackInDoubt is set when a consumer closes with acknowledgements unconfirmed, until one is confirmed.
	ackInDoubt bool

	holdings

	now     time.Time
	wakeAt  time.Time
	actions []Action
}

// holdings is all that is given up when the consumers close.
type holdings struct {
	// running is set from Open until End. Only then does anything start, other than a last write.
	running bool
	timers  timers

	origins [OriginCount]origin
	// unchecked holds the messages of which the store has yet to say whether their keys are deferred.
	unchecked queue
	// retries holds the messages that waited in memory, without a worker, and are due.
	retries queue

	// arrivals numbers the messages, and tried counts the held ones that have had an attempt.
	arrivals int64
	tried    int
	// failing is the held messages that have failed before.
	failing map[*Message]struct{}
	// keysWereStuck keeps the notice of that from being given again and again.
	keysWereStuck bool

	workers []worker
	idle    []*worker
	// performing counts the Perform actions that have not been answered.
	performing int
	share      retryShare
	// Workers wait in these for an acknowledgement, and for the rate limit. rateTurn has just left the second.
	awaitingAck, awaitingRate []*worker
	rateTurn                  *worker

	writes
}

// New returns the scheduler of a processor that has been active since a time, and has no consumer yet.
func New(now time.Time, c Config, activeSince time.Time) *Scheduler {
	c.Plan.Workers = max(1, c.Plan.Workers)
	s := &Scheduler{config: c, batch: max(1, c.Plan.Batch), activeSince: activeSince, breakers: map[route]*breaker{}}
	s.ticks = newTicks(now, c.Plan.Workers)
	if c.Rate > 0 {
		// A timer may be a millisecond late, and a high rate needs that made up for.
		s.limiter = rate.NewLimiter(rate.Limit(c.Rate), max(1, int(c.Rate/1000)))
	}
	return s
}

// MaxRepeats is how many delivered messages a crash can repeat.
func (s *Scheduler) MaxRepeats() int { return s.config.Plan.Workers*s.batch + s.config.Window }

// Open tells of new consumers. Any earlier ones have been closed.
func (s *Scheduler) Open(now time.Time) {
	s.now = now
	s.holdings = holdings{
		running: true,
		failing: map[*Message]struct{}{},
		workers: make([]worker, s.config.Plan.Workers),
	}
	for i := range s.origins {
		s.origins[i].lines = map[string]*line{}
	}
	for i := range s.workers {
		s.idle = append(s.idle, &s.workers[i])
	}
	s.resetTicks()
}

// Pause gives back the untried messages, and takes no more. Once the others have ended, it ends as End does.
func (s *Scheduler) Pause() { s.paused = true }

// Activate ends a pause, or tells that the processor is no longer deactivated.
func (s *Scheduler) Activate(now, since time.Time) {
	s.now = now
	s.paused = false
	s.activeSince = since
	s.ticks.activate(now)
	if !s.running {
		return
	}
	s.resetTicks()
	s.advanceAll()
}

// Suspend lets no [Perform] start until Resume, and leaves all else as it is.
func (s *Scheduler) Suspend() { s.suspended = true }

// Resume undoes Suspend.
func (s *Scheduler) Resume(now time.Time) {
	s.now = now
	s.suspended = false
	s.advanceAll()
}

func (s *Scheduler) advanceAll() {
	for i := range s.workers {
		s.advance(&s.workers[i])
	}
}

// End lets nothing more start. What is being performed is awaited, and then acknowledged or saved.
func (s *Scheduler) End() {
	if !s.running {
		return
	}
	s.running = false
	s.saveAll()
}

// Running reports whether the scheduler has been opened, and has not ended.
func (s *Scheduler) Running() bool { return s.running }

// Performing reports whether a [Perform] has yet to be answered.
func (s *Scheduler) Performing() bool { return s.performing > 0 }

// Done reports whether the scheduler has ended, and needs its consumers no longer.
func (s *Scheduler) Done() bool {
	return !s.running && s.performing == 0 && s.writing == nil && (s.writeFailed || !s.hasAcks() && len(s.saves) == 0)
}

// Settled reports whether a pause has done its work: no untried message is held, and no finished one.
func (s *Scheduler) Settled() bool {
	return !s.isReceiving() && s.held() == s.tried && s.finished == s.confirmed && !s.isReleasing(Queued) && !s.isReleasing(Due)
}

// Close tells that the consumers are closed, and that no event of theirs will follow. It returns how
// many messages were handed off but may still be in the store.
func (s *Scheduler) Close() (unconfirmed int64) {
	unconfirmed = s.finished - s.confirmed
	s.ackInDoubt = s.ackInDoubt || unconfirmed > 0
	s.holdings = holdings{}
	s.ticks.freeAll()
	for _, b := range s.breakers {
		b.probing = false
	}
	return unconfirmed
}

// Next returns what is to be done now, and the time at which to ask again, or zero for none. Call it
// after each event. The slice is valid until the next event or call.
func (s *Scheduler) Next(now time.Time) (actions []Action, wakeAt time.Time) {
	s.now = now
	s.wakeAt = time.Time{}
	if s.running {
		s.timers.fire(now)
		s.serveRate()
		s.takeMessages()
		if s.paused && s.tried == 0 {
			// A broker may be holding other messages for this consumer.
			s.End()
		}
	}
	s.startWrite()
	if s.running {
		s.fetch()
		s.wakeForRate()
		s.wakeBy(s.timers.first())
	}
	actions = s.actions
	s.actions = s.actions[:0]
	return actions, s.wakeAt
}

// HeldBytes is about the memory that the held messages take.
func (s *Scheduler) HeldBytes() int { return s.origins[Queued].heldBytes + s.origins[Due].heldBytes }

func (s *Scheduler) held() int { return s.origins[Queued].held + s.origins[Due].held }

// taking reports whether new messages may be started.
func (s *Scheduler) taking() bool { return s.running && !s.paused }

func (s *Scheduler) emit(a Action) { s.actions = append(s.actions, a) }

// wakeBy asks for Next to be called again by a time, unless that is zero.
func (s *Scheduler) wakeBy(t time.Time) { s.wakeAt = earlier(s.wakeAt, t) }

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
