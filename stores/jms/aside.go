package jms

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/esb/esb/stores/jms/internal/openwire"
)

const (
	// A search takes the broker to have no more once it is silent so long.
	searchQuiet = 3 * time.Second
	// searchDepth bounds a search from the head. Messages of a higher priority may have come before those aside.
	searchDepth = 4 * maxAside

	// foreignID is in the ID that Artemis makes up for a message of another protocol, which no selector knows.
	foreignID = ":-1:-1:"
)

// giveBack closes the consumer. All that it held is then aside, with the worn messages that come next.
// The caller holds changing, as for all in this file.
func (r *reader) giveBack(ctx context.Context) error {
	if err := r.consumer.Close(ctx); err != nil {
		return err
	}
	r.consumer = nil
	r.passesOver = false

	r.mu.Lock()
	worn := r.worn
	r.worn = nil
	if worn != nil && r.aside[worn.ID] > 0 {
		// It came in spite of the selector.
		r.unselectable = true
		worn = nil
	}
	for m := range r.held {
		r.setAside(m)
	}
	clear(r.held)
	r.mu.Unlock()
	if worn == nil {
		return nil
	}

	r.told.Do(func() {
		r.logger.Warn("Artemis has delivered a message several times, and would dead-letter it at its max-delivery-attempts; "+
			"such messages now stay in the queue while esb works on them", "id", worn.ID, "deliveries", worn.Redeliveries)
	})
	r.deliverCopy(worn)
	if !r.topic {
		// After an error, such as a missing permission, the consumer finds them one by one.
		_ = r.conn.Browse(ctx, r.name, r.selector, func(m *openwire.Message) bool {
			return r.isAside(m.ID) || r.isWorn(m) && r.deliverCopy(m)
		})
	}
	return nil
}

// setAside is called with mu held.
func (r *reader) setAside(m *openwire.Message) {
	r.aside[m.ID]++
	if strings.Contains(m.ID, foreignID) {
		r.unselectable = true
	}
}

// deliverCopy returns whether there is room for more.
func (r *reader) deliverCopy(m *openwire.Message) bool {
	r.mu.Lock()
	r.setAside(m)
	room := len(r.aside) < maxAside
	r.mu.Unlock()
	r.deliver(received(m))
	return room
}

// ackAside removes messages from the queue by their IDs.
func (r *reader) ackAside(ctx context.Context, ids []string) (err error) {
	r.mu.Lock()
	selectable := !r.unselectable
	r.mu.Unlock()

	if selector := "JMSMessageID IN " + selectorList(ids); selectable && len(selector) <= maxSelector {
		s := r.subscriptionTo(len(ids))
		s.Selector = selector
		ids, err = r.takeAndAck(ctx, s, ids)
		if err != nil || len(ids) == 0 {
			return err
		}
	}
	// A queue that is exclusive, or has message groups, gives a second consumer nothing.
	r.mu.Lock()
	r.unselectable = true
	r.mu.Unlock()
	if r.consumer != nil {
		if err := r.giveBack(ctx); err != nil {
			return err
		}
	}
	ids, err = r.takeAndAck(ctx, r.subscriptionTo(len(ids)), ids)
	if err == nil && len(ids) > 0 {
		err = fmt.Errorf("the message %s was not in the queue to be acknowledged; it has expired, or another consumer has it", ids[0])
	}
	return err
}

// takeAndAck consumes until it has the messages with these IDs, acknowledges them, and gives any others
// back. It returns the IDs that did not come.
func (r *reader) takeAndAck(ctx context.Context, s openwire.Subscription, ids []string) (missing []string, err error) {
	found := newSearch(ids)
	consumer, err := r.conn.Consume(ctx, s, found.arrive)
	if isException(err, "MaxConsumerLimitReached") {
		return ids, nil
	}
	if err != nil {
		return nil, err
	}
	if err := found.await(ctx, r.openWire, consumer, s.Prefetch); err != nil {
		return nil, err
	}
	messages, missing := found.end()
	if err := consumer.Ack(ctx, messages); err != nil {
		return nil, err
	}
	r.mu.Lock()
	for _, m := range messages {
		r.aside[m.ID]--
		if r.aside[m.ID] == 0 {
			delete(r.aside, m.ID)
		}
	}
	r.mu.Unlock()
	return missing, consumer.Close(ctx)
}

// search picks messages by ID from those that a consumer is delivered.
type search struct {
	arrived chan struct{}

	mu sync.Mutex
	// wanted has an ID once for each message that is still to come.
	wanted []string
	found  []*openwire.Message
	seen   int
}

func newSearch(ids []string) *search {
	return &search{arrived: make(chan struct{}, 1), wanted: slices.Clone(ids)}
}

func (s *search) arrive(m *openwire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen++
	if i := slices.Index(s.wanted, m.ID); i >= 0 {
		s.wanted = slices.Delete(s.wanted, i, i+1)
		dropContent(m)
		s.found = append(s.found, m)
	}
	select {
	case s.arrived <- struct{}{}:
	default:
	}
}

// await widens the prefetch until all have come, or no more will.
func (s *search) await(ctx context.Context, link *openWire, consumer *openwire.Consumer, prefetch int) error {
	for {
		if came, err := link.awaitArrival(ctx, s.arrived, searchQuiet); !came {
			return err
		}
		s.mu.Lock()
		done := len(s.wanted) == 0 || s.seen >= searchDepth
		full := s.seen >= prefetch
		s.mu.Unlock()
		if done {
			return nil
		}
		if full {
			prefetch *= 2
			if err := consumer.SetPrefetch(ctx, prefetch); err != nil {
				return err
			}
		}
	}
}

// end returns the result, which no later arrival changes.
func (s *search) end() (found []*openwire.Message, missing []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	missing = s.wanted
	s.wanted = nil
	return s.found, missing
}
