package queue

import (
	"cmp"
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
	takes  sdk.Takes
	leases map[uint64]Ticket // nil once closed
	done   chan struct{}
}

func (c *consumer) Receive(ctx context.Context, limit int) ([]sdk.Lease, error) {
	if limit < 1 {
		return nil, fmt.Errorf("receive: the limit is %d; it must be at least 1", limit)
	}
	lease := c.leaseDeferred
	if c.takes == sdk.TakesQueued {
		lease = c.leaseQueued
	}
	for ctx.Err() == nil {
		leases, retry, err := lease(limit)
		if len(leases) > 0 || err != nil {
			return leases, err
		}
		select {
		case <-retry.changed:
		case <-retry.due:
		case <-c.done:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// wakeUp says when to try again for a lease.
type wakeUp struct {
	changed <-chan struct{}
	due     <-chan time.Time
}

func (c *consumer) leaseQueued(limit int) ([]sdk.Lease, wakeUp, error) {
	q := c.q
	q.lending.Lock()
	defer q.lending.Unlock()
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.leases == nil {
		return nil, wakeUp{}, ErrClosed
	}
	if len(q.free) == 0 {
		return nil, wakeUp{changed: q.freed.wait()}, nil
	}
	oldest := q.free.First(0, limit)

	q.mu.Unlock()
	entries, err := q.backend.Load(Queued, oldest)
	q.mu.Lock()

	if c.leases == nil {
		return nil, wakeUp{}, ErrClosed
	}
	if err != nil {
		return nil, wakeUp{}, err
	}
	for _, e := range entries {
		q.free.Remove(e.Seq)
	}
	return c.lend(entries), wakeUp{}, nil
}

func (c *consumer) leaseDeferred(limit int) ([]sdk.Lease, wakeUp, error) {
	q := c.q
	q.deferred.changing.Lock()
	defer q.deferred.changing.Unlock()
	q.mu.Lock()
	retry := wakeUp{changed: q.deferred.changed.wait()}
	q.mu.Unlock()

	var entries []Entry
	var sleep time.Duration
	var err error
	if c.takes == sdk.TakesDeferred {
		entries, err = q.loadOldestDeferred(limit)
	} else {
		entries, sleep, err = q.loadDue(limit, c.takes == sdk.TakesDueRuns)
	}
	if sleep > 0 {
		retry.due = time.After(sleep)
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	if c.leases == nil {
		for _, e := range entries {
			q.release(e.Ticket)
		}
		return nil, wakeUp{}, ErrClosed
	}
	for _, e := range entries {
		q.deferred.leased[e.Seq] = true
	}
	return c.lend(entries), retry, err
}

func (c *consumer) lend(entries []Entry) []sdk.Lease {
	leases := make([]sdk.Lease, len(entries))
	for i, e := range entries {
		c.leases[e.Seq] = e.Ticket
		leases[i] = sdk.Lease{Receipt: sdk.Receipt(e.Seq), Record: e.Record, Unreadable: e.Unreadable, Lane: e.lane}
	}
	return leases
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
		var n int
		if n, err = c.removeSome(tickets); err == nil {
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

// removeSome removes as many of the first records as one commit takes, and says how many that is.
func (c *consumer) removeSome(tickets []Ticket) (int, error) {
	if c.takes == sdk.TakesQueued {
		n := min(len(tickets), MaxRemove)
		return n, c.q.backend.Commit(&Change{Removed: tickets[:n]})
	}
	n := min(len(tickets), sdk.MaxDeferrals)
	return n, c.q.removeDeferred(tickets[:n])
}

// takeToChange is [consumer.take] for a call of a [sdk.DeferringConsumer]. It gives a ticket for each receipt.
func (c *consumer) takeToChange(ctx context.Context, call string, attempts []sdk.LeaseAttempts) ([]Ticket, error) {
	receipts := make([]sdk.Receipt, len(attempts))
	for i, a := range attempts {
		if len(a.Attempts) > sdk.MaxAttemptsBytes {
			return nil, fmt.Errorf("%s: a record's attempts have %d bytes; they may have at most %d", call, len(a.Attempts), sdk.MaxAttemptsBytes)
		}
		receipts[i] = a.Receipt
	}
	if len(slices.Compact(slices.Sorted(slices.Values(receipts)))) < len(receipts) {
		return nil, fmt.Errorf("%s: the call has a receipt twice", call)
	}
	if err := cmp.Or(checkCallSize(call, len(receipts)), ctx.Err()); err != nil {
		return nil, err
	}
	c.q.mu.Lock()
	defer c.q.mu.Unlock()
	return c.take(receipts)
}

func (c *consumer) SaveAttempts(ctx context.Context, attempts []sdk.LeaseAttempts) error {
	tickets, err := c.takeToChange(ctx, "save attempts", attempts)
	if len(tickets) == 0 {
		return err
	}
	change := &Change{}
	for i, t := range tickets {
		change.Saved = append(change.Saved, SavedAttempts{Ticket: t, Attempts: attempts[i].Attempts})
	}
	err = c.q.backend.Commit(change)
	if err == nil {
		for i, saved := range change.Saved {
			tickets[i] = saved.After()
		}
	}
	c.giveBack(tickets)
	return err
}

func (c *consumer) Defer(ctx context.Context, deferrals []sdk.Deferral) error {
	attempts := make([]sdk.LeaseAttempts, len(deferrals))
	for i, d := range deferrals {
		attempts[i] = d.LeaseAttempts
	}
	tickets, err := c.takeToChange(ctx, "defer", attempts)
	if len(tickets) == 0 {
		return err
	}
	if c.takes == sdk.TakesQueued {
		err = c.q.deferQueued(tickets, deferrals)
	} else {
		err = c.q.deferAgain(tickets, deferrals)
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
			c.q.release(t)
		}
	}
}

func (c *consumer) Release(_ context.Context, receipts []sdk.Receipt) error {
	c.q.mu.Lock()
	defer c.q.mu.Unlock()
	tickets, err := c.take(receipts)
	for _, t := range tickets {
		c.q.release(t)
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
		c.q.release(c.leases[seq])
	}
	c.leases = nil
	delete(c.handle.consumers, c)
	close(c.done)
}
