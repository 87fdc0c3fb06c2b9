package amqp

import (
	"context"
	"maps"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// renewLimit bounds how long the writing of one copy holds up deliveries.
const renewLimit = 10 * time.Second

// renewer writes a message that is near its queue's delivery limit to the end of the queue, which
// starts its count anew. It loses its place, but each restart and pause brings it nearer to being dropped.
// Only the goroutine that takes deliveries uses it.
type renewer struct {
	// copier is a connection of its own. A broker blocks one that publishes, and its acknowledgements with it.
	copier *link
	// cannotRenew is set after a failure, so that the subscription waits only once.
	cannotRenew bool
}

// isWorn leaves some deliveries for the times when the queue takes no copy.
func (l *link) isWorn(d amqp091.Delivery) bool {
	limit, limited := l.facts.deliveryLimit()
	return limited && l.count(d, countHeader) >= max(limit*3/5, 1)
}

// renewIfWorn reports whether a copy has taken the message's place.
func (l *link) renewIfWorn(d amqp091.Delivery) bool {
	if !l.isWorn(d) || l.cannotRenew {
		return false
	}
	log := l.Logger.With("id", d.MessageId, "deliveries", l.count(d, countHeader))
	if err := l.writeCopy(d); err != nil {
		l.cannotRenew = true
		log.Error("the queue will soon drop a message for its many deliveries, and takes no new copy; declare it "+l.facts.unlimited(), "error", err)
		return false
	}
	log.Warn("a message goes to the end of its queue, which would soon drop it for its many deliveries")
	return true
}

func (l *link) writeCopy(d amqp091.Delivery) error {
	ctx, cancel := context.WithTimeout(l.life, renewLimit)
	defer cancel()
	if l.copier == nil || l.copier.Err() != nil {
		l.stopRenewing()
		copier, err := l.connect(ctx, l.address)
		if err != nil {
			return err
		}
		l.copier = copier
		// A copy that waits for a blocked broker would be stored later, beside the original. This goes nowhere.
		if err := copier.publishOne(ctx, "", amqp091.Publishing{}); err != nil {
			return err
		}
	}
	headers := maps.Clone(d.Headers)
	delete(headers, countHeader)
	delete(headers, acquiredHeader)
	return l.copier.publishOne(ctx, l.queue, amqp091.Publishing{
		Headers: headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: amqp091.Persistent,
		Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration,
		MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, AppId: d.AppId, Body: d.Body,
	})
}

// publishOne writes straight to a queue, or to none if the name is empty.
func (l *link) publishOne(ctx context.Context, queue string, p amqp091.Publishing) error {
	return l.call(ctx, func() error {
		if err := l.openPublisher(); err != nil {
			return err
		}
		confirm, err := l.publisher.PublishWithDeferredConfirm("", queue, queue != "", false, p)
		if err == nil {
			err = l.await(confirm)
		}
		switch {
		case err != nil && l.publisher.IsClosed():
			return l.publisherClosed()
		case err != nil:
			return err
		case !confirm.Acked() || len(l.publisher.returns) > 0:
			return errQueueFull
		case queue == "" && l.blockedSince.Load() != nil:
			return errBlocked
		}
		return nil
	})
}

func (l *link) ackRenewed() error {
	l.mu.Lock()
	serials := l.renewed
	l.mu.Unlock()
	if err := l.commit(serials); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewed = l.renewed[len(serials):]
	return nil
}

func (l *link) stopRenewing() {
	if l.copier != nil {
		l.copier.Close()
		l.copier = nil
	}
}
