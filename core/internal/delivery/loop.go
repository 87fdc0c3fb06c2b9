// Package delivery runs message processors. It owns leases, timers, pace, the three states and
// acknowledgement; an [sdk.Processor] only decides, and [Actions] only acts.
//
// The loop is in loop.go, and keeps these invariants:
//
//  1. A lease is acknowledged only after a hand-off or a logged drop. Every other path, whatever
//     failed, leaves the message in the store.
//  2. A worker holds one message, and takes no other until its acknowledgement is within ack.window
//     of the last confirmed one. So a crash repeats at most the workers plus the window.
//  3. Workers take leases in the store's order. Untried ones go back all together and never beside
//     a Receive, and a consumer is opened only after the last is closed and its workers have
//     returned. So with one worker, first deliveries keep the store's order. With an ordering key,
//     a lease is taken only once the one before it with its key is finished (keys.go).
//  4. An attempt that fails after its session began to end is no failure, and changes no state. One
//     that succeeds is acknowledged, and acknowledgements are flushed before the consumer closes.
//  5. A state is saved before it is seen, and stopping never changes it.
//  6. No action starts on a lease that a broker may have given to another node (leasecheck.go).
//  7. A lack of esb's own resources is no attempt and no failure (busy.go).
package delivery

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// provenAfter is how long a consumer that receives nothing must last to show that the store is there.
const provenAfter = 10 * time.Second

var errRevoked = errors.New("the store took its messages back")

// session is the life of one consumer.
type session struct {
	*Loop
	// startedIn is the activation that the session began in.
	startedIn *time.Time
	consumer  sdk.Consumer
	revoked   <-chan struct{}
	leases    leaseCheck
	workers   sync.WaitGroup
	// slots bounds the attempts of a processor with an ordering key, which has a worker for each key that fails.
	slots chan struct{}

	// Each context is a child of the one before, since a session winds down in the opposite order.
	// attempts bounds actions in flight; waits, all else that is done for a message that was tried;
	// taking, all that leads up to a first attempt. A pause cancels taking alone.
	attempts, waits         context.Context
	stopAttempts, stopWaits context.CancelFunc

	// The rest is guarded by the loop's mu.
	taking     context.Context
	stopTaking context.CancelFunc
	activation *time.Time

	ready      []sdk.Lease
	readyBytes int
	// leasedBytes is the size of all the leases that have been received, and not finished or released.
	leasedBytes int
	keys        keys
	// wanting counts the workers that wait for a lease. A new round sends them all away.
	wanting, round int
	// inFlight counts the messages that workers hold, and untried those of them that a pause takes back.
	inFlight, untried int
	// fetching is set during a Receive or a Release, and received once a Receive has succeeded.
	fetching, received bool

	acks []sdk.Receipt
	// finished counts the leases given to be acknowledged, and confirmed those that have been.
	finished, confirmed int64

	workersDone, closed bool
	// err is why the consumer was lost.
	err error

	// Workers wait on leased and acked, the fetcher on wanted, and the acknowledger on queued.
	leased, acked, wanted, queued sync.Cond
}

func newSession(l *Loop) *session {
	s := &session{Loop: l, startedIn: l.activated}
	s.leased.L, s.acked.L, s.wanted.L, s.queued.L = &l.mu, &l.mu, &l.mu, &l.mu
	if l.config.Key != nil {
		s.slots, s.keys = make(chan struct{}, len(l.paces)), newKeys()
	}
	s.attempts, s.stopAttempts = context.WithCancel(l.alive)
	s.waits, s.stopWaits = context.WithCancel(s.attempts)
	s.obey()
	return s
}

// run consumes, after a delay, until an order ends the session or err does. It reports whether the
// store proved usable.
func (s *session) run(delay time.Duration) (reached bool, err error) {
	defer s.stopAttempts()
	// A rebalance may be how this node learns that another has been told to stop.
	if sleep(s.waits, delay) && s.config.Shared != nil {
		err = s.sync(s.waits)
	}
	if err == nil && s.waits.Err() == nil {
		s.consumer, err = s.config.Source.Consume(s.waits, sdk.ConsumerConfig{
			Name: s.config.Name, Ordered: len(s.paces) == 1 || s.config.Key != nil,
			MaxRepeats: len(s.paces) + int(min(s.window, math.MaxInt32)),
		})
	}
	if err != nil || s.consumer == nil {
		if s.waits.Err() != nil {
			err = nil
		} else if err == nil {
			err = errors.New("the store answered with neither a consumer nor an error")
		}
		s.markClosed()
		return false, err
	}
	if r, ok := s.consumer.(sdk.Revocable); ok {
		s.revoked = r.Revoked()
	}
	s.leases = newLeaseCheck(s.consumer)
	opened := time.Now()

	// Calls to the store outlive the attempts, so that one that succeeds as it is cancelled is acknowledged.
	calls, stopCalls := context.WithCancel(context.Background())
	defer stopCalls()
	var others sync.WaitGroup
	for i := range s.paces {
		s.workers.Go(func() { s.work(&s.paces[i]) })
	}
	var ackErr error
	flushed := make(chan struct{})
	others.Go(func() { s.fetch(calls) })
	others.Go(func() {
		if ackErr = s.acknowledge(calls); ackErr != nil {
			s.lose(ackErr)
		}
		close(flushed)
	})
	others.Go(func() {
		s.workers.Wait()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.workersDone = true
		s.queued.Signal()
	})

	select {
	case <-flushed:
	case <-s.attempts.Done():
	case <-s.revoked:
		s.lose(errRevoked)
	}
	lasted := time.Since(opened)
	select {
	case <-flushed:
	case <-time.After(flushGrace):
	}
	stopCalls()
	if err := s.consumer.Close(); err != nil {
		s.log.Debug("closing the consumer failed", "store", s.config.Store, "error", err)
	}
	s.markClosed()
	others.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.finished - s.confirmed; n > 0 {
		s.ackInDoubt = true
		s.log.Warn("delivered messages were not acknowledged, and may be delivered again", "store", s.config.Store, "messages", n)
	}
	return s.confirmed > 0 || ackErr == nil && (s.received || lasted >= provenAfter), s.err
}

