package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/esb/esb/sdk"
)

// consumer uses sequence numbers as receipts.
type consumer struct {
	q      *Queue
	handle *Handle
	leases map[uint64]Ticket // nil once closed
	done   chan struct{}
}

func (c *consumer) Receive(ctx context.Context, limit int) ([]sdk.Lease, error) {
	if limit < 1 {
		return nil, fmt.Errorf("receive: the limit is %d; it must be at least 1", limit)
	}
	for ctx.Err() == nil {
		leases, freed, err := c.lease(limit)
		if freed == nil {
			return leases, err
		}
		select {
		case <-freed:
		case <-c.done:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// lease returns leases, or else a channel to wait on, or else an error.
func (c *consumer) lease(limit int) ([]sdk.Lease, <-chan struct{}, error) {
	q := c.q
	q.lending.Lock()
	defer q.lending.Unlock()
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.leases == nil {
		return nil, nil, ErrClosed
	}
	if len(q.free) == 0 {
		if q.freed == nil {
			q.freed = make(chan struct{})
		}
		return nil, q.freed, nil
	}
	oldest := q.free.First(0, limit)

	q.mu.Unlock()
	entries, err := q.backend.Load(oldest)
	q.mu.Lock()

	if c.leases == nil {
		return nil, nil, ErrClosed
	}
	if err != nil {
		return nil, nil, err
	}
	leases := make([]sdk.Lease, len(entries))
	for i, e := range entries {
		q.free.Remove(e.Seq)
		c.leases[e.Seq] = e.Ticket
		leases[i] = sdk.Lease{Receipt: sdk.Receipt(e.Seq), Record: e.Record, Unreadable: e.Unreadable}
	}
	return leases, nil, nil
}

// take ends the leases, or none if one of them is not this consumer's.
func (c *consumer) take(receipts []sdk.Receipt) ([]Ticket, error) {
	if c.leases == nil {
		return nil, ErrClosed
	}
	for _, r := range receipts {
		if _, leased := c.leases[uint64(r)]; !leased {
			return nil, fmt.Errorf("receipt %d is not a lease of this consumer", r)
		}
	}
	tickets := make([]Ticket, 0, len(receipts))
	for _, r := range receipts {
		if t, leased := c.leases[uint64(r)]; leased {
			delete(c.leases, t.Seq)
			tickets = append(tickets, t)
		}
	}
	return tickets, nil
}

// MaxRemove is the most tickets that a backend is given at once.
const MaxRemove = 1024

func (c *consumer) Ack(ctx context.Context, receipts []sdk.Receipt) error {
	// While they are being removed the records belong to nobody, so a Close cannot hand them out again.
	c.q.mu.Lock()
	tickets, err := c.take(receipts)
	c.q.mu.Unlock()
	for err == nil && len(tickets) > 0 {
		n := min(len(tickets), MaxRemove)
		if err = c.q.backend.Remove(tickets[:n]); err == nil {
			tickets = tickets[n:]
		} else if errors.Is(err, sdk.ErrFull) {
			// To fail would have the same messages delivered over and over while the disk is full.
			select {
			case <-time.After(100 * time.Millisecond):
				err = nil
			case <-ctx.Done():
				err = errors.Join(ctx.Err(), err)
			case <-c.done:
			}
		}
	}
	if err != nil {
		c.giveBack(tickets)
	}
	return err
}

func (c *consumer) giveBack(tickets []Ticket) {
	c.q.mu.Lock()
	defer c.q.mu.Unlock()
	for _, t := range tickets {
		if c.leases != nil {
			c.leases[t.Seq] = t
		} else {
			c.q.makeFree(Run{t.Seq, t.Seq + 1})
		}
	}
}

func (c *consumer) Release(_ context.Context, receipts []sdk.Receipt) error {
	c.q.mu.Lock()
	defer c.q.mu.Unlock()
	tickets, err := c.take(receipts)
	for _, t := range tickets {
		c.q.makeFree(Run{t.Seq, t.Seq + 1})
	}
	return err
}

func (c *consumer) Close() error {
	c.q.mu.Lock()
	defer c.q.mu.Unlock()
	c.end()
	return nil
}

func (c *consumer) end() {
	if c.leases == nil {
		return
	}
	for _, seq := range slices.Sorted(maps.Keys(c.leases)) {
		c.q.makeFree(Run{seq, seq + 1})
	}
	c.leases = nil
	delete(c.handle.consumers, c)
	close(c.done)
}
