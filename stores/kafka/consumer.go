package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/esb/esb/sdk"
)

var errConsumerClosed = errors.New("the consumer is closed")

// consumer leases records from the store's session. The member's mutex guards it.
type consumer struct {
	m          *member
	maxRepeats int
	session    *session // from its first lease on
	leased     map[sdk.Receipt]*entry
	held       int
	ended      error
	revoked    chan struct{}
}

func (s *store) Consume(ctx context.Context, config sdk.ConsumerConfig) (sdk.Consumer, error) {
	if _, err := call(ctx, s, callTimeout, func(context.Context, *link) (any, error) { return nil, nil }); err != nil {
		return nil, err
	}
	m := &s.member
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, errClosed
	}
	c := &consumer{m: m, maxRepeats: config.MaxRepeats, leased: map[sdk.Receipt]*entry{}, revoked: make(chan struct{})}
	m.consumers[c] = true
	m.changed.fire()
	return c, nil
}

func (c *consumer) Revoked() <-chan struct{} { return c.revoked }

// CheckLeases sends a heartbeat. No clock can stand in for one, since a suspended machine's stands still.
func (c *consumer) CheckLeases(ctx context.Context) error {
	c.m.mu.Lock()
	s, err := c.session, c.ended
	c.m.mu.Unlock()
	if s == nil || err != nil {
		return err
	}
	_, err = within(ctx, func() (bool, error) {
		rebalancing, err := s.heartbeat()
		if err != nil {
			s.end(err)
		}
		return rebalancing, context.Cause(s.ctx)
	})
	return s.result(ctx, err)
}

func (c *consumer) Receive(ctx context.Context, limit int) ([]sdk.Lease, error) {
	for ctx.Err() == nil {
		c.m.mu.Lock()
		leases, err := c.take(limit), c.ended
		changed := c.m.changed.next()
		c.m.mu.Unlock()
		if err != nil || len(leases) > 0 {
			return leases, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func (c *consumer) take(limit int) (leases []sdk.Lease) {
	s := c.m.session
	if c.ended != nil || s == nil || !s.alive() || s.ctx.Err() != nil {
		return nil
	}
	// What closed consumers left uncommitted counts against the bound too.
	others := 0
	for other := range c.m.consumers {
		if other != c {
			others += other.held
		}
	}
	for bytes := 0; len(leases) < limit && bytes < sdk.MaxBatchBytes; {
		var e *entry
		if len(s.released) > 0 {
			// These pass the bound, since the prefix waits for them.
			e, s.released[0], s.released = s.released[0], nil, s.released[1:]
		} else if !s.draining && (c.maxRepeats == 0 || s.held-others < c.maxRepeats) {
			e = s.takeNew()
		}
		if e == nil {
			break
		}
		s.leases++
		s.held++
		c.held++
		e.holder, e.lease.Receipt, e.order = c, sdk.Receipt(s.leases), cmp.Or(e.order, s.leases)
		c.session, c.leased[e.lease.Receipt] = s, e
		leases, bytes = append(leases, e.lease), bytes+e.lease.Record.Size()
	}
	return leases
}

// takeNew takes from each partition in turn.
func (s *session) takeNew() *entry {
	for range s.partitions {
		s.turn = (s.turn + 1) % len(s.partitions)
		p := s.partitions[s.turn]
		if len(p.ahead) == 0 {
			continue
		}
		f, full := p.ahead[0], !s.hasRoom(p)
		wasFull := s.aheadBytes >= readAheadBytes
		p.ahead[0], p.ahead = fetched{}, p.ahead[1:]
		weight := f.weight()
		p.aheadBytes -= weight
		s.aheadBytes -= weight
		if full && s.hasRoom(p) || wasFull && s.aheadBytes < readAheadBytes {
			s.m.changed.fire()
		}
		e := &entry{before: f.before}
		e.lease.Record, e.lease.Unreadable = s.decode(f)
		e.lease.Lane = f.topic + ":" + strconv.Itoa(int(f.partition))
		p.taken = append(p.taken, e)
		return e
	}
	return nil
}

// settle ends leases, all or none.
func (c *consumer) settle(receipts []sdk.Receipt, do func([]*entry)) (*session, error) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	if c.ended != nil || len(receipts) == 0 {
		return nil, c.ended
	}
	for _, r := range receipts {
		if c.leased[r] == nil {
			return nil, fmt.Errorf("receipt %d is no lease of this consumer", r)
		}
	}
	do(c.giveUp(receipts))
	return c.session, nil
}

func (c *consumer) giveUp(receipts []sdk.Receipt) (entries []*entry) {
	for _, r := range receipts {
		if e := c.leased[r]; e != nil {
			entries = append(entries, e)
			delete(c.leased, r)
		}
	}
	return entries
}

func (c *consumer) Ack(ctx context.Context, receipts []sdk.Receipt) error {
	s, err := c.settle(receipts, func(entries []*entry) {
		for _, e := range entries {
			e.acked, e.lease = true, sdk.Lease{}
		}
	})
	if s == nil {
		return err
	}
	if _, err = within(ctx, func() (any, error) { return nil, s.commit() }); err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err = s.explain(fmt.Errorf("commit: %w", err))
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.end(err)
	return err
}

func (c *consumer) Release(_ context.Context, receipts []sdk.Receipt) error {
	_, err := c.settle(receipts, c.putBack)
	return err
}

func (c *consumer) putBack(entries []*entry) {
	s := c.session
	for _, e := range entries {
		e.holder = nil
	}
	c.held, s.held = c.held-len(entries), s.held-len(entries)
	s.released = append(s.released, entries...)
	slices.SortFunc(s.released, func(a, b *entry) int { return cmp.Compare(a.order, b.order) })
	c.m.changed.fire()
}

// end voids the consumer's leases.
func (c *consumer) end(cause error) {
	if c.ended != nil {
		return
	}
	c.ended = cause
	if !errors.Is(cause, errConsumerClosed) {
		close(c.revoked)
	}
	if c.session != nil {
		c.putBack(slices.Collect(maps.Values(c.leased)))
		c.leased = nil
	}
	delete(c.m.consumers, c)
	c.m.idleSince = time.Now()
	c.m.changed.fire()
}

func (c *consumer) Close() error {
	c.m.mu.Lock()
	c.end(errConsumerClosed)
	s := c.session
	c.m.mu.Unlock()
	if s != nil && s.ctx.Err() == nil {
		s.savePositions()
	}
	return nil
}
