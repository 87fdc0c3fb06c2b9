package delivery

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/esb/esb/sdk"
)

// rate spaces the attempts of all workers.
type rate struct {
	gap time.Duration

	mu   sync.Mutex
	next time.Time
}

// attemptGap is the time between attempts that rate.limit asks for, or 0 if it is no rate.
func attemptGap(params sdk.Params) time.Duration {
	if n, err := strconv.ParseFloat(params[paramRateLimit], 64); err == nil && n >= 0.0001 && n <= 1e6 {
		return time.Duration(float64(time.Second) / n)
	}
	return 0
}

// await returns true when it is time for an attempt, or false if ctx ends first. It reserves no
// turn, so that a worker which gives up leaves no hole.
func (r *rate) await(ctx context.Context) bool {
	for r.gap > 0 {
		r.mu.Lock()
		now := time.Now()
		wait := r.next.Sub(now)
		if wait <= 0 {
			// A timer is always a little late, which would add up at a high rate.
			r.next = now.Add(r.gap - min(now.Sub(r.next), r.gap, time.Millisecond))
		}
		r.mu.Unlock()
		if wait <= 0 {
			break
		}
		if !sleep(ctx, wait) {
			return false
		}
	}
	return true
}
