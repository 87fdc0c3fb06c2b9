package queue

import (
	"context"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/esb/esb/sdk"
)

// position is a place in a browser's order, which has the deferred records first.
type position struct {
	section Section
	seq     uint64
}

// seqsFrom returns at most limit numbers of one section, from a position on. It moves the position to the
// queue when no deferred record is left.
func (q *Queue) seqsFrom(at *position, limit int) (Runs, error) {
	if at.section == Deferred {
		seqs, err := q.deferredFrom(at.seq, limit)
		if len(seqs) > 0 || err != nil {
			return seqs, err
		}
		*at = position{section: Queued}
	}
	return q.Held(at.seq, limit), nil
}

// Browse implements [sdk.Browser].
func (h *Handle) Browse(ctx context.Context, after string, limit int) (sdk.Page, error) {
	if limit < 1 {
		return sdk.Page{}, fmt.Errorf("browse: the limit is %d; it must be at least 1", limit)
	}
	at, ok := h.parseCursor(after)
	if !ok {
		return sdk.Page{}, fmt.Errorf("%w: the page to continue after is not one of store %q", sdk.ErrNotFound, h.name)
	}
	var page sdk.Page
	var bytes int64
	isFull := func() bool { return len(page.Records) == limit || bytes >= sdk.MaxBatchBytes }
	for {
		if err := h.Err(ctx); err != nil {
			return sdk.Page{}, err
		}
		seqs, err := h.q.seqsFrom(&at, max(limit-len(page.Records), 1))
		if err != nil || len(seqs) == 0 {
			return page, err
		}
		var entries []Entry
		if !isFull() {
			entries, err = h.q.backend.Load(at.section, seqs)
		}
		if len(entries) == 0 {
			if len(page.Records) == 0 {
				return sdk.Page{}, err
			}
			// If there is an error, the next page starts with it.
			page.Next = h.cursor(at)
			return page, nil
		}
		for i := 0; i < len(entries) && !isFull(); i++ {
			e := entries[i]
			at.seq = e.Seq + 1
			if !e.Missing {
				page.Records = append(page.Records, h.show(e))
				bytes += e.Size
			}
		}
	}
}

const deferredCursor = "d"

// cursor carries a checksum, so that a mistyped one, or another store's, is refused.
func (h *Handle) cursor(at position) string {
	text := strconv.FormatUint(at.seq, 10)
	if at.section == Deferred {
		text = deferredCursor + text
	}
	return fmt.Sprintf("%s-%08x", text, crc32.ChecksumIEEE([]byte(text+" "+h.name)))
}

func (h *Handle) parseCursor(cursor string) (at position, ok bool) {
	if cursor == "" {
		return position{section: Deferred}, true
	}
	text, _, _ := strings.Cut(cursor, "-")
	number, deferred := strings.CutPrefix(text, deferredCursor)
	if deferred {
		at.section = Deferred
	}
	at.seq, _ = strconv.ParseUint(number, 10, 64)
	return at, cursor == h.cursor(at)
}

// show returns an entry as a [sdk.Browser] shows it.
func (h *Handle) show(e Entry) *sdk.Record {
	if e.Unreadable == nil {
		return e.Record
	}
	r := *e.Record
	r.Failure = &sdk.Failure{Store: h.name, Error: e.Unreadable.Error()}
	return &r
}

// Find implements [sdk.Browser].
func (h *Handle) Find(ctx context.Context, id string) (*sdk.Record, error) {
	start := h.q.totals()
	if r, err := h.findIn(ctx, position{section: Deferred}, start.LastDeferred+1, id); r != nil || err != nil {
		return r, err
	}
	if r, err := h.findIn(ctx, position{section: Queued}, start.Next, id); r != nil || err != nil {
		return r, err
	}
	// The record may have been deferred meanwhile.
	since := position{section: Deferred, seq: start.LastDeferred + 1}
	if r, err := h.findIn(ctx, since, h.q.totals().LastDeferred+1, id); r != nil || err != nil {
		return r, err
	}
	return nil, fmt.Errorf("%w: %q is not in store %q", sdk.ErrNotFound, id, h.name)
}

// findIn searches one section up to a number. It works in steps, so that it never holds the backend for long.
func (h *Handle) findIn(ctx context.Context, at position, end uint64, id string) (*sdk.Record, error) {
	const step = 20_000
	for section := at.section; ; {
		if err := h.Err(ctx); err != nil || at.seq >= end {
			return nil, err
		}
		seqs, err := h.q.seqsFrom(&at, step)
		if len(seqs) == 0 || at.section != section {
			return nil, err
		}
		at.seq = seqs[len(seqs)-1].To
		candidates, err := h.q.backend.Match(section, seqs, id)
		if err != nil {
			return nil, err
		}
		for _, seq := range candidates {
			entries, err := h.q.backend.Load(section, Runs{{seq, seq + 1}})
			if err != nil {
				return nil, err
			}
			if e := entries[0]; !e.Missing && e.Record.ID == id {
				return h.show(e), nil
			}
		}
	}
}
