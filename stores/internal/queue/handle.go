package queue

import (
	"context"
	"fmt"
	"slices"

	"github.com/esb/esb/sdk"
)

// Handle is one opening of a queue. A store embeds it, and adds Append.
type Handle struct {
	q         *Queue
	name      string
	limits    Limits
	release   func() error
	consumers map[*consumer]struct{} // nil once closed
}

// Open returns a handle whose first Close calls release.
func (q *Queue) Open(c sdk.StoreConfig, release func() error) *Handle {
	return &Handle{q: q, name: c.Name, limits: limitsOf(c), release: release, consumers: map[*consumer]struct{}{}}
}

// Limits returns those that the store was opened with.
func (h *Handle) Limits() Limits { return h.limits }

// Err returns why a call must not start, or nil.
func (h *Handle) Err(ctx context.Context) error {
	h.q.mu.Lock()
	defer h.q.mu.Unlock()
	if h.consumers == nil {
		return ErrClosed
	}
	return ctx.Err()
}

// Consume implements [sdk.Source].
func (h *Handle) Consume(_ context.Context, config sdk.ConsumerConfig) (sdk.Consumer, error) {
	if !slices.Contains([]sdk.Takes{sdk.TakesQueued, sdk.TakesDue, sdk.TakesDueRuns, sdk.TakesDeferred}, config.Takes) {
		return nil, fmt.Errorf("consume: this release does not know which records %q takes", config.Takes)
	}
	h.q.mu.Lock()
	defer h.q.mu.Unlock()
	if h.consumers == nil {
		return nil, ErrClosed
	}
	c := &consumer{q: h.q, handle: h, takes: config.Takes, leases: map[uint64]Ticket{}, done: make(chan struct{})}
	h.consumers[c] = struct{}{}
	return c, nil
}

// Close implements [sdk.Store].
func (h *Handle) Close() error {
	h.q.mu.Lock()
	open := h.consumers != nil
	for c := range h.consumers {
		c.end()
	}
	h.consumers = nil
	h.q.mu.Unlock()
	if !open {
		return nil
	}
	return h.release()
}

// Count implements [sdk.Counter].
func (h *Handle) Count(ctx context.Context) (sdk.Depth, error) {
	if err := h.Err(ctx); err != nil {
		return sdk.Depth{}, err
	}
	totals := h.q.totals()
	depth := sdk.Depth{Messages: totals.Total(), Deferred: totals.Deferred, TellsFull: true, Full: h.limits.whyFull(totals)}
	if totals.Deferred == 0 {
		return depth, nil
	}
	var err error
	depth.NextDue, err = h.q.nextDue()
	return depth, err
}