// work is one worker.
func (s *session) work(p *pace) {
	for {
		s.mu.Lock()
		for s.taking.Err() != nil && s.waits.Err() == nil {
			s.changed.Wait()
		}
		taking, activation := s.taking, s.activation
		s.mu.Unlock()
		if s.waits.Err() != nil {
			return
		}

		if !p.await(taking, activation) {
			continue
		}
		lease, ok := s.take(taking)
		if !ok {
			if taking.Err() == nil {
				p.foundEmpty()
			}
			continue
		}
		m := &taken{record: lease.Record, expires: lease.Expires, pace: p}
		var done bool
		switch {
		case lease.Unreadable != nil:
			done = s.parkUnreadable(taking, lease)
		case message.IsDamaged(m.record):
			done = s.parkDamaged(taking, m)
		case s.expired(m):
			done = s.parkExpired(taking, m)
		default:
			p.started()
			if done = s.deliver(taking, m); done && m.pace != nil {
				p.finished()
			}
		}
		if done {
			s.finish(lease)
		} else {
			s.keep(lease)
		}
		if s.leaveSlot(m); m.pace == nil {
			return
		}
	}
}

// begin counts a message as tried, unless a pause has come first.
func (s *session) begin(taking context.Context, m *taken) bool {
	if m.tried {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if taking.Err() != nil {
		return false
	}
	s.untried--
	m.tried = true
	return true
}

// keep leaves an interrupted message in the store. If the session goes on, a pause came before the
// first attempt, and the message rejoins the untried ones.
func (s *session) keep(lease sdk.Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waits.Err() == nil {
		s.untried--
		s.putFirst(lease)
		s.wanted.Signal()
	}
	s.land()
}

// putFirst makes a lease the next to be taken. The caller holds mu.
func (s *session) putFirst(lease sdk.Lease) {
	s.ready = slices.Insert(s.ready, 0, lease)
	s.readyBytes += size(lease.Record)
	s.leased.Signal()
}

// obey brings the session into the loop's new state. The caller holds mu.
func (s *session) obey() {
	switch {
	case s.state.State == Active:
		if s.waits.Err() == nil {
			s.taking, s.stopTaking = context.WithCancel(s.waits)
			s.activation = s.activated
			s.wanted.Signal()
		}
	case s.state.State == Paused && s.inFlight > 0:
		s.stopTaking()
		s.dismissWorkers()
		s.wanted.Signal()
		s.queued.Signal()
	default:
		s.end()
		time.AfterFunc(attemptGrace, s.stopAttempts)
	}
}

// land counts a message out of flight. A paused processor gives up its consumer with the last one,
// since a broker may be holding others for it. The caller holds mu.
func (s *session) land() {
	if s.inFlight--; s.inFlight == 0 && s.state.State == Paused && s.waits.Err() == nil {
		s.obey()
	}
}

// end lets no attempt start, and interrupts every wait. The caller holds mu.
func (s *session) end() {
	s.stopWaits()
	s.dismissWorkers()
	s.acked.Broadcast()
	s.wanted.Signal()
	s.queued.Signal()
	s.changed.Broadcast()
}

// lose ends a session whose leases can no longer be relied on, and cancels the work on them.
func (s *session) lose(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waits.Err() == nil {
		s.err = err
	} else if s.err == nil {
		s.log.Warn("processor cannot use its store", "store", s.config.Store, "error", clip(err.Error()))
	}
	s.end()
	s.stopAttempts()
}

func (s *session) markClosed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end()
	s.chargeLeases(-s.leasedBytes)
	s.closed, s.ready, s.keys = true, nil, keys{}
	s.changed.Broadcast()
}

// settle waits, for a bounded time, until the session has done what a pause or a deactivation asks.
func (s *session) settle() {
	if s == nil {
		return
	}
	late := false
	defer time.AfterFunc(attemptGrace+flushGrace+closeGrace, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		late = true
		s.changed.Broadcast()
	}).Stop()

	s.mu.Lock()
	defer s.mu.Unlock()
	for !late && !s.closed {
		quiet := !s.fetching && len(s.ready)+s.keys.waiting+s.untried == 0 && s.confirmed == s.finished
		if s.waits.Err() == nil && (quiet || s.state.State == Active) {
			return
		}
		s.changed.Wait()
	}
}
