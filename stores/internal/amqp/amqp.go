// Package amqp is a [broker.Link] over AMQP 0-9-1, to RabbitMQ or to WSO2 Message Broker.
//
// A send counts once the broker has confirmed or committed it, and has not returned it. One node
// at a time consumes in order: the one whose connection owns a lock, which is an exclusive queue.
// An exclusive consumer would not do, since a quorum queue takes it for an ordinary one.
package amqp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/broker"
)

const (
	// Heartbeat has a silent broker noticed in 9 s, which leaves a write time to be made again.
	Heartbeat = 6 * time.Second
	// PropertyRoom is the longest property that fits a header frame, with the others beside it.
	PropertyRoom = 48 << 10

	dialLimit  = 5 * time.Second
	closeLimit = 2 * time.Second
)

// Config is a broker and a destination in it.
type Config struct {
	// Addresses are tried in order.
	Addresses             []string
	TLS                   *tls.Config
	User, Password, VHost string
	// Login names the parameters that hold User and Password.
	Login     string
	Heartbeat time.Duration

	// Queue is declared if it is missing, and bound to Exchange. A link that only sends may have none.
	Queue Entity
	// Private asks for a queue that the broker names, and deletes with the connection.
	Private      bool
	Exchange     Entity
	ExchangeType string
	RoutingKey   string
	// Unheard lets a message pass that no queue takes, as on a topic.
	Unheard bool
	// Lock names what is consumed exclusively.
	Lock string

	// JMS is for WSO2 Message Broker, to whose clients the content type tells the kind of message.
	JMS bool
	// Subscription says that Queue is a durable subscription's, which ClientID owns.
	Subscription bool
	ClientID     string
	Selector     string
	NoLocal      bool
	ConsumerTag  string
	Logger       *slog.Logger

	// counted is set once the queue has shown that it counts a look as a delivery.
	counted atomic.Bool
}

// Entity is a queue or an exchange.
type Entity struct {
	Name string
	// Existing forbids declaring it.
	Existing, Transient, AutoDelete bool
}

type link struct {
	*Config
	socket  net.Conn
	conn    *amqp091.Connection
	channel *amqp091.Channel
	queue   string

	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
	// calling is held for each call, since the library would mix up the replies to two.
	calling sync.Mutex

	sender
	subscription
}

// Dial connects, and declares what is missing.
func (c *Config) Dial(ctx context.Context, _ bool) (broker.Link, error) {
	var failures []error
	for _, address := range c.Addresses {
		l, err := c.connect(ctx, address)
		if err == nil {
			if err = l.call(ctx, l.declare); err != nil {
				l.Close()
				return nil, fmt.Errorf("%w: at %s: %w", sdk.ErrUnavailable, address, err)
			}
			return l, nil
		}
		switch {
		case errors.Is(err, amqp091.ErrCredentials):
			err = fmt.Errorf("the broker refused the login; check %s", c.Login)
		case errors.Is(err, amqp091.ErrVhost):
			err = fmt.Errorf("the broker has no virtual host %q, or none that the user may use", c.VHost)
		}
		failures = append(failures, fmt.Errorf("connect to %s: %w", address, err))
	}
	return nil, fmt.Errorf("%w: %w", sdk.ErrUnavailable, errors.Join(failures...))
}

