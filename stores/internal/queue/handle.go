package queue

import (
	"context"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/esb/esb/sdk"
)

// Handle is one opening of a queue. A store embeds it, and adds Append and Find.
type Handle struct {
	q         *Queue
	name      string
	release   func() error
	consumers map[*consumer]struct{} // nil once closed
}

// Open returns a handle whose first Close calls release.
func (q *Queue) Open(name string, release func() error) *Handle {
	return &Handle{q: q, name: name, release: release, consumers: map[*consumer]struct{}{}}
}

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
func (h *Handle) Consume(context.Context, sdk.ConsumerConfig) (sdk.Consumer, error) {
	h.q.mu.Lock()
	defer h.q.mu.Unlock()
	if h.consumers == nil {
		return nil, ErrClosed
	}
	c := &consumer{q: h.q, handle: h, leases: map[uint64]Ticket{}, done: make(chan struct{})}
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
	messages, _ := h.q.Size()
	return sdk.Depth{Messages: messages}, nil
}

// Browse implements [sdk.Browser].
func (h *Handle) Browse(ctx context.Context, after string, limit int) (sdk.Page, error) {
	if limit < 1 {
		return sdk.Page{}, fmt.Errorf("browse: the limit is %d; it must be at least 1", limit)
	}
	var from uint64
	if after != "" {
		number, _, _ := strings.Cut(after, "-")
		if from, _ = strconv.ParseUint(number, 10, 64); after != h.cursor(from) {
			return sdk.Page{}, fmt.Errorf("%w: the page to continue after is not one of store %q", sdk.ErrNotFound, h.name)
		}
	}
	var page sdk.Page
	for len(page.Records) == 0 {
		if err := h.Err(ctx); err != nil {
			return sdk.Page{}, err
		}
		entries, err := h.q.backend.Load(h.q.Held(from, limit))
		if err != nil || len(entries) == 0 {
			return sdk.Page{}, err
		}
		for _, e := range entries {
			if from = e.Seq + 1; !e.Missing {
				page.Records = append(page.Records, h.Show(e))
			}
		}
	}
	if len(h.q.Held(from, 1)) > 0 {
		page.Next = h.cursor(from)
	}
	return page, nil
}

// cursor carries a checksum, so that a mistyped one, or another store's, is refused.
func (h *Handle) cursor(from uint64) string {
	return fmt.Sprintf("%d-%08x", from, crc32.ChecksumIEEE(fmt.Appendf(nil, "%d %s", from, h.name)))
}

// Show returns an entry as a [sdk.Browser] shows it.
func (h *Handle) Show(e Entry) *sdk.Record {
	if e.Unreadable == nil {
		return e.Record
	}
	r := *e.Record
	r.Failure = &sdk.Failure{Store: h.name, Error: e.Unreadable.Error()}
	return &r
}

// NotFound is Find's error.
func (h *Handle) NotFound(id string) error {
	return fmt.Errorf("%w: %q is not in store %q", sdk.ErrNotFound, id, h.name)
}
