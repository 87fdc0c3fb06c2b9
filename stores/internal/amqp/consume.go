package amqp

import (
	"context"
	"errors"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/stores/internal/broker"
)

// giveBackLimit bounds each of the two waits as a subscription ends.
const giveBackLimit = 500 * time.Millisecond

// subscription is a link's state once it consumes. The link's calling guards it, but for the part under mu.
type subscription struct {
	deliver func(*broker.Message)
	locked  bool
	// wake has the upkeep look at the window.
	wake chan struct{}
	// started counts the consumers so far.
	started int
	// waiting is how many messages the queue had ready when it was last asked.
	waiting int
	lastAck time.Time
	// timedOut is the broker's word on the latest time-out.
	timedOut error
	// consuming counts the goroutines that take the consumers' deliveries.
	consuming sync.WaitGroup
	shield
	renewer

	mu sync.Mutex
	// window is how many messages the store wants to hold.
	window int
	// live is the consumer that gets messages, and retired are those before it that still hold some.
	live    *consumer
	retired []*consumer
	// unacked is by serial.
	unacked    map[uint64]*heldMessage
	lastSerial uint64
	// awaited are those among them that are yet to be taken again, after a time-out.
	awaited []*heldMessage
	// renewed are the serials of messages that have been written again, and are yet to be acknowledged.
	renewed []uint64
	// arrived is closed and replaced with each delivery.
	arrived chan struct{}
}

func (l *link) Subscribe(ctx context.Context, exclusive bool, window int, deliver func(*broker.Message)) error {
	if l.Selector != "" && l.isRabbitMQ() {
		return errors.New("RabbitMQ would pass over transport.jms.MessageSelector; remove it, and use a <filter>")
	}
	err := l.call(ctx, func() error { return l.subscribe(exclusive, window, deliver) })
	switch {
	case isCode(err, amqp091.AccessRefused):
		l.refusal.Store(&err)
	case err == nil, errors.Is(err, broker.ErrTaken):
		l.refusal.Store(nil)
	}
	return err
}

func (l *link) subscribe(exclusive bool, window int, deliver func(*broker.Message)) error {
	if exclusive {
		if err := l.lock(); err != nil {
			return err
		}
		l.locked = true
	}
	l.deliver = deliver
	l.window = window
	l.unacked = map[uint64]*heldMessage{}
	l.arrived = make(chan struct{})
	if err := l.prepareToConsume(); err != nil {
		return err
	}
	if err := l.startConsumer(l.wantedPrefetch()); err != nil {
		return err
	}
	l.subscriber.Store(l)
	l.running.Go(l.upkeep)
	return nil
}

func (l *link) prepareToConsume() error {
	// A queue that is deleted ends its consumers, and not their channel.
	cancelled := l.channel.NotifyCancel(make(chan string, 1))
	l.running.Go(func() {
		for range cancelled {
			l.fail(errors.New("the broker cancelled the consumer; its queue may have been deleted"))
		}
	})
	// Acknowledgements go in transactions. That makes a batch of them one write to a quorum queue's
	// log, gives them an answer, and is what the shield is made of.
	return l.channel.Tx()
}

// upkeep does what no call of the store's brings about.
func (l *link) upkeep() {
	ticker := time.NewTicker(shieldInterval)
	defer ticker.Stop()
	for {
		step := l.fitWindow
		select {
		case <-l.life.Done():
			return
		case <-l.wake:
		case <-ticker.C:
			step = l.raiseShield
		}
		err := l.callToEnd(func() error {
			if l.channel.IsClosed() {
				return amqp091.ErrClosed
			}
			if err := l.ackRenewed(); err != nil {
				return err
			}
			return step()
		})
		if err != nil {
			l.fail(err)
		}
	}
}

