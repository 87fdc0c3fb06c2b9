package delivery

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// emptyAtLatest is how long a store gets that gives nothing, though it counts more than the loop holds.
const emptyAtLatest = 10 * time.Second

var errEmpty = errors.New("the store is empty")

// receive waits for leases, and reads from them what the scheduler needs.
func (c *connection) receive(r *scheduler.Receive) event {
	leases, err := c.awaitLeases(r)
	if errors.Is(err, errEmpty) {
		return c.scheduler.FoundEmpty
	}
	if err != nil && c.waits.Err() == nil {
		c.lose(fmt.Errorf("receiving: %w", err))
	}
	messages := make([]*scheduler.Message, len(leases))
	for i, lease := range leases {
		messages[i] = c.messageOf(lease, r.From)
	}
	return func(now time.Time) {
		c.received = c.received || r.From == scheduler.Queued && len(messages) > 0
		c.scheduler.Received(now, r.From, messages)
	}
}

// awaitLeases returns neither leases nor an error if it is cut short.
func (c *connection) awaitLeases(r *scheduler.Receive) ([]sdk.Lease, error) {
	c.mu.Lock()
	ctx := c.taking
	c.mu.Unlock()
	if r.UntilEmpty {
		watched, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		go func() {
			c.awaitEmpty(watched)
			cancel(errEmpty)
		}()
		ctx = watched
	}
	leases, err := c.consumers[r.From].Receive(ctx, r.Limit)
	cutShort := ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)))
	switch {
	case cutShort && errors.Is(context.Cause(ctx), errEmpty):
		return nil, errEmpty
	case cutShort:
		return nil, nil
	case err != nil:
		return nil, err
	case len(leases) == 0 || slices.ContainsFunc(leases, func(l sdk.Lease) bool { return l.Record == nil }):
		return nil, errors.New("the store answered with neither a message nor an error")
	}
	return leases, nil
}

// awaitEmpty returns when a Receive that is still waiting shows the queue to be empty.
func (c *connection) awaitEmpty(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, emptyAtLatest)
	defer cancel()
	counter := c.config.Counter
	for sleep(ctx, scheduler.EmptyAfter) && counter != nil {
		c.mu.Lock()
		held := c.scheduler.InStore()
		c.mu.Unlock()
		if depth, err := counter.Count(ctx); err != nil || depth.Messages-depth.Deferred <= held {
			return
		}
	}
}

func (c *connection) messageOf(lease sdk.Lease, from scheduler.Origin) *scheduler.Message {
	m := &scheduler.Message{Lease: lease}
	if from == scheduler.Due {
		m.Key = lease.Lane // The store remembers the key of a deferred message.
	}
	if lease.Unreadable != nil {
		return m // It must be parked as it is, and so is never deferred behind a key.
	}
	// A flow that stores the message elsewhere must not pass its count on.
	if lease.Record.Attempts() != "" {
		m.Attempts = message.AttemptsOf(lease.Record)
		m.Lease.Record = lease.Record.WithAttempts("")
	}
	if c.config.Key != nil && from == scheduler.Queued {
		m.Key = c.orderingKey(m.Lease.Record)
	}
	return m
}

// orderingKey returns a digest of a message's key, which is short and tells a store nothing. Messages
// whose key cannot be evaluated share the empty one, which keeps them in order among themselves.
func (c *connection) orderingKey(r *sdk.Record) string {
	var key string
	err := c.retryWhileBusy(c.waits, r, func(reserve int64) (err error) {
		key, err = c.evaluateKey(r, reserve)
		return err
	})
	// A shortage is left only if the connection is ending, and then no message is tried.
	if err != nil && !errors.Is(err, budget.ErrBusy) {
		c.log.Warn("ordering.key cannot be evaluated, so the message is ordered with those that have no key",
			"id", r.ID, "error", clip(err.Error()))
	}
	return digestOfKey(key)
}

// digestOfKey is stored with deferred messages, so it never changes.
func digestOfKey(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:16])
}
