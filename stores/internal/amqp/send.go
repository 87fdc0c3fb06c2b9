package amqp

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/broker"
)

const (
	// blockedPatience is how long a send waits for a broker that blocks producers.
	blockedPatience = 3 * time.Second
	// maxPublish is how many messages wait for their confirmation together.
	maxPublish = 256
)

var (
	errQueueFull = fmt.Errorf("%w: the broker would not take the message; its queue may be at its limit", sdk.ErrFull)
	errBlocked   = fmt.Errorf("%w: the broker blocks producers, for lack of memory or disk, or of room in the queue", sdk.ErrFull)
)

// sender is a link's state once it sends.
type sender struct {
	publisher *publisher
	// largestTaken is the largest body that the broker has taken on this connection, and sizeRefusal its
	// answer to one that was too large. AMQP has no way to ask for the limit.
	largestTaken int
	sizeRefusal  error
	sizeLimit    int

	blockedSince atomic.Pointer[time.Time]
}

// publisher is a channel for sending. The broker closes it over a message that it refuses.
type publisher struct {
	*amqp091.Channel
	closed chan *amqp091.Error
	// returns has room for all that one send can bring back, since the library drops what has none.
	returns chan amqp091.Return
}

// watchBlocking hears how RabbitMQ holds producers back.
func (l *link) watchBlocking() {
	notices := l.conn.NotifyBlocked(make(chan amqp091.Blocking, 1))
	l.running.Go(func() {
		for notice := range notices {
			l.setBlocked(notice.Active, notice.Reason)
		}
	})
}

// watchFlow hears how Qpid does.
func (l *link) watchFlow(channel *amqp091.Channel) {
	notices := channel.NotifyFlow(make(chan bool, 1))
	l.running.Go(func() {
		stopped := false
		for flows := range notices {
			stopped = !flows
			l.setBlocked(stopped, "its queue or its disk is full")
		}
		if stopped {
			l.setBlocked(false, "")
		}
	})
}

func (l *link) setBlocked(blocked bool, reason string) {
	if !blocked {
		l.blockedSince.Store(nil)
		return
	}
	l.Logger.Warn("the broker blocks producers", "reason", reason)
	l.blockedSince.Store(new(time.Now()))
}

func (l *link) blocked() error {
	if since := l.blockedSince.Load(); since != nil && time.Since(*since) >= blockedPatience {
		return errBlocked
	}
	return nil
}

func (l *link) Send(ctx context.Context, messages []*broker.Message) []error {
	if err := l.awaitQueueSaved(ctx); err != nil {
		return broker.All(err, len(messages))
	}
	results := make([]error, len(messages))
	for from := 0; from < len(messages); {
		to := from + l.groupSize(messages[from:])
		err := l.call(ctx, func() error { return l.send(messages[from:to], results[from:to]) })
		if err != nil {
			return append(results[:from], broker.All(err, len(messages)-from)...)
		}
		from = to
	}
	return results
}

// groupSize is how many messages may go together. One that the broker may find too large goes alone,
// since those beside it would lose their confirmations, and be stored twice.
func (l *link) groupSize(messages []*broker.Message) int {
	for i, m := range messages {
		if i == maxPublish || len(m.Body) > l.largestTaken {
			return max(i, 1)
		}
	}
	return len(messages)
}

func (l *link) send(messages []*broker.Message, results []error) error {
	if err := l.blocked(); err != nil {
		return err
	}
	if err := l.openPublisher(); err != nil {
		return err
	}
	err := l.publish(messages, results)
	if err != nil && l.publisher.IsClosed() {
		err = l.publisherClosed()
	}
	if tooLarge, ok := errors.AsType[*sdk.TooLargeError](err); ok && len(messages) == 1 {
		l.sizeLimit = int(tooLarge.Limit)
		l.sizeRefusal = err
		results[0] = err
		return nil
	}
	if err != nil {
		return err
	}
	// A return comes before its confirmation. A new link declares the queue again.
	if len(l.publisher.returns) > 0 {
		l.fail(fmt.Errorf("no queue takes the routing key %q on the exchange %q", l.RoutingKey, l.Exchange.Name))
		return l.Err()
	}
	for i, m := range messages {
		if results[i] == nil {
			l.largestTaken = max(l.largestTaken, len(m.Body))
		}
	}
	return nil
}

