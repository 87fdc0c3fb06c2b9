package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/esb/esb/sdk"
)

// consumer holds leases. They live in memory only, so after a crash every file is waiting again.
type consumer struct {
	*store
	ended bool
}

func (c *consumer) Receive(ctx context.Context, limit int) ([]sdk.Lease, error) {
	for ctx.Err() == nil {
		c.mu.Lock()
		leases, err := c.lease(limit)
		changed := c.changed
		c.mu.Unlock()
		if len(leases) > 0 || err != nil {
			return leases, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// lease takes the oldest messages, or none if it fails.
func (c *consumer) lease(limit int) (leases []sdk.Lease, err error) {
	if c.ended || c.closed {
		return nil, errClosed
	}
	size := 0
	for _, n := range c.waiting {
		if len(leases) == limit || size >= sdk.MaxBatchBytes {
			break
		}
		data, err := os.ReadFile(c.path(n))
		if err != nil {
			return nil, err
		}
		l := sdk.Lease{Receipt: n, Record: new(sdk.Record)}
		if l.Unreadable = l.Record.UnmarshalBinary(data); l.Unreadable != nil {
			l.Record = &sdk.Record{Body: data}
		}
		leases, size = append(leases, l), size+l.Record.Size()
	}
	for _, l := range leases {
		c.leased[l.Receipt] = c
	}
	c.waiting = c.waiting[len(leases):]
	return leases, nil
}

func (c *consumer) Ack(_ context.Context, receipts []sdk.Receipt) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range receipts {
		if c.leased[n] != c {
			return fmt.Errorf("message %d is not leased to this consumer", n)
		}
		if err := os.Remove(c.path(n)); err != nil {
			return err
		}
		delete(c.leased, n)
	}
	return syncDir(c.dir)
}

func (c *consumer) Release(_ context.Context, receipts []sdk.Receipt) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(receipts)
	return nil
}

func (c *consumer) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	c.release(slices.Collect(maps.Keys(c.leased)))
	return nil
}

// release puts back those of the messages that this consumer holds.
func (c *consumer) release(receipts []sdk.Receipt) {
	for _, n := range receipts {
		if c.leased[n] == c {
			delete(c.leased, n)
			c.waiting = append(c.waiting, n)
		}
	}
	slices.Sort(c.waiting)
	c.wake()
}
