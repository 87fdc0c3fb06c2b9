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

// sender is a link's state once it sends.
type sender struct {
	// returns has room for all that one send can bring back, since the library drops what has none.
	returns chan amqp091.Return

	blockedSince atomic.Pointer[time.Time]
}

func (l *link) watchBlocking() {
	notices := l.conn.NotifyBlocked(make(chan amqp091.Blocking, 1))
	l.running.Go(func() {
		for notice := range notices {
			if l.blockedSince.Store(nil); notice.Active {
				l.Logger.Warn("the broker blocks producers", "reason", notice.Reason)
				l.blockedSince.Store(new(time.Now()))
			}
		}
	})
}

func (l *link) blocked() error {
	if since := l.blockedSince.Load(); since != nil && time.Since(*since) >= blockedPatience {
		return fmt.Errorf("%w: the broker blocks producers, for lack of memory or disk", sdk.ErrFull)
	}
	return nil
}

func (l *link) Send(ctx context.Context, messages []*broker.Message) []error {
	results := make([]error, len(messages))
	for from := 0; from < len(messages); from += maxPublish {
		to := min(from+maxPublish, len(messages))
		if err := l.call(ctx, func() error { return l.send(messages[from:to], results[from:to]) }); err != nil {
			return append(results[:from], broker.All(err, len(messages)-from)...)
		}
	}
	return results
}

func (l *link) send(messages []*broker.Message, results []error) error {
	if err := l.blocked(); err != nil {
		return err
	}
	if err := l.prepare(); err != nil {
		return err
	}
	confirms := make([]*amqp091.DeferredConfirmation, len(messages))
	for i, m := range messages {
		p := l.publishing(m)
		if results[i] = l.check(p); results[i] != nil {
			continue
		}
		var err error
		if confirms[i], err = l.channel.PublishWithDeferredConfirm(l.Exchange.Name, l.RoutingKey, !l.Unheard, false, p); err != nil {
			return err
		}
	}
	if l.transacted() {
		if err := l.channel.TxCommit(); err != nil {
			return err
		}
	}
	for i, confirm := range confirms {
		if confirm == nil {
			continue
		}
		if err := l.await(confirm); err != nil {
			return err
		}
		if !confirm.Acked() {
			results[i] = fmt.Errorf("%w: the broker would not take the message; its queue may be at its limit", sdk.ErrFull)
		}
	}
	// A return comes before its confirmation. A new link declares the queue again.
	if len(l.returns) > 0 {
		l.fail(fmt.Errorf("no queue takes the routing key %q on the exchange %q", l.RoutingKey, l.Exchange.Name))
		return l.Err()
	}
	return nil
}

// transacted is for Message Broker alone, which has no confirms. RabbitMQ commits a message that
// its queue has refused.
func (l *link) transacted() bool { return l.JMS && !l.isRabbitMQ() }

func (l *link) prepare() error {
	if l.returns != nil {
		return nil
	}
	l.returns = l.channel.NotifyReturn(make(chan amqp091.Return, 2*maxPublish))
	if l.transacted() {
		return l.channel.Tx()
	}
	return l.channel.Confirm(false)
}

func (l *link) await(confirm *amqp091.DeferredConfirmation) error {
	for {
		select {
		case <-confirm.Done():
			if !confirm.Acked() && l.channel.IsClosed() {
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
	if l.JMS {
		asJMS(&p, m)
	}
	return p
}