func (l *link) publish(messages []*broker.Message, results []error) (err error) {
	confirms := make([]*amqp091.DeferredConfirmation, len(messages))
	for i, m := range messages {
		p := l.publishing(m)
		results[i] = l.check(p)
		if results[i] != nil {
			continue
		}
		confirms[i], err = l.publisher.PublishWithDeferredConfirm(l.Exchange.Name, l.RoutingKey, !l.Unheard, false, p)
		if err != nil {
			return err
		}
	}
	if l.transacted() {
		return l.publisher.TxCommit()
	}
	for i, confirm := range confirms {
		if confirm == nil {
			continue
		}
		if err := l.await(confirm); err != nil {
			return err
		}
		if !confirm.Acked() {
			results[i] = errQueueFull
		}
	}
	return nil
}

// transacted is for Message Broker, which has no confirms, and Qpid. RabbitMQ commits a message that
// its queue has refused.
func (l *link) transacted() bool { return l.isQpidOrMessageBroker() }

func (l *link) openPublisher() error {
	if l.publisher != nil {
		return nil
	}
	channel, err := l.conn.Channel()
	if err != nil {
		return err
	}
	l.publisher = &publisher{
		Channel: channel,
		closed:  channel.NotifyClose(make(chan *amqp091.Error, 1)),
		returns: channel.NotifyReturn(make(chan amqp091.Return, 2*maxPublish)),
	}
	l.watchFlow(channel)
	if l.transacted() {
		return channel.Tx()
	}
	return channel.Confirm(false)
}

// publisherClosed returns why, and ends the link unless the cause was only a message's size.
func (l *link) publisherClosed() error {
	cause := <-l.publisher.closed
	l.publisher = nil
	if cause == nil {
		cause = amqp091.ErrClosed
	}
	if err := l.tooLarge(cause); err != nil {
		return err
	}
	l.fail(cause)
	return l.Err()
}

func (l *link) await(confirm *amqp091.DeferredConfirmation) error {
	for {
		select {
		case <-confirm.Done():
			if !confirm.Acked() && l.publisher.IsClosed() {
				return amqp091.ErrClosed
			}
			return nil
		case <-time.After(blockedPatience / 4):
			if err := l.blocked(); err != nil {
				return err
			}
		}
	}
}

// check refuses what would cost the whole connection.
func (l *link) check(p amqp091.Publishing) error {
	const shortString = 255
	if l.sizeLimit > 0 && len(p.Body) > l.sizeLimit {
		return l.sizeRefusal
	}
	size := 2048 // the other fields, at their longest
	for name, value := range p.Headers {
		_, text := broker.Format(value)
		if size += len(name) + len(text) + 16; len(name) > shortString {
			return fmt.Errorf("the header %.40q… has a longer name than AMQP takes", name)
		}
	}
	if limit := l.conn.Config.FrameSize; size > limit {
		return fmt.Errorf("the headers take %d bytes, and the broker's frames %d at most", size, limit)
	}
	if max(len(p.CorrelationId), len(p.Type), len(p.ReplyTo), len(p.ContentEncoding)) > shortString {
		return errors.New("the correlation id, type, reply address or encoding is longer than the 255 bytes that AMQP takes")
	}
	return nil
}

func (l *link) publishing(m *broker.Message) amqp091.Publishing {
	p := amqp091.Publishing{
		DeliveryMode: amqp091.Persistent, Body: m.Body, Headers: m.Properties, Timestamp: m.Timestamp, Priority: uint8(m.Priority), //nolint:gosec // from 0 to 9
		ContentEncoding: m.ContentEncoding, CorrelationId: m.CorrelationID, Type: m.Type, ReplyTo: m.ReplyTo,
	}
	// These two are in the record or among the headers as well.
	if len(m.ID) <= 255 {
		p.MessageId = m.ID
	}
	if len(m.ContentType) <= 255 {
		p.ContentType = m.ContentType
	}
	if !m.Expiration.IsZero() {
		p.Expiration = strconv.FormatInt(max(time.Until(m.Expiration).Milliseconds(), 0), 10)
	}
	if l.isQpidOrMessageBroker() {
		withQpidTimes(&p, m)
	}
	if l.JMS {
		asJMS(&p, m)
	}
	return p
}
