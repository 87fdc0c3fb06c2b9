package amqp

import (
	"context"
	"fmt"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// The arguments of RabbitMQ's queues that esb sets.
const (
	argType            = "x-queue-type"
	argDeliveryLimit   = "x-delivery-limit"
	argConsumerTimeout = "x-consumer-timeout"
)

// longestHold stands for "no consumer time-out", which RabbitMQ has no value for.
const longestHold = 365 * 24 * time.Hour

// newQueueDelay is how long nothing is sent to a queue that esb has just made. RabbitMQ confirms messages
// at once, but saves the name of a quorum queue's log about a second later. A crash before that loses them.
const newQueueDelay = 1500 * time.Millisecond

// declare takes what exists as it is: to declare it with other arguments than it has would fail.
func (l *link) declare() error {
	if err := l.declareExchange(); err != nil {
		return fmt.Errorf("the exchange %q: %w", l.Exchange.Name, err)
	}
	if err := l.declareQueue(); err != nil {
		return fmt.Errorf("the queue %q: %w", l.Queue.Name, err)
	}
	return l.openChannel()
}

func (l *link) declareExchange() error {
	e := l.Exchange
	if e.Name == "" || strings.HasPrefix(e.Name, "amq.") {
		return nil
	}
	err := l.try(func(c *amqp091.Channel) error {
		return c.ExchangeDeclarePassive(e.Name, l.ExchangeType, !e.Transient, e.AutoDelete, false, false, nil)
	})
	if !isCode(err, amqp091.NotFound) || e.Existing {
		return err
	}
	return l.try(func(c *amqp091.Channel) error {
		return c.ExchangeDeclare(e.Name, l.ExchangeType, !e.Transient, e.AutoDelete, false, false, nil)
	})
}

func (l *link) declareQueue() (err error) {
	l.queue = l.Queue.Name
	switch {
	case l.Private:
		err = l.try(func(c *amqp091.Channel) error {
			made, err := c.QueueDeclare(l.Queue.Name, false, true, true, false, nil)
			l.queue = made.Name
			return err
		})
	case l.queue == "":
		return nil
	default:
		err = l.findOrCreateQueue()
		if err == nil {
			l.facts, err = l.inspect()
		}
	}
	if err != nil || l.Exchange.Name == "" || l.Queue.Existing && l.Exchange.Existing {
		return err
	}
	// On a queue the selector is the consumer's alone. On the binding it would keep out the messages of others.
	var selector string
	if l.Subscription || l.Private {
		selector = l.Selector
	}
	return l.try(func(c *amqp091.Channel) error {
		return c.QueueBind(l.queue, l.RoutingKey, l.Exchange.Name, false, l.filter(selector))
	})
}

func (l *link) findOrCreateQueue() error {
	l.declaring.Lock()
	defer l.declaring.Unlock()
	err := l.findQueue()
	if isCode(err, amqp091.NotFound) && !l.Queue.Existing {
		return l.createQueue()
	}
	return err
}

func (l *link) findQueue() error {
	return l.try(func(c *amqp091.Channel) error {
		_, err := l.state(c)
		return err
	})
}

func (l *link) createQueue() error {
	q := l.Queue
	var args amqp091.Table
	if q.Own && l.isRabbitMQ() {
		args = l.ownArguments()
	}
	// Message Broker's client makes a subscription's queue exclusive. RabbitMQ would delete it.
	exclusive := l.Subscription && !l.isRabbitMQ()
	err := l.try(func(c *amqp091.Channel) error {
		_, err := c.QueueDeclare(q.Name, !q.Transient, q.AutoDelete, exclusive, false, args)
		return err
	})
	if l.isRabbitMQ() {
		l.created.Store(new(time.Now()))
	}
	if inequivalentText.MatchString(reasonOf(err)) {
		return nil // Another program has just declared it.
	}
	return err
}

// awaitQueueSaved returns when a queue that esb has made would outlast a crash.
func (l *link) awaitQueueSaved(ctx context.Context) error {
	created := l.created.Load()
	// This link's facts may be those of a classic queue that has since been replaced.
	mayBeQuorum := l.Queue.Own || l.facts.mayBeQuorum()
	if created == nil || !mayBeQuorum || time.Since(*created) > newQueueDelay {
		return nil
	}
	select {
	case <-time.After(newQueueDelay - time.Since(*created)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ownArguments make a queue that syncs before it confirms, and keeps a message however often it is
// delivered and however long it is held.
func (l *link) ownArguments() amqp091.Table {
	args := amqp091.Table{argType: quorum, argConsumerTimeout: longestHold.Milliseconds()}
	// Before 4.0 there is no limit by default, and -1 would be taken for one.
	if !l.olderThan(4, 0) {
		args[argDeliveryLimit] = int64(-1)
	}
	return args
}

// olderThan compares the version of a RabbitMQ.
func (l *link) olderThan(major, minor int) bool {
	version, _ := l.conn.Properties["version"].(string)
	var hasMajor, hasMinor int
	_, err := fmt.Sscanf(version, "%d.%d", &hasMajor, &hasMinor)
	return err == nil && (hasMajor < major || hasMajor == major && hasMinor < minor)
}

// filter is the arguments that carry a JMS selector.
func (l *link) filter(selector string) amqp091.Table {
	if !l.JMS || l.isRabbitMQ() {
		return nil
	}
	return amqp091.Table{"x-filter-jms-selector": selector}
}
