package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/esb/esb/sdk"
)

const (
	// readAhead is the most leases that wait for a worker, beyond one for each. They are topped up
	// only while they hold less than sdk.MaxBatchBytes.
	readAhead = 256

	// Receive blocks, so a store is taken to be empty when it gives nothing for emptyAfter. One that
	// counts more messages than this loop holds is only slow, and gets until emptyAtLatest.
	emptyAfter    = 500 * time.Millisecond
	emptyAtLatest = 10 * time.Second

	memoryPoll = time.Second
)

var errEmpty = errors.New("the store is empty")

// take waits for the oldest lease. It gives up when taking ends or the store is found empty.
func (s *session) take(taking context.Context) (sdk.Lease, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if taking.Err() != nil {
		return sdk.Lease{}, false
	}
	round := s.round
	s.wanting++
	var lease sdk.Lease
	for found := false; !found; found = s.keys.admit(lease) {
		for len(s.ready) == 0 {
			s.wanted.Signal()
			if s.leased.Wait(); s.round != round {
				return sdk.Lease{}, false
			}
		}
		lease = s.ready[0]
		s.ready[0], s.ready = sdk.Lease{}, s.ready[1:]
		s.readyBytes -= size(lease.Record)
	}
	s.wanting--
	s.inFlight++
	s.untried++
	if s.room() > 0 {
		s.wanted.Signal()
	}
	return lease, true
}

// dismissWorkers makes every take that is waiting give up. The caller holds mu.
func (s *session) dismissWorkers() {
	s.round++
	s.wanting = 0
	s.leased.Broadcast()
}

// room is how many leases to ask for now. The caller holds mu.
func (s *session) room() int {
	if s.config.Key == nil {
		return s.roomAhead()
	}
	return min(s.roomAhead(), s.keys.room(s.params.Int(paramLookAhead)))
}

func (s *session) roomAhead() int {
	most := readAhead + len(s.paces)
	switch {
	case s.taking.Err() != nil || s.readyBytes >= sdk.MaxBatchBytes || s.lacksMemory():
		return 0
	case s.paced():
		return max(0, s.wanting-len(s.ready))
	case len(s.ready) > most/2:
		return 0
	}
	return most - len(s.ready)
}

// surplus reports whether leases are held that no worker is about to take. The caller holds mu.
func (s *session) surplus() bool {
	if s.taking.Err() != nil {
		return len(s.ready)+s.keys.waiting > 0
	}
	return s.config.Key == nil && s.paced() && len(s.ready) > s.wanting
}

// fetch keeps the workers supplied, and gives back what they will not take.
func (s *session) fetch(calls context.Context) {
	for {
		s.mu.Lock()
		if s.fetching = false; s.state.State != Active {
			s.changed.Broadcast()
		}
		for s.waits.Err() == nil && !s.surplus() && s.room() == 0 {
			s.awaitWanted()
		}
		if s.waits.Err() != nil {
			s.mu.Unlock()
			return
		}
		s.fetching = true
		taking, limit := s.taking, s.room()
		var untried []sdk.Lease
		if s.surplus() {
			untried, s.ready, s.readyBytes = s.keys.withdraw(s.ready), nil, 0
			s.chargeLeases(-sizeOfAll(untried))
		}
		s.mu.Unlock()

		var err error
		if untried != nil {
			err = s.release(calls, untried)
		} else if limit > 0 { // another processor may have filled the account just now
			err = s.receive(taking, limit)
		}
		if err != nil && s.waits.Err() == nil {
			s.lose(err)
		}
	}
}

// awaitWanted waits for a reason to fetch. The caller holds mu.
func (s *session) awaitWanted() {
	if s.leasedBytes >= sdk.MaxBatchBytes {
		// Nothing tells the session when another processor gives memory back.
		defer time.AfterFunc(memoryPoll, s.wanted.Signal).Stop()
	}
	s.wanted.Wait()
}

func (s *session) release(ctx context.Context, leases []sdk.Lease) error {
	receipts := make([]sdk.Receipt, len(leases))
	for i, lease := range leases {
		receipts[i] = lease.Receipt
	}
	if err := s.consumer.Release(ctx, receipts); err != nil {
		return fmt.Errorf("releasing: %w", err)
	}
	return nil
}

func (s *session) receive(ctx context.Context, limit int) error {
	if s.ticksEndWhenEmpty() {
		watched, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		go func() {
			s.awaitEmpty(watched)
			cancel(errEmpty)
		}()
		ctx = watched
	}
	leases, err := s.consumer.Receive(ctx, limit)
	switch {
	case err != nil && (ctx.Err() == nil || !errors.Is(err, ctx.Err()) && !errors.Is(err, context.Cause(ctx))):
		return fmt.Errorf("receiving: %w", err)
	case err != nil:
		if errors.Is(context.Cause(ctx), errEmpty) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.dismissWorkers()
		}
		return nil
	case len(leases) == 0 || slices.ContainsFunc(leases, func(l sdk.Lease) bool { return l.Record == nil }):
		return errors.New("receiving: the store answered with neither a message nor an error")
	}

	var keys []string
	if s.config.Key != nil {
		for _, lease := range leases {
			keys = append(keys, s.orderingKey(lease))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.received = true
	s.chargeLeases(sizeOfAll(leases))
	s.keys.add(leases, keys)
	s.ready = append(s.ready, leases...)
	for _, lease := range leases {
		s.readyBytes += size(lease.Record)
		s.leased.Signal()
	}
	return nil
}

// awaitEmpty returns when a Receive that is still waiting shows the store to be empty.
func (s *session) awaitEmpty(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, emptyAtLatest)
	defer cancel()
	counter := s.config.Counter
	for sleep(ctx, emptyAfter) && counter != nil {
		s.mu.Lock()
		held := int64(len(s.ready)+s.keys.waiting+s.inFlight) + s.finished - s.confirmed
		s.mu.Unlock()
		if depth, err := counter.Count(ctx); err != nil || depth.Messages <= held {
			return
		}
	}
}

// size is about the memory that a record holds.
func size(r *sdk.Record) int {
	n := len(r.Body) + len(r.To)
	for _, h := range r.Headers {
		n += len(h.Name) + len(h.Value)
	}
	for _, p := range r.Properties {
		n += len(p.Name) + len(p.Value)
	}
	return n
}
