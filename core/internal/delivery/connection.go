package delivery

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/sdk"
)

// provenAfter is how long a consumer that receives nothing must last to show that the store is there.
const provenAfter = 10 * time.Second

var errRevoked = errors.New("the store took its messages back")

// connection is the life of a processor's consumers: that of the queue, and that of the deferred
// messages that are due.
type connection struct {
	*Loop
	// startedIn is the activation that it began in.
	startedIn int
	consumers map[scheduler.Origin]sdk.Consumer
	// revoked has a channel for each consumer whose leases can be taken back.
	revoked [scheduler.OriginCount]<-chan struct{}
	leases  leaseCheck
	// working counts the goroutines that carry out actions.
	working sync.WaitGroup

	// Each context is a child of the one before, since a connection winds down in the opposite order.
	// attempts bounds actions in flight; waits, all else that is done for a message; taking, the
	// calls for new messages. A pause cancels taking alone.
	attempts, waits         context.Context
	stopAttempts, stopWaits context.CancelFunc
	// writes outlasts them all, so that an attempt that succeeds as it is cancelled is acknowledged.
	writes     context.Context
	stopWrites context.CancelFunc
	// done is closed once the scheduler needs the consumers no longer.
	done     chan struct{}
	markDone func()

	// The rest is guarded by the loop's mu.
	taking     context.Context
	stopTaking context.CancelFunc
	// activeIn is the latest activation that it worked in.
	activeIn int
	// scheduling is set while the scheduler is open for this connection.
	scheduling bool
	alarm      *time.Timer
	alarmAt    time.Time
	// charged is what the account has been told of the held messages.
	charged int

	// These say whether a Receive from the queue has succeeded, an Ack to it has, and a write has failed.
	received, acknowledged, writeFailed bool
	closed                              bool
	// unconfirmed counts, at the end, the messages that were handed off and may still be in the store.
	unconfirmed int64
	// err is why the consumers were lost.
	err error
}

// newConnection is called with mu held, while the processor is active.
func newConnection(l *Loop) *connection {
	c := &connection{Loop: l, startedIn: l.activations, done: make(chan struct{})}
	c.markDone = sync.OnceFunc(func() { close(c.done) })
	c.attempts, c.stopAttempts = context.WithCancel(l.alive)
	c.waits, c.stopWaits = context.WithCancel(c.attempts)
	c.writes, c.stopWrites = context.WithCancel(context.Background())
	c.obey()
	return c
}

// run consumes, after a delay, until an order ends the connection or err does. It reports whether the
// store proved usable.
func (c *connection) run(delay time.Duration) (reached bool, err error) {
	defer c.stopAttempts()
	if err := c.open(delay); err != nil {
		if c.waits.Err() != nil {
			err = nil
		}
		c.close()
		return false, err
	}
	opened := time.Now()
	c.schedule()

	select {
	case <-c.done:
	case <-c.attempts.Done():
	case <-c.revoked[scheduler.Queued]:
		c.lose(errRevoked)
	case <-c.revoked[scheduler.Due]:
		c.lose(errRevoked)
	}
	lasted := time.Since(opened)
	select {
	case <-c.done:
	case <-time.After(flushGrace):
	}
	c.close()
	c.working.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.unschedule()
	return c.acknowledged || !c.writeFailed && (c.received || lasted >= provenAfter), c.err
}

func (c *connection) open(delay time.Duration) error {
	if !sleep(c.waits, delay) {
		return c.waits.Err()
	}
	// A rebalance may be how this node learns that another has been told to stop.
	if c.config.Shared != nil {
		if err := c.sync(c.waits); err != nil {
			return err
		}
	}
	c.consumers = map[scheduler.Origin]sdk.Consumer{}
	if err := c.consume(scheduler.Queued, sdk.TakesQueued); err != nil {
		return err
	}
	c.leases = newLeaseCheck(c.consumers[scheduler.Queued])
	if c.config.Deferred == nil {
		return nil
	}
	if c.config.Key != nil && c.plan.Batch > 1 {
		return c.consume(scheduler.Due, sdk.TakesDueRuns)
	}
	return c.consume(scheduler.Due, sdk.TakesDue)
}

