package amqp

import (
	"context"
	"errors"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/broker"
)

// A look holds up the queue's consumer, so it goes only so far.
const (
	maxPeek      = 2000
	maxPeekBytes = 256 << 20
)

var (
	errCounted   = errors.New("a quorum queue counts each look as a delivery, and drops a message that has too many")
	errElsewhere = errors.New("another node delivers from this queue in order, which a look from here would disturb; look from that node")
)

func (l *link) Depth(ctx context.Context, subscribed bool) (depth sdk.Depth, err error) {
	err = l.call(ctx, func() error {
		q, err := l.state(l.channel)
		if subscribed {
			q.Consumers--
		}
		// The broker does not count what consumers hold.
		depth = sdk.Depth{Messages: int64(q.Messages), AtLeast: q.Consumers > 0}
		return err
	})
	return depth, err
}

// Peek takes messages and gives them back, since AMQP has no way only to look.
func (l *link) Peek(ctx context.Context, subscribed bool, visit func(*broker.Message) bool) error {
	if l.counted.Load() {
		return errCounted
	}
	return l.call(ctx, func() (err error) {
		if !subscribed {
			err = l.lock()
			// Another node may only be looking too, or leaving.
			for try := 0; try < 10 && errors.Is(err, broker.ErrTaken); try++ {
				time.Sleep(50 * time.Millisecond)
				err = l.lock()
			}
			if errors.Is(err, broker.ErrTaken) {
				return errElsewhere
			} else if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, l.unlock()) }()
		}
		last, err := l.take(visit)
		if last > 0 {
			nackErr := l.channel.Nack(last, true, true)
			_, stateErr := l.state(l.channel)
			err = errors.Join(err, nackErr, stateErr)
		}
		return err
	})
}

// take returns the tag of the last message that it took.
func (l *link) take(visit func(*broker.Message) bool) (last uint64, err error) {
	for n, size := 0, 0; n < maxPeek && size < maxPeekBytes; n++ {
		d, found, err := l.channel.Get(l.queue, false)
		if err != nil || !found {
			return last, err
		}
		if last, size = d.DeliveryTag, size+len(d.Body); deliveryCount(d) > 0 {
			l.counted.Store(true)
			return last, errCounted
		}
		if !visit(l.received(d)) {
			return last, nil
		}
	}
	return last, broker.ErrHidden
}
