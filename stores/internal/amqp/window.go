package amqp

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// RabbitMQ fixes a consumer's prefetch when it starts, so another window needs another consumer. The
// old one keeps what it holds. It is replaced only while it is saturated, holding all that it may:
// then nothing is on its way to it, and all that it has is older than what the new one gets.
//
// On Qpid the prefetch is the channel's, and can change at any time.

const (
	// maxPrefetch bounds how far one consumer takes the store beyond its window.
	maxPrefetch = 1024
	// streamPrefetch is for good, since a new consumer of a stream would skip to its end.
	streamPrefetch = 256
	// refillLimit is how long an acknowledgement waits for the consumer to be saturated.
	refillLimit = 100 * time.Millisecond
)

type consumer struct {
	tag                       string
	prefetch, received, acked int
	// expected is how many it will receive at least, unless another consumer is quicker.
	expected int
	// drained is when it was last left with nothing.
	drained time.Time
}

func (c *consumer) holds() int { return c.received - c.acked }

func (l *link) SetWindow(_ context.Context, window int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.window = window
	l.wakeUpkeep()
	return nil
}

// fixedPrefetch is 0 if the window may change.
func (l *link) fixedPrefetch() int {
	if l.facts.kind == stream {
		return cmp.Or(l.Prefetch, streamPrefetch)
	}
	return l.Prefetch
}

// wantedPrefetch is called with mu held, as are the four below.
func (l *link) wantedPrefetch() int {
	if l.isQpidOrMessageBroker() {
		return cmp.Or(l.fixedPrefetch(), min(l.window, math.MaxUint16))
	}
	return cmp.Or(l.fixedPrefetch(), min(l.window, maxPrefetch))
}

func (l *link) isSaturated() bool { return l.live.holds() >= l.live.prefetch }

func (l *link) needsWidening() bool {
	capacity := l.live.prefetch
	for _, c := range l.retired {
		capacity += c.holds()
	}
	return capacity < l.window && l.fixedPrefetch() == 0
}

func (l *link) needsNarrowing() bool { return l.live.prefetch > l.wantedPrefetch() }

func (l *link) widenIfFull() {
	if l.isSaturated() && l.needsWidening() {
		l.wakeUpkeep()
	}
}

func (l *link) fitWindow() error {
	l.mu.Lock()
	due := l.needsWidening() && (l.isSaturated() || l.isQpidOrMessageBroker())
	prefetch := l.wantedPrefetch()
	l.mu.Unlock()
	if !due {
		return nil
	}
	return l.setPrefetch(prefetch)
}

// fitWindowBeforeAck narrows too, which matters only once acknowledgements make room. While they
// keep coming the consumer may never be seen saturated, so it waits for that if the queue can fill it.
func (l *link) fitWindowBeforeAck() error {
	l.mu.Lock()
	due := l.needsWidening() || l.needsNarrowing()
	prefetch := l.wantedPrefetch()
	var patience time.Duration
	if l.waiting >= l.live.prefetch-l.live.holds() {
		patience = refillLimit
	}
	l.mu.Unlock()
	if !due || !l.isQpidOrMessageBroker() && !l.awaitSaturation(patience) {
		return nil
	}
	return l.setPrefetch(prefetch)
}

func (l *link) awaitSaturation(limit time.Duration) bool {
	timeout := time.After(limit)
	for {
		l.mu.Lock()
		saturated := l.live == nil || l.isSaturated()
		arrived := l.arrived
		l.mu.Unlock()
		if saturated {
			return true
		}
		select {
		case <-arrived:
		case <-timeout:
			return false
		}
	}
}

func (l *link) setPrefetch(prefetch int) error {
	if !l.isQpidOrMessageBroker() {
		return l.startConsumer(prefetch)
	}
	l.mu.Lock()
	l.live.prefetch = prefetch
	l.mu.Unlock()
	return l.channel.Qos(prefetch, 0, false)
}

// startConsumer cancels the old consumer last, since an auto-delete queue goes with its last one.
func (l *link) startConsumer(prefetch int) error {
	if _, err := l.askQueue(); err != nil {
		return err
	}
	if err := l.channel.Qos(prefetch, 0, false); err != nil {
		return err
	}
	c := &consumer{tag: cmp.Or(l.ConsumerTag, "esb"), prefetch: prefetch, expected: min(prefetch, l.waiting)}
	if l.started > 0 {
		// RabbitMQ 3 takes messages back in the order of their consumers' tags.
		c.tag = fmt.Sprintf("%s-%09d", c.tag, l.started)
	}
	l.started++
	deliveries, err := l.channel.Consume(l.queue, c.tag, false, false, l.NoLocal, false, l.consumerArguments())
	if err != nil {
		return err
	}
	l.mu.Lock()
	old := l.live
	l.live = c
	if old != nil {
		l.retired = append(l.retired, old)
	}
	l.mu.Unlock()
	l.consuming.Go(func() {
		for d := range deliveries {
			l.arrive(c, d)
		}
	})
	if old == nil {
		return nil
	}
	return l.channel.Cancel(old.tag, false)
}

func (l *link) consumerArguments() amqp091.Table {
	// From RabbitMQ 4.3 on, this overrides the broker's time-out and the queue's.
	if l.facts.kind == quorum {
		return amqp091.Table{argConsumerTimeout: longestHold.Milliseconds()}
	}
	return l.filter(l.Selector)
}

// forget takes messages out of the count once they are acknowledged.
func (l *link) forget(all []*heldMessage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for _, held := range all {
		c := held.consumer
		delete(l.unacked, held.serial)
		c.acked++
		if c.holds() <= 0 {
			c.drained = now
		}
	}
	// A quorum queue counts a retired consumer until it has applied the last acknowledgement.
	l.retired = slices.DeleteFunc(l.retired, func(c *consumer) bool { return c.holds() == 0 && now.Sub(c.drained) > time.Second })
	// Nothing comes in place of a retired consumer's messages.
	l.widenIfFull()
}

// consumersAtBroker is how many of the queue's consumers may be this link's.
func (l *link) consumersAtBroker() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.facts.mayBeQuorum() {
		return 1 + len(l.retired)
	}
	return 1
}
