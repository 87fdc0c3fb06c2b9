package amqp

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"slices"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// If consumer_timeout gets past the shield, the broker closes the channel and takes its messages back.
// The connection and the lock remain, so the link takes the messages again on a new channel, where they
// come in the same order. The store keeps its leases, and esb its count of attempts.

var errNotRetaken = errors.New("other messages came than those that were held")

var fingerprintSeed = maphash.MakeSeed()

// heldMessage is a delivery that is not acknowledged.
type heldMessage struct {
	// serial counts the link's deliveries from 1, and is the store's token. Tag is the current channel's.
	serial, tag uint64
	consumer    *consumer
	fingerprint uint64
}

// fingerprint covers all that stays the same from one delivery of a message to the next.
func fingerprint(d amqp091.Delivery) uint64 {
	headers := maps.Clone(d.Headers)
	delete(headers, countHeader)
	delete(headers, acquiredHeader)
	var h maphash.Hash
	h.SetSeed(fingerprintSeed)
	_, _ = h.Write(d.Body) // A hash takes all.
	_, _ = fmt.Fprint(&h, []any{d.MessageId, d.CorrelationId, d.Type, d.ReplyTo, d.ContentType, d.RoutingKey, d.Timestamp.Unix(), headers})
	return h.Sum64()
}

// retake is called with calling held. After an error the link is of no use.
func (l *link) retake() error {
	l.consuming.Wait()
	l.mu.Lock()
	l.awaited = slices.SortedFunc(maps.Values(l.unacked), func(a, b *heldMessage) int { return cmp.Compare(a.serial, b.serial) })
	prefetch := max(len(l.awaited), l.wantedPrefetch())
	l.live = nil
	l.retired = nil
	l.mu.Unlock()
	l.shield = shield{}
	if prefetch > math.MaxUint16 {
		return errNotRetaken
	}
	if err := l.openChannel(); err != nil {
		return err
	}
	if err := l.prepareToConsume(); err != nil {
		return err
	}
	l.awaitConsumersGone(l.channel, 0)
	if err := l.startConsumer(prefetch); err != nil {
		return err
	}
	for {
		l.mu.Lock()
		done := len(l.awaited) == 0
		arrived := l.arrived
		l.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-arrived:
		case <-l.life.Done():
			return l.Err()
		case <-time.After(maxPolls * pollInterval):
			return errNotRetaken
		}
	}
}

// arriveAgain reports whether the link was waiting for a message that it held before.
func (l *link) arriveAgain(c *consumer, d amqp091.Delivery, fingerprint uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.awaited) == 0 {
		return false
	}
	held := l.awaited[0]
	// One that is worn is left to the next subscription, which writes it again.
	if held.fingerprint != fingerprint || l.isWorn(d) {
		l.fail(l.timedOut)
		return true
	}
	l.awaited = l.awaited[1:]
	held.tag = d.DeliveryTag
	held.consumer = c
	l.countArrival(c)
	return true
}