func (c *connection) consume(origin scheduler.Origin, takes sdk.Takes) error {
	if err := c.waits.Err(); err != nil {
		return err
	}
	consumer, err := c.config.Source.Consume(c.waits, sdk.ConsumerConfig{
		Name:       c.config.Name,
		Ordered:    c.plan.Workers <= 1 || c.config.Key != nil,
		MaxRepeats: c.scheduler.MaxRepeats(),
		Takes:      takes,
	})
	switch {
	case err != nil:
		return err
	case consumer == nil:
		return errors.New("the store answered with neither a consumer nor an error")
	}
	c.consumers[origin] = consumer
	if r, ok := consumer.(sdk.Revocable); ok {
		c.revoked[origin] = r.Revoked()
	}
	return nil
}

// schedule sets the scheduler to work on the consumers.
func (c *connection) schedule() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.scheduling = true
	c.storeAway = scheduler.Waiting{}
	c.scheduler.Open(time.Now())
	if c.waits.Err() != nil {
		c.scheduler.End()
	}
	c.proceed()
}

// unschedule is called with mu held, once no action is under way.
func (c *connection) unschedule() {
	c.scheduling = false
	if c.alarm != nil {
		c.alarm.Stop()
	}
	c.charge(0)
	c.unconfirmed = c.scheduler.Close()
	if c.unconfirmed > 0 {
		c.log.Warn("delivered messages were not acknowledged, and may be delivered again", "store", c.config.Store, "messages", c.unconfirmed)
	}
}

func (c *connection) close() {
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	c.stopWrites()
	for _, consumer := range c.consumers {
		if err := consumer.Close(); err != nil {
			c.log.Debug("closing the consumer failed", "store", c.config.Store, "error", err)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.changed.Broadcast()
}

// obey brings the connection into the loop's new state. The caller holds mu.
func (c *connection) obey() {
	switch {
	case c.state.State == Active:
		if c.waits.Err() == nil {
			c.taking, c.stopTaking = context.WithCancel(c.waits)
			c.activeIn = c.activations
		}
	case c.state.State == Paused && c.scheduling:
		c.stopTaking()
	default:
		c.endWithin(attemptGrace)
	}
	c.proceed()
}

// end lets no attempt start, and interrupts every wait. The caller holds mu, and then calls proceed
// unless the consumers are being closed.
func (c *connection) end() {
	c.stopWaits()
	if c.scheduling {
		c.scheduler.End()
	}
	c.changed.Broadcast()
}

// endWithin is end, and cancels the attempts that outlast a grace.
func (c *connection) endWithin(grace time.Duration) {
	c.end()
	time.AfterFunc(grace, c.stopAttempts)
}

// lose ends a connection whose leases can no longer be relied on, and cancels the work on them.
func (c *connection) lose(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waits.Err() == nil {
		c.err = err
	} else if c.err == nil {
		c.log.Warn("processor cannot use its store", "store", c.config.Store, "error", clip(err.Error()))
	}
	c.end()
	c.stopAttempts()
	c.proceed()
}

// settle waits, for a bounded time, until the connection has done what a pause or a deactivation asks.
func (c *connection) settle() {
	if c == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), attemptGrace+flushGrace+closeGrace)
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.await(ctx, func() bool {
		return c.closed || c.waits.Err() == nil && (c.state.State == Active || c.scheduler.Settled())
	})
}

// await returns true once a condition holds, or false if ctx ends first. The caller holds mu.
func (l *Loop) await(ctx context.Context, holds func() bool) bool {
	stop := context.AfterFunc(ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.changed.Broadcast()
	})
	defer stop()
	for !holds() {
		if ctx.Err() != nil {
			return false
		}
		l.changed.Wait()
	}
	return true
}
