package amqp

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/esb/esb/stores/internal/broker"
)

// The queue has no more to give after emptyPolls answers that say so. One that has messages and gives
// none, as when another consumer is its active one, gets maxPolls. So does a consumer that does not leave.
const (
	pollInterval = 10 * time.Millisecond
	emptyPolls   = 3
	maxPolls     = 200
)

func (l *link) AwaitReturns(ctx context.Context) (counted bool, err error) {
	if !l.facts.mayBeQuorum() {
		return false, nil
	}
	// Without the lock, other consumers are there to stay.
	for polls := 0; l.locked && polls < maxPolls; polls++ {
		var alone bool
		err := l.callToEnd(func() error {
			q, err := l.askQueue()
			alone = q.Consumers > 0 && q.Consumers <= l.consumersAtBroker()
			return err
		})
		if err != nil || alone {
			return true, err
		}
		select {
		case <-ctx.Done():
			return true, ctx.Err()
		case <-time.After(pollInterval):
		}
	}
	return true, nil
}

func (l *link) WhyNotLook() error {
	if _, limited := l.facts.deliveryLimit(); limited {
		return errors.New("a look would count as a delivery, and this quorum queue may drop a message that has too many, " +
			"so esb shows only what its processor holds; move the messages to see them, or declare the queue " + l.facts.unlimited())
	}
	if l.facts.autoDelete {
		return errors.New("the queue is auto-delete, and would go with its messages at the end of a look, so esb shows only what its processor holds")
	}
	if l.facts.kind == stream {
		return errors.New("the queue is a stream, of which esb shows only what its processor holds")
	}
	return nil
}

func (l *link) TakeMore(ctx context.Context, n int) (came bool, err error) {
	l.mu.Lock()
	arrived := l.arrived
	l.mu.Unlock()
	for polls, empty := 0, 0; polls < maxPolls && empty < emptyPolls; polls++ {
		err := l.callToEnd(func() error {
			if err := l.makeRoom(arrived, n); err != nil {
				return err
			}
			q, err := l.askQueue()
			l.mu.Lock()
			defer l.mu.Unlock()
			// An answer without this link's own consumer is not the queue's.
			if l.waiting == 0 && q.Consumers > 0 && l.live.received >= l.live.expected {
				empty++
			}
			return err
		})
		if err != nil {
			return false, err
		}
		select {
		case <-arrived:
			return true, nil
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(pollInterval):
		}
	}
	return false, nil
}

// makeRoom lets n more messages come, unless one has arrived meanwhile or there is room already.
func (l *link) makeRoom(arrived chan struct{}, n int) error {
	l.mu.Lock()
	full := l.isSaturated() && arrived == l.arrived
	prefetch := min(n, maxPrefetch)
	if l.isQpidOrMessageBroker() {
		prefetch += l.live.holds()
	}
	l.mu.Unlock()
	switch {
	case !full:
		return nil
	case l.fixedPrefetch() > 0 || prefetch > math.MaxUint16:
		return broker.ErrHidden
	}
	return l.setPrefetch(prefetch)
}
