package jms

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/esb/esb/stores/internal/broker"
	"github.com/esb/esb/stores/jms/internal/openwire"
)

// Artemis counts a delivery of every message that a consumer holds when its connection breaks, and at
// max-delivery-attempts, by default 10, moves the message to its dead-letter queue. A consumer that
// closes in good order adds nothing to the count, and neither does a browser.
//
// So a message that has been counted wornAt times is never held while esb works on it. It is set aside:
// esb has a copy, and the message stays in its place in the queue. The consumer passes over it by a
// selector, and it is taken only to be acknowledged (aside.go). Where no selector can name it, there is
// no consumer until it is done.
const (
	wornAt = 3

	// maxAside keeps the selector within the 64 KiB that OpenWire has for it.
	maxAside    = 800
	maxSelector = 60_000

	// adjustLimit bounds the calls that no caller waits for.
	adjustLimit = 30 * time.Second
)

// reader is a subscription on Artemis.
type reader struct {
	*openWire
	deliver func(*broker.Message)
	// nudged wakes the goroutine that calls adjust.
	nudged  chan struct{}
	running sync.WaitGroup
	told    sync.Once

	// changing guards the consumer and the fields below it, and is held through calls to the broker.
	changing sync.Mutex
	// consumer is nil while what is aside blocks the queue.
	consumer *openwire.Consumer
	// passesOver says that the consumer has a selector for what was aside when it began.
	passesOver bool
	// probing says that its prefetch is 1, so that a kill costs at most one worn message a delivery.
	probing bool
	window  int

	// mu guards the rest, which the connection's reader uses too.
	mu sync.Mutex
	// held has what the consumer was delivered, and aside the IDs of the copies.
	held  map[*openwire.Message]struct{}
	aside map[string]int
	// worn is the message that stopped the consumer, and fresh says that one which is not worn has come.
	worn  *openwire.Message
	fresh bool
	// unselectable says that selectors do not work for this queue's messages.
	unselectable bool
}

func newReader(link *openWire, window int, deliver func(*broker.Message)) *reader {
	return &reader{
		openWire: link, deliver: deliver, window: window, nudged: make(chan struct{}, 1),
		held: map[*openwire.Message]struct{}{}, aside: map[string]int{},
		// A subscription's selector cannot change.
		unselectable: link.topic,
	}
}

func (r *reader) start(ctx context.Context) error {
	err := r.adjust(ctx)
	if err == nil {
		r.running.Go(r.run)
	}
	return err
}

func (r *reader) run() {
	for {
		select {
		case <-r.conn.Done():
			return
		case <-r.nudged:
		}
		ctx, cancel := context.WithTimeout(context.Background(), adjustLimit)
		err := r.adjust(ctx)
		cancel()
		if err != nil {
			r.conn.Abort(err)
		}
	}
}

func (r *reader) nudge() {
	select {
	case r.nudged <- struct{}{}:
	default:
	}
}

// isWorn is false for a subscription that ends with its consumer.
func (r *reader) isWorn(m *openwire.Message) bool {
	return m.Redeliveries >= wornAt && (!r.topic || r.durable != "")
}

// arrive runs on the connection's reader.
func (r *reader) arrive(m *openwire.Message) {
	r.mu.Lock()
	switch {
	case r.worn != nil:
		// It goes back with the consumer.
		r.mu.Unlock()
		return
	case r.isWorn(m) || r.aside[m.ID] > 0:
		r.worn = m
		r.mu.Unlock()
		r.nudge()
		return
	case !r.fresh:
		r.fresh = true
		r.nudge()
	}
	r.held[m] = struct{}{}
	r.mu.Unlock()
	r.deliver(received(m))
}

func (r *reader) isAside(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.aside[id] > 0
}

// adjust brings the consumer into line with what has arrived and what is aside.
func (r *reader) adjust(ctx context.Context) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	// A subscription that failed has ended the connection, and may have left a worn message and no consumer.
	if err := r.conn.Err(); err != nil {
		return err
	}
	r.mu.Lock()
	stopped := r.worn != nil
	// A selector that has done its work would go on hiding any later message with one of those IDs.
	outdated := r.passesOver && len(r.aside)+len(r.held) == 0
	fresh := r.fresh
	r.mu.Unlock()

	if stopped || outdated {
		if err := r.giveBack(ctx); err != nil {
			return err
		}
	}
	switch {
	case r.consumer == nil:
		return r.consume(ctx)
	case r.probing && fresh:
		r.probing = false
		return r.consumer.SetPrefetch(ctx, r.window)
	}
	return nil
}

// consume starts a consumer, unless it could not pass over what is aside.
func (r *reader) consume(ctx context.Context) (err error) {
	r.mu.Lock()
	ids := slices.Collect(maps.Keys(r.aside))
	unselectable := r.unselectable
	r.fresh = false
	r.mu.Unlock()

	s := r.subscriptionTo(1)
	if len(ids) > 0 {
		s.Selector = fmt.Sprintf("(JMSMessageID IS NULL OR JMSMessageID NOT IN %s)", selectorList(ids))
		if r.selector != "" {
			s.Selector += " AND (" + r.selector + ")"
		}
		if unselectable || len(s.Selector) > maxSelector {
			return nil
		}
	}
	r.passesOver = len(ids) > 0
	r.probing = true
	r.consumer, err = r.conn.Consume(ctx, s, r.arrive)
	return err
}

func selectorList(ids []string) string {
	quoted := make([]string, len(ids))
	for i, id := range ids {
		quoted[i] = "'" + strings.ReplaceAll(id, "'", "''") + "'"
	}
	return "(" + strings.Join(quoted, ",") + ")"
}

func (r *reader) setWindow(ctx context.Context, window int) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	r.window = window
	if r.consumer == nil || r.probing {
		return nil
	}
	return r.consumer.SetPrefetch(ctx, window)
}

func (r *reader) ack(ctx context.Context, messages []*openwire.Message) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	var held []*openwire.Message
	var aside []string
	r.mu.Lock()
	for _, m := range messages {
		if _, ok := r.held[m]; ok {
			held = append(held, m)
			delete(r.held, m)
		} else {
			aside = append(aside, m.ID)
		}
	}
	r.mu.Unlock()

	var err error
	if len(held) > 0 {
		err = r.consumer.Ack(ctx, held)
	}
	if err == nil && len(aside) > 0 {
		err = r.ackAside(ctx, aside)
	}
	if err == nil && (r.consumer == nil || r.passesOver) {
		r.nudge()
	}
	return err
}
