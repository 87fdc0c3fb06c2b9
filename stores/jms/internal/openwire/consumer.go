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
	held map[*receipt]struct{} // unacknowledged; kept for topics only
	owed bool                  // a nudge waits for a message to name
}

const (
	ackDelivered  = 0
	ackIndividual = 4

	browseAhead = 32
)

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
		acking: make(chan struct{}, 1), held: map[*receipt]struct{}{},
	}
	e := c.command(typeConsumerInfo, true)
	c.consumerID(&e.encoder, consumer.number)
	e.bool(browser)
	e.destination(s.Destination)
	e.int32(int32(s.Prefetch))
	e.zeros(4)   // maxPending
	e.bool(true) // dispatchAsync
	e.string("selector", s.Selector)
	e.zeros(1) // clientId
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

func (s *Consumer) remove() {
	s.conn.mu.Lock()
	delete(s.conn.consumers, s.number)
	s.conn.mu.Unlock()
	s.conn.undo(s.removal())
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
	if s.destination.Topic {
		s.mu.Lock()
		s.held[m.receipt] = struct{}{}
		if s.owed {
			s.owed = false
			// If this fails, the next acknowledgement does the same work.
			s.conn.running.Go(func() { _ = s.nudge(context.Background()) })
		}
		s.mu.Unlock()
	}
	s.deliver(m)
}

func (s *Consumer) ack(r *receipt, kind byte, count int32, awaited bool, transaction int64) *command {
	e := s.conn.command(typeAck, awaited)
	e.raw(r.destination)
	if transaction == 0 {
		e.zeros(1)
	} else {
		s.conn.transactionID(&e.encoder, transaction)
	}
	s.conn.consumerID(&e.encoder, s.number)
	e.byte(kind)
	e.raw(r.id) // the first too, since null means "from the oldest"
	e.raw(r.id)
	e.int32(count)
	e.zeros(1) // poisonCause
	return e
}

// Ack removes messages from the broker, in any order. Nil means that the broker
// has confirmed it. It reads none of the messages' exported fields.
func (s *Consumer) Ack(ctx context.Context, messages []*Message) error {
	if len(messages) == 0 {
		return nil
	}
	// A transaction has the broker update its index once for them all.
	var transaction int64
	var acks []*command
	if len(messages) >= fewestAcksTogether {
		transaction = s.conn.serial.Add(1)
		acks = append(acks, s.conn.transaction(transaction, begin))
	}
	for i, m := range messages {
		// The broker would confirm such an acknowledgement and do nothing.
		if m.receipt == nil || m.receipt.consumer != s {
			return errors.New("the message was not delivered to this consumer")
		}
		// The broker works in order, so the last one's sync covers them all.
		acks = append(acks, s.ack(m.receipt, ackIndividual, 1, transaction == 0 && i == len(messages)-1, transaction))
	}
	if transaction != 0 {
		acks = append(acks, s.conn.transaction(transaction, commit))
	}
	if err := s.conn.acquire(ctx, s.acking); err != nil {
		return err
	}
	replies, err := s.conn.start(ctx, acks...)
	if err == nil {
		s.mu.Lock()
		for _, m := range messages {
			delete(s.held, m.receipt)
		}
		s.mu.Unlock()
	}
	<-s.acking
	if err != nil {
		return err
	}
	return s.conn.await(ctx, replies[0])
}

// SetPrefetch changes how many messages may be unacknowledged. Raising it
// brings more at once.
func (s *Consumer) SetPrefetch(ctx context.Context, n int) error {
	if err := checkPrefetch(n); err != nil {
		return err
	}
	e := s.conn.command(typeConsumerControl, true)
	e.destination(s.destination)
	e.bool(false) // close
	s.conn.consumerID(&e.encoder, s.number)
	e.int32(int32(n))
	e.zeros(3) // flush, start, stop
	if err := s.conn.call(ctx, e); err != nil || !s.destination.Topic {
		return err
	}
	return s.nudge(ctx)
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
	for held = range s.held {
		break
	}
	s.owed = held == nil
	s.mu.Unlock()
	if held == nil {
		<-s.acking
		return nil
	}
	replies, err := s.conn.start(ctx, s.ack(held, ackDelivered, 0, true, 0))
	<-s.acking
	if err != nil {
		return err
	}
	for _, r := range replies {
		err = cmp.Or(err, s.conn.await(ctx, r))
	}
	return err
}

// Browse shows the messages that a selector picks from a queue to visit, on the caller's goroutine, until
// their end or until visit returns false. It removes none. A broker short of
// memory ends early, so a count is only a floor.
func (c *Conn) Browse(ctx context.Context, queue, selector string, visit func(*Message) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	arrived := make(chan *Message, 2*browseAhead)
	s := Subscription{Destination: Destination{Name: queue}, Selector: selector, Prefetch: browseAhead}
	browser, err := c.subscribe(ctx, s, true, func(m *Message) {
		select {
		case arrived <- m:
		default:
			cancel(errors.New("the broker sent a browser more than its prefetch"))
		}
	})
	if err != nil {
		return err
	}
	defer browser.remove()
	for ctx.Err() == nil {
		select {
		case m := <-arrived:
			if m == nil {
				return context.Cause(ctx)
			}
			ack := browser.ack(m.receipt, ackIndividual, 1, false, 0)
			if !visit(m) {
				return nil
			}
			if err := c.call(ctx, ack); err != nil && ctx.Err() == nil {
				return err
			}
		case <-ctx.Done():
		case <-c.done:
			return c.Err()
		}
	}
	return context.Cause(ctx)
}
