package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"sync"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/stores/internal/broker"
)

// renewAfter is below the 20 redeliveries after which a quorum queue drops a message by default.
const renewAfter = 12

// subscription is a link's state once it consumes.
type subscription struct {
	subscribed, locked bool
	deliver            func(*broker.Message)
	tag                string
	tags               int

	// Two consumers overlap when the window changes, and their deliveries are put back in order.
	ordering sync.Mutex
	early    map[uint64]amqp091.Delivery
	next     uint64
}

func (l *link) Subscribe(ctx context.Context, exclusive bool, window int, deliver func(*broker.Message)) error {
	if l.Selector != "" && l.isRabbitMQ() {
		return errors.New("RabbitMQ would pass over transport.jms.MessageSelector; remove it, and use a <filter>")
	}
	return l.call(ctx, func() error {
		if exclusive {
			if err := l.lock(); err != nil {
				return err
			}
		}
		l.locked = exclusive
		l.subscribed, l.deliver, l.early, l.next = true, deliver, map[uint64]amqp091.Delivery{}, 1
		// A queue that is deleted ends its consumers, and not their channel.
		cancelled := l.channel.NotifyCancel(make(chan string, 1))
		l.running.Go(func() {
			for range cancelled {
				l.fail(errors.New("the broker cancelled the consumer; its queue may have been deleted"))
			}
		})
		return l.consume(window)
	})
}

func (l *link) SetWindow(ctx context.Context, window int) error {
	return l.call(ctx, func() error { return l.consume(window) })
}

// consume replaces the consumer, since a new window holds only for a new one. What the old one was
// delivered stays with the channel.
func (l *link) consume(window int) error {
	if err := l.channel.Qos(min(window, math.MaxUint16), 0, false); err != nil {
		return err
	}
	old := l.tag
	if l.tag = cmp.Or(l.ConsumerTag, "esb"); l.tags > 0 {
		l.tag = fmt.Sprintf("%s-%d", l.tag, l.tags)
	}
	l.tags++
	deliveries, err := l.channel.Consume(l.queue, l.tag, false, false, l.NoLocal, false, l.filter())
	if err != nil {
		return err
	}
	l.running.Go(func() {
		for d := range deliveries {
			l.arrive(d)
		}
	})
	if old == "" {
		return nil
	}
	return l.channel.Cancel(old, false)
}

func (l *link) arrive(d amqp091.Delivery) {
	l.ordering.Lock()
	defer l.ordering.Unlock()
	l.early[d.DeliveryTag] = d
	for d, due := l.early[l.next]; due; d, due = l.early[l.next] {
		delete(l.early, l.next)
		if l.next++; deliveryCount(d) < renewAfter || !l.renew(d) {
			l.deliver(l.received(d))
		}
	}
}

// renew writes a message to the end of its queue again, which starts its count anew. It loses its
// place, but every restart and every pause brings it nearer to being dropped.
func (l *link) renew(d amqp091.Delivery) bool {
	headers := maps.Clone(d.Headers)
	delete(headers, countHeader)
	err := l.try(func(c *amqp091.Channel) error {
		if err := c.Confirm(false); err != nil {
			return err
		}
		confirm, err := c.PublishWithDeferredConfirm("", l.queue, false, false, amqp091.Publishing{
			Headers: headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: amqp091.Persistent,
			Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration,
			MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, AppId: d.AppId, Body: d.Body,
		})
		if err == nil && !confirm.Wait() {
			err = errors.New("the queue is full")
		}
		return err
	})
	log := l.Logger.With("id", d.MessageId, "deliveries", deliveryCount(d))
	if err != nil {
		log.Error("the queue will soon drop a message for its many deliveries, and takes no new copy; set its x-delivery-limit to -1", "error", err)
		return false
	}
	log.Warn("a message goes to the end of its queue, which would soon drop it for its many deliveries")
	_ = d.Ack(false) // if that fails, it is there twice
	return true
}

func (l *link) Ack(ctx context.Context, tokens []any) error {
	return l.call(ctx, func() error {
		for _, tag := range tokens {
			if err := l.channel.Ack(tag.(uint64), false); err != nil {
				return err
			}
		}
		// An acknowledgement has no reply of its own.
		_, err := l.state(l.channel)
		return err
	})
}