func (l *link) wakeUpkeep() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// arrive counts a message only once the store has it, so the next consumer's cannot overtake it.
func (l *link) arrive(c *consumer, d amqp091.Delivery) {
	held := &heldMessage{tag: d.DeliveryTag, consumer: c, fingerprint: fingerprint(d)}
	if l.arriveAgain(c, d, held.fingerprint) {
		return
	}
	l.mu.Lock()
	l.lastSerial++
	held.serial = l.lastSerial
	l.unacked[held.serial] = held
	l.mu.Unlock()

	renewed := l.renewIfWorn(d)
	if !renewed {
		m := l.received(d)
		m.Token = held.serial
		l.deliver(m)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if renewed {
		l.renewed = append(l.renewed, held.serial)
		l.wakeUpkeep()
	}
	l.countArrival(c)
}

// countArrival is called with mu held.
func (l *link) countArrival(c *consumer) {
	c.received++
	l.widenIfFull()
	close(l.arrived)
	l.arrived = make(chan struct{})
}

func (l *link) Ack(ctx context.Context, tokens []any) error {
	serials := make([]uint64, len(tokens))
	for i, token := range tokens {
		serials[i] = token.(uint64)
	}
	return l.call(ctx, func() error {
		if err := l.fitWindowBeforeAck(); err != nil {
			return err
		}
		if err := l.commit(serials); err != nil {
			return err
		}
		// RabbitMQ answers a commit before the queue has seen it.
		_, err := l.askQueue()
		return err
	})
}

// commit removes messages from the queue. It is the only place that commits on the consuming channel.
func (l *link) commit(serials []uint64) error {
	var all []*heldMessage
	l.mu.Lock()
	for _, serial := range serials {
		// A call that is made again may have committed the first time.
		if held := l.unacked[serial]; held != nil {
			all = append(all, held)
		}
	}
	stale := len(l.awaited) > 0
	l.mu.Unlock()
	if all == nil {
		return nil
	}
	// An old channel's tags stand for other messages on this one.
	if stale {
		return errNotRetaken
	}
	if err := l.lowerShield(); err != nil {
		return err
	}
	for _, held := range all {
		if err := l.channel.Ack(held.tag, false); err != nil {
			return err
		}
	}
	if err := l.channel.TxCommit(); err != nil {
		return err
	}
	l.forget(all)
	l.lastAck = time.Now()
	return l.restoreShield(all)
}

func (l *link) Ping(ctx context.Context) error {
	return l.call(ctx, func() error {
		_, err := l.askQueue()
		return err
	})
}

// askQueue returns the queue's state, and notes how many messages wait in it.
func (l *link) askQueue() (amqp091.Queue, error) {
	q, err := l.state(l.channel)
	l.waiting = q.Messages
	if l.CountsDelivered() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting = max(q.Messages-len(l.unacked), 0)
	}
	return q, err
}

// giveBack returns once the messages are back in the queue, so that the next to take the lock finds them there.
func (l *link) giveBack() {
	_ = l.ackRenewed() // If that fails, they are there twice.
	if l.facts.mayBeQuorum() {
		l.awaitAcksApplied()
	}
	before, err := l.state(l.channel)
	_ = l.channel.Close() // If that fails, the connection's end does the same.
	if err != nil {
		return
	}
	others := max(before.Consumers-l.consumersAtBroker(), 0)
	_ = l.try(func(c *amqp091.Channel) error {
		l.awaitConsumersGone(c, others)
		return nil
	})
}

// awaitConsumersGone waits a bounded time until the queue has no more than so many.
func (l *link) awaitConsumersGone(c *amqp091.Channel, left int) {
	deadline := time.Now().Add(giveBackLimit)
	for time.Now().Before(deadline) {
		q, err := l.state(c)
		if err != nil || q.Consumers <= left {
			return
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// awaitAcksApplied gives a quorum queue time. While it is behind, the channel holds acknowledgements
// back, and forgets them if it closes. Only the messages that come in their place show that it is not.
func (l *link) awaitAcksApplied() {
	limit := giveBackLimit
	if l.waiting == 0 {
		limit /= 10
	}
	l.awaitSaturation(limit - time.Since(l.lastAck))
}
