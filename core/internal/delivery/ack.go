package delivery

import (
	"context"
	"fmt"
	"time"

	"github.com/esb/esb/sdk"
)

// ackLinger is the longest that an acknowledgement waits for others, since each call costs the store a sync.
const ackLinger = 2 * time.Millisecond

// finish has a message that was handed off acknowledged, and waits until that fits the window.
func (s *session) finish(lease sdk.Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.acks = append(s.acks, lease.Receipt)
	s.finished++
	mayBeShort := s.leasedBytes >= sdk.MaxBatchBytes
	s.chargeLeases(-size(lease.Record))
	if next, waited := s.keys.finish(lease); waited {
		s.putFirst(next)
	}
	if s.config.Key != nil || mayBeShort {
		s.wanted.Signal()
	}
	if s.land(); len(s.acks) == 1 || !s.expectsMoreAcks() {
		s.queued.Signal()
	}
	// While acknowledgements fail, every new consumer would repeat a whole window.
	for mine := s.finished; s.waits.Err() == nil && mine > s.confirmed && (s.ackInDoubt || mine > s.confirmed+s.window); {
		s.acked.Wait()
	}
}

// acknowledge sends whatever is queued, until the workers have returned and nothing is. It is the
// only place where a message leaves its store.
func (s *session) acknowledge(ctx context.Context) error {
	for {
		s.mu.Lock()
		for len(s.acks) == 0 && !s.workersDone {
			s.queued.Wait()
		}
		s.awaitMoreAcks()
		batch := s.acks
		s.acks = nil
		s.mu.Unlock()
		if len(batch) == 0 {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("acknowledging after the consumer closed: %w", err)
		}
		if err := s.consumer.Ack(ctx, batch); err != nil {
			return fmt.Errorf("acknowledging: %w", err)
		}
		s.mu.Lock()
		s.confirmed += int64(len(batch))
		s.ackInDoubt = false
		s.acked.Broadcast()
		if s.state.State != Active {
			s.changed.Broadcast()
		}
		s.mu.Unlock()
	}
}

// expectsMoreAcks says that further messages are on their way, and that no worker is near to waiting
// for the window. The caller holds mu.
func (s *session) expectsMoreAcks() bool {
	return int64(len(s.acks)) < s.window/2 && len(s.ready)+s.inFlight > 0 && !s.ackInDoubt && s.taking.Err() == nil
}

// awaitMoreAcks is called with mu held.
func (s *session) awaitMoreAcks() {
	late := false
	defer time.AfterFunc(ackLinger, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		late = true
		s.queued.Signal()
	}).Stop()
	for !late && s.expectsMoreAcks() {
		s.queued.Wait()
	}
}
