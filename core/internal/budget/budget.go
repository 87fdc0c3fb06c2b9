// Package budget reads bodies into memory within a bound on all that is held at once.
package budget

import (
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/sync/semaphore"
)

// Errors of Read.
var (
	ErrTooLarge = errors.New("the body is too large")
	ErrBusy     = errors.New("too many bytes are in progress")
)

const (
	// Small bodies have a pool of their own, so that a few large ones cannot shut them out.
	smallBody = 64 << 10
	smallPool = 128 << 20
	largePool = 128 << 20
	// overhead stands for the headers and the goroutine, which an empty body holds too.
	overhead = 8 << 10
)

// Budget bounds the bytes of the bodies that are held.
type Budget struct {
	maxBody      int64
	patience     time.Duration
	small, large *semaphore.Weighted
}

// New returns a budget for bodies of up to maxBody bytes, whose readers wait for room for patience.
func New(maxBody int64, patience time.Duration) *Budget {
	return &Budget{
		maxBody: maxBody, patience: patience,
		small: semaphore.NewWeighted(smallPool),
		large: semaphore.NewWeighted(max(largePool, 2*(maxBody+1))),
	}
}

// MaxBody is the size of the largest body.
func (b *Budget) MaxBody() int64 { return b.maxBody }

// Hold is the part of a budget that one body takes. The zero value holds nothing.
type Hold struct {
	budget       *Budget
	small, large int64
}

// Release gives the bytes back. It may be called again.
func (h *Hold) Release() {
	if h.small > 0 {
		h.budget.small.Release(h.small)
	}
	if h.large > 0 {
		h.budget.large.Release(h.large)
	}
	*h = Hold{}
}

// Read reads a body of the given length, or -1 if that is not known. After an error it returns
// what it has read. The caller releases the hold in either case.
func (b *Budget) Read(ctx context.Context, r io.Reader, length int64, hold *Hold) ([]byte, error) {
	if length > b.maxBody {
		return nil, ErrTooLarge
	}
	hold.budget = b
	if length >= 0 {
		if err := b.reserve(ctx, hold, length); err != nil {
			return nil, err
		}
		body := make([]byte, length)
		n, err := io.ReadFull(r, body)
		return body[:n], err
	}
	var body []byte
	for int64(len(body)) <= b.maxBody {
		if len(body) == cap(body) {
			size := min(max(4*int64(len(body)), 4<<10), b.maxBody+1)
			if err := b.reserve(ctx, hold, size); err != nil {
				return body, err
			}
			body = append(make([]byte, 0, size), body...)
		}
		n, err := r.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if err != nil && int64(len(body)) <= b.maxBody {
			if errors.Is(err, io.EOF) {
				err = nil
			}
			return body, err
		}
	}
	return body[:b.maxBody], ErrTooLarge
}

// reserve grows a hold to cover size bytes.
func (b *Budget) reserve(ctx context.Context, hold *Hold, size int64) error {
	pool, held := b.large, &hold.large
	if size <= smallBody {
		pool, held, size = b.small, &hold.small, size+overhead
	}
	if !pool.TryAcquire(size - *held) {
		ctx, cancel := context.WithTimeout(ctx, b.patience)
		defer cancel()
		if pool.Acquire(ctx, size-*held) != nil {
			return ErrBusy
		}
	}
	*held = size
	return nil
}
