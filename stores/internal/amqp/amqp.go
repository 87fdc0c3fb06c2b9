// Package amqp is a [broker.Link] over AMQP 0-9-1, to RabbitMQ, Qpid or WSO2 Message Broker.
//
// A send counts once the broker has confirmed or committed it, and has not returned it. One node
// at a time consumes in order: the one whose connection owns a lock, which is an exclusive queue.
// An exclusive consumer would not do, since a quorum queue takes it for an ordinary one.
//
// Messages go back to the broker in one way only: their channel closes. A quorum queue with no
// delivery limit puts a message that is rejected, or whose consumer is cancelled as it is on its
// way, behind all the others.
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
	callLimit  = 30 * time.Second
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
	// Prefetch, if set, is the window for good.
	Prefetch int
	Logger   *slog.Logger

	// declaring keeps a link from a quorum queue that another is still making, which refuses messages.
	declaring sync.Mutex
	// created is when a link last made Queue on RabbitMQ.
	created atomic.Pointer[time.Time]
	// inspected is the latest that a link has found out about Queue.
	inspected atomic.Pointer[queueFacts]
	// subscriber is the link that subscribed last.
	subscriber atomic.Pointer[link]
	// refusal is why the broker refused the latest subscription, if it did.
	refusal atomic.Pointer[error]
}

// Entity is a queue or an exchange.
type Entity struct {
	Name string
	// Existing forbids declaring it.
	Existing, Transient, AutoDelete bool
	// Own says that no other program declares the queue, so that esb may choose its arguments.
	Own bool
}

type link struct {
	*Config
	address string
	socket  net.Conn
	conn    *amqp091.Connection
	channel *amqp091.Channel
	queue   string
	facts   *queueFacts
	// timeouts has the broker's word when it has closed channel for a consumer's time-out.
	timeouts chan error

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
	l, err := c.connectToAny(ctx)
	if err != nil {
		return nil, err
	}
	if err := l.call(ctx, l.declare); err != nil {
		l.Close()
		return nil, fmt.Errorf("%w: at %s: %w", sdk.ErrUnavailable, l.address, err)
	}
	return l, nil
}

func (c *Config) connectToAny(ctx context.Context) (*link, error) {
	var failures []error
	for _, address := range c.Addresses {
		l, err := c.connect(ctx, address)
		switch {
		case err == nil:
			return l, nil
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
	l, wire := &link{Config: c, address: address, socket: socket, facts: new(queueFacts), timeouts: make(chan error, 1)}, socket
	l.wake = make(chan struct{}, 1)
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

// watch ends the link with its connection.
func (l *link) watch(closed chan *amqp091.Error) {
	l.running.Go(func() {
		if err := <-closed; err != nil {
			l.fail(err)
		}
	})
}

// openChannel opens the link's main channel. Its end is the link's, unless a consumer's time-out is the cause.
func (l *link) openChannel() error {
	channel, err := l.conn.Channel()
	if err != nil {
		return err
	}
	l.channel = channel
	closed := channel.NotifyClose(make(chan *amqp091.Error, 1))
	l.running.Go(func() {
		switch err := <-closed; {
		case err == nil:
		case strings.Contains(err.Reason, ackTimeoutText):
			l.timeouts <- err
			l.wakeUpkeep()
		default:
			l.fail(err)
		}
	})
	return nil
}

func (l *link) fail(err error) { l.end(explainEnd(err)) }

// call gives the library's calls the context that they lack. One that is cut ends the link. One that
// meets a consumer's time-out is made again.
func (l *link) call(ctx context.Context, do func() error) error {
	defer context.AfterFunc(ctx, func() {
		l.fail(errors.New("the broker did not answer in time"))
		_ = l.socket.Close()
	})()
	l.calling.Lock()
	defer l.calling.Unlock()
	for {
		if err := l.Err(); err != nil {
			return err
		}
		err := do()
		// Qpid closes the connection of one who asks for a lock that is taken.
		if err == nil || errors.Is(err, broker.ErrTaken) || !l.isBroken() {
			return err
		}
		select {
		case <-l.life.Done():
			return l.Err()
		case l.timedOut = <-l.timeouts:
		}
		if err := l.retake(); err != nil {
			l.fail(l.timedOut)
			return l.Err()
		}
		l.Logger.Warn("the broker took back the messages that this node held, and esb has them again", "error", withAdvice(l.timedOut))
	}
}

func (l *link) isBroken() bool { return l.conn.IsClosed() || l.channel != nil && l.channel.IsClosed() }

// callToEnd is for a call that nobody may cut, since that would take its messages from the subscription.
func (l *link) callToEnd(do func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), callLimit)
	defer cancel()
	return l.call(ctx, do)
}

// try runs a call on a channel of its own, since a refusal closes that.
func (l *link) try(do func(*amqp091.Channel) error) error {
	channel, err := l.conn.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	return withAdvice(do(channel))
}

func (l *link) isRabbitMQ() bool { return l.conn.Properties["product"] == "RabbitMQ" }

func (l *link) isQpid() bool {
	product, _ := l.conn.Properties["product"].(string)
	return strings.Contains(strings.ToLower(product), "qpid")
}

// isQpidOrMessageBroker covers Message Broker, which is built on Qpid, whatever it calls itself.
func (l *link) isQpidOrMessageBroker() bool { return l.isQpid() || l.JMS && !l.isRabbitMQ() }

func (l *link) lockName() string { return l.Lock + ".esb-lock" }

// lock takes the lock for as long as the connection lasts, or returns [broker.ErrTaken].
func (l *link) lock() error {
	err := l.try(func(c *amqp091.Channel) error {
		_, err := c.QueueDeclare(l.lockName(), false, false, true, false, nil)
		return err
	})
	switch {
	case isCode(err, amqp091.ResourceLocked), l.isQpidOrMessageBroker() && isCode(err, amqp091.NotAllowed):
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
	if l.deliver != nil {
		l.giveBack()
	}
	// The broker frees a lock only some time after its connection's end.
	if l.locked {
		_ = l.unlock()
	}
	_ = l.conn.Close() // the socket's end gives back as much
	_ = l.socket.Close()
	l.calling.Unlock()
	l.running.Wait()
	l.consuming.Wait()
	l.stopRenewing()
}

// state asks the queue itself for its depth and its consumers.
func (l *link) state(c *amqp091.Channel) (amqp091.Queue, error) {
	return c.QueueDeclarePassive(l.queue, false, false, false, false, nil)
}