func (c *Config) connect(ctx context.Context, address string) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	l, wire := &link{Config: c, socket: socket}, socket
	l.life, l.end = context.WithCancelCause(context.Background())
	if c.TLS != nil {
		secure := c.TLS.Clone()
		secure.ServerName, _, _ = net.SplitHostPort(address)
		wire = tls.Client(socket, secure)
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	properties := amqp091.NewConnectionProperties()
	properties.SetClientConnectionName("esb")
	if c.JMS {
		properties["instance"] = c.ClientID
	}
	l.conn, err = amqp091.Open(wire, amqp091.Config{
		SASL:  []amqp091.Authentication{&amqp091.PlainAuth{Username: c.User, Password: c.Password}},
		Vhost: c.VHost, Heartbeat: c.Heartbeat, FrameSize: 128 << 10, Locale: "en_US", Properties: properties,
	})
	if !stop() {
		// The library takes any silence after the login for a refusal.
		err = errors.New("the broker did not answer in time")
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	l.watch(l.conn.NotifyClose(make(chan *amqp091.Error, 1)))
	l.watchBlocking()
	return l, nil
}

// watch ends the link with a connection or a channel.
func (l *link) watch(closed chan *amqp091.Error) {
	l.running.Go(func() {
		if err := <-closed; err != nil {
			l.fail(err)
		}
	})
}

func (l *link) fail(err error) {
	// The broker has refused what it was asked, and would again.
	if e, ok := errors.AsType[*amqp091.Error](err); ok && e.Code == amqp091.PreconditionFailed && !strings.Contains(e.Reason, "timed out") {
		l.end(fmt.Errorf("the broker refused: %s", e.Reason))
		return
	}
	l.end(fmt.Errorf("%w: the connection to the broker ended: %w", sdk.ErrUnavailable, err))
}

// call gives the library's calls the context that they lack. One that is cut ends the link.
func (l *link) call(ctx context.Context, do func() error) error {
	defer context.AfterFunc(ctx, func() {
		l.fail(errors.New("the broker did not answer in time"))
		_ = l.socket.Close()
	})()
	l.calling.Lock()
	defer l.calling.Unlock()
	err := do()
	if l.channel != nil && err != nil && (l.channel.IsClosed() || l.conn.IsClosed()) {
		<-l.life.Done()
		return l.Err()
	}
	return err
}

func isCode(err error, code int) bool {
	e, ok := errors.AsType[*amqp091.Error](err)
	return ok && e.Code == code
}

// try runs a call on a channel of its own, since a refusal closes that.
func (l *link) try(do func(*amqp091.Channel) error) error {
	channel, err := l.conn.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	return do(channel)
}

// declare takes what exists as it is: to declare it with other arguments than it has would fail.
func (l *link) declare() error {
	if e := l.Exchange; e.Name != "" && !strings.HasPrefix(e.Name, "amq.") {
		err := l.try(func(c *amqp091.Channel) error {
			return c.ExchangeDeclarePassive(e.Name, l.ExchangeType, !e.Transient, e.AutoDelete, false, false, nil)
		})
		if isCode(err, amqp091.NotFound) && !e.Existing {
			err = l.try(func(c *amqp091.Channel) error {
				return c.ExchangeDeclare(e.Name, l.ExchangeType, !e.Transient, e.AutoDelete, false, false, nil)
			})
		}
		if err != nil {
			return fmt.Errorf("the exchange %q: %w", e.Name, err)
		}
	}
	if err := l.declareQueue(); err != nil {
		return fmt.Errorf("the queue %q: %w", l.Queue.Name, err)
	}
	channel, err := l.conn.Channel()
	if err == nil {
		l.watch(channel.NotifyClose(make(chan *amqp091.Error, 1)))
		l.channel = channel
	}
	return err
}

func (l *link) declareQueue() (err error) {
	q := l.Queue
	switch l.queue = q.Name; {
	case l.Private:
		err = l.try(func(c *amqp091.Channel) error {
			made, err := c.QueueDeclare(q.Name, false, true, true, false, nil)
			l.queue = made.Name
			return err
		})
	case q.Name == "":
		return nil
	default:
		err = l.try(func(c *amqp091.Channel) error {
			_, err := c.QueueDeclarePassive(q.Name, !q.Transient, q.AutoDelete, false, false, nil)
			return err
		})
		if isCode(err, amqp091.NotFound) && !q.Existing {
			err = l.try(func(c *amqp091.Channel) error {
				// Message Broker's client makes a subscription's queue exclusive. RabbitMQ would delete it.
				_, err := c.QueueDeclare(q.Name, !q.Transient, q.AutoDelete, l.Subscription && !l.isRabbitMQ(), false, nil)
				return err
			})
		}
	}
	if err != nil || l.Exchange.Name == "" || q.Existing && l.Exchange.Existing {
		return err
	}
	return l.try(func(c *amqp091.Channel) error {
		return c.QueueBind(l.queue, l.RoutingKey, l.Exchange.Name, false, l.filter())
	})
}

// filter is the arguments that carry a JMS selector.
func (l *link) filter() amqp091.Table {
	if !l.JMS || l.isRabbitMQ() {
		return nil
	}
	return amqp091.Table{"x-filter-jms-selector": l.Selector}
}

func (l *link) isRabbitMQ() bool { return l.conn.Properties["product"] == "RabbitMQ" }

func (l *link) lockName() string { return l.Lock + ".esb-lock" }

// lock takes the lock for as long as the connection lasts, or returns [broker.ErrTaken].
func (l *link) lock() error {
	err := l.try(func(c *amqp091.Channel) error {
		_, err := c.QueueDeclare(l.lockName(), false, false, true, false, nil)
		return err
	})
	switch {
	case isCode(err, amqp091.ResourceLocked), l.JMS && isCode(err, amqp091.NotAllowed):
		return broker.ErrTaken
	case err != nil:
		return fmt.Errorf("%w: the queue %q, by which nodes agree on who consumes: %w", sdk.ErrUnavailable, l.lockName(), err)
	}
	return nil
}

func (l *link) unlock() error {
	return l.try(func(c *amqp091.Channel) error {
		_, err := c.QueueDelete(l.lockName(), false, false, false)
		return err
	})
}

func (l *link) Done() <-chan struct{} { return l.life.Done() }

func (l *link) Err() error { return context.Cause(l.life) }

func (l *link) Close() {
	defer time.AfterFunc(closeLimit, func() { _ = l.socket.Close() }).Stop()
	l.fail(net.ErrClosed)
	l.calling.Lock()
	defer l.calling.Unlock()
	if l.subscribed {
		// The messages are back in their places before the lock lets another node in.
		_ = l.channel.Close()
		_ = l.try(func(c *amqp091.Channel) error { _, err := l.state(c); return err })
	}
	// The broker frees a lock only some time after its connection's end.
	if l.locked {
		_ = l.unlock()
	}
	_ = l.conn.Close() // the socket's end gives back as much
	_ = l.socket.Close()
	l.running.Wait()
}

// state asks the queue itself, so that its answer also shows that it has handled all before.
func (l *link) state(c *amqp091.Channel) (amqp091.Queue, error) {
	return c.QueueDeclarePassive(l.queue, false, false, false, false, nil)
}
