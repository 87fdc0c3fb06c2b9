package openwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
)

// Subscription says what a consumer receives.
type Subscription struct {
	Destination Destination
	Selector    string
	// Durable names a durable subscription to a topic. The broker deletes its
	// backlog when its topic, Selector or NoLocal changes.
	Durable            string
	NoLocal, Exclusive bool
	// BareName has Artemis look for Durable under its name alone, and not under the client id too.
	BareName bool
	// Prefetch is how many messages may be unacknowledged. With 0 none comes
	// until SetPrefetch.
	Prefetch int
}

// Consumer is a subscription on one connection, and ends with it.
type Consumer struct {
	conn        *Conn
	number      int64
	destination Destination
	browser     bool
	deliver     func(*Message)

	// acking is a lock that keeps a nudge from naming a message that has been
	// acknowledged, which the broker treats as an error.
	acking chan struct{}

	mu   sync.Mutex
	held []*receipt // unacknowledged, oldest first
	owed bool       // a nudge waits for a message to name
	// These serve grant.
	prefetch int
	withheld bool
}

// Consume subscribes. deliver runs on the connection's reader, in order, and
// must not block. It may be called before Consume returns.
func (c *Conn) Consume(ctx context.Context, s Subscription, deliver func(*Message)) (*Consumer, error) {
	return c.subscribe(ctx, s, false, deliver)
}

func checkPrefetch(n int) error {
	if n < 0 || n > math.MaxInt32 {
		return fmt.Errorf("a prefetch of %d is out of range", n)
	}
	return nil
}

func (c *Conn) subscribe(ctx context.Context, s Subscription, browser bool, deliver func(*Message)) (*Consumer, error) {
	if s.Destination.Name == "" {
		return nil, errNoDestination
	}
	if s.Durable != "" && !s.Destination.Topic {
		return nil, errors.New("a durable subscription needs a topic")
	}
	if err := checkPrefetch(s.Prefetch); err != nil {
		return nil, err
	}
	consumer := &Consumer{
		conn: c, number: c.serial.Add(1), destination: s.Destination, browser: browser, deliver: deliver,
		acking: make(chan struct{}, 1),
	}
	e := c.command(typeConsumerInfo, true)
	c.consumerID(&e.encoder, consumer.number)
	e.bool(browser)
	e.destination(s.Destination)
	e.int32(int32(s.Prefetch))
	e.zeros(4)   // maxPending
	e.bool(true) // dispatchAsync
	e.string("selector", s.Selector)
	e.string("client id", c.consumerClientID(s))
	e.string("subscription's name", s.Durable)
	e.bool(s.NoLocal)
	e.bool(s.Exclusive)
	e.zeros(8) // retroactive to networkPath

	c.mu.Lock()
	c.consumers[consumer.number] = consumer
	c.mu.Unlock()
	if err := c.call(ctx, e); err != nil {
		consumer.remove() // the broker may yet accept it
		return nil, err
	}
	return consumer, nil
}

func (c *Conn) consumer(number int64) *Consumer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.consumers[number]
}

func (s *Consumer) removal() *command {
	e := s.conn.command(typeRemove, true)
	s.conn.consumerID(&e.encoder, s.number)
	e.int64(noneDelivered)
	return e
}

// Close gives back what is unacknowledged, which does not count as a delivery.
// After nil, the deliver function is not running, and is not called again.
func (s *Consumer) Close(ctx context.Context) error {
	s.forget()
	return s.conn.call(ctx, s.removal())
}

// remove is a Close that does not wait.
func (s *Consumer) remove() {
	s.forget()
	s.conn.undo(s.removal())
}

func (s *Consumer) forget() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	delete(s.conn.consumers, s.number)
}

// receive runs on the reader. A nil message ends a browse.
func (s *Consumer) receive(m *Message) {
	if m == nil {
		if s.browser {
			s.deliver(nil)
		}
		return
	}
	m.receipt.consumer = s
	m.receipt.expires = !m.Expiration.IsZero()
	if s.browser && s.conn.IsArtemis() {
		m.Redeliveries++ // It takes one off for this delivery, though it has counted none.
	}
	s.mu.Lock()
	if !s.browser {
		s.held = append(s.held, m.receipt)
	}
	if s.owed {
		s.owed = false
		// If this fails, the next acknowledgement does the same work.
		s.conn.running.Go(func() { _ = s.nudge(context.Background()) })
	}
	s.mu.Unlock()
	s.deliver(m)
}

// SetPrefetch changes how many messages may be unacknowledged. Raising it
// brings more at once.
func (s *Consumer) SetPrefetch(ctx context.Context, n int) error {
	if err := checkPrefetch(n); err != nil {
		return err
	}
	if s.conn.IsArtemis() {
		s.mu.Lock()
		s.prefetch = n
		s.mu.Unlock()
		return s.grant(ctx)
	}
	if err := s.conn.call(ctx, s.control(n)); err != nil || !s.destination.Topic {
		return err
	}
	return s.nudge(ctx)
}

func (s *Consumer) control(prefetch int) *command {
	e := s.conn.command(typeConsumerControl, true)
	e.destination(s.destination)
	e.bool(false) // close
	s.conn.consumerID(&e.encoder, s.number)
	e.int32(int32(prefetch))
	e.zeros(3) // flush, start, stop
	return e
}

// nudge makes a topic look at its window again, which it does only on an
// acknowledgement or a new message. A "delivered" acknowledgement with a count
// of 0 changes nothing else, but it must name a message that is held.
func (s *Consumer) nudge(ctx context.Context) error {
	if err := s.conn.acquire(ctx, s.acking); err != nil {
		return err
	}
	var held *receipt
	s.mu.Lock()
	if len(s.held) > 0 {
		held = s.held[0]
	}
	s.owed = held == nil
	s.mu.Unlock()
	if held == nil {
		<-s.acking
		return nil
	}
	replies, err := s.conn.start(ctx, s.ack(held, held, ackDelivered, 0, true, 0))
	<-s.acking
	if err != nil {
		return err
	}
	for _, r := range replies {
		err = cmp.Or(err, s.conn.await(ctx, r))
	}
	return err
}
