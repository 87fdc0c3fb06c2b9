package jms

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/stores/jms/internal/openwire"
)

const (
	// A straightener takes the broker to have no more once it is silent so long.
	straightenQuiet = time.Second
	straightenLimit = 30 * time.Second
	straightenStep  = 64
)

// straightener mends the order at the start of an exclusive subscription. ActiveMQ puts what a
// consumer gives back behind what an earlier one gave back, so the queue's head may come late. A
// browser does see the true order.
type straightener struct {
	link    *activeMQ
	deliver func(*openwire.Message)
	arrived chan struct{}
	running sync.WaitGroup

	mu       sync.Mutex
	waiting  []*openwire.Message
	bodies   bodyFile
	straight bool
	told     sync.Once
}

func (s *straightener) arrive(m *openwire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.straight {
		s.deliver(m)
		return
	}
	if s.link.conn.Err() != nil {
		return // It must not overtake one that run could not deliver.
	}
	if err := s.bodies.put(m); err != nil {
		s.told.Do(func() { s.link.logger.Warn("large messages that were read ahead stay in memory", "error", err) })
	}
	s.waiting = append(s.waiting, m)
	if len(s.waiting) == 1 {
		s.running.Go(s.run)
	}
	select {
	case s.arrived <- struct{}{}:
	default:
	}
}

// run holds deliveries back until all that should come before the first are there too. An error
// costs only the order, and if it is the connection's, the subscription ends anyway.
func (s *straightener) run() {
	ctx, cancel := context.WithTimeout(context.Background(), straightenLimit)
	defer cancel()
	a := s.link
	<-a.subscribed
	s.mu.Lock()
	first := s.waiting[0]
	s.mu.Unlock()
	overtaken := false
	_ = a.conn.Browse(ctx, a.name, a.selector, func(head *openwire.Message) bool {
		overtaken = head.Sequence < first.Sequence
		return false
	})
	if overtaken = overtaken && a.consumer != nil; overtaken {
		s.gather(ctx)
		defer func() { _ = a.tune(ctx, func() { a.extra = 0 }) }()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if overtaken {
		slices.SortStableFunc(s.waiting, func(a, b *openwire.Message) int { return cmp.Compare(a.Sequence, b.Sequence) })
	}
	defer s.bodies.close()
	for _, m := range s.waiting {
		if err := s.bodies.restore(m); err != nil {
			a.conn.Abort(err)
			return
		}
		s.deliver(m)
	}
	s.waiting, s.straight = nil, true
}

// gather widens the window until the older messages have come, and after them a newer one than all.
func (s *straightener) gather(ctx context.Context) {
	for a, extra := s.link, 0; ; {
		s.mu.Lock()
		n, newest, stepped := len(s.waiting), int64(0), false
		for _, m := range s.waiting {
			if stepped && m.Sequence > newest {
				s.mu.Unlock()
				return
			}
			newest, stepped = max(newest, m.Sequence), stepped || m.Sequence < newest
		}
		s.mu.Unlock()
		if n >= extra {
			if extra = n + straightenStep; a.tune(ctx, func() { a.extra = extra }) != nil {
				return
			}
		}
		if came, _ := a.awaitArrival(ctx, s.arrived, straightenQuiet); !came {
			return
		}
	}
}
