package delivery

import (
	"context"
	"strconv"

	"golang.org/x/time/rate"

	"github.com/esb/esb/sdk"
)

// attemptRate is the attempts a second that rate.limit asks for, or 0 if it is no rate.
func attemptRate(params sdk.Params) rate.Limit {
	n, err := strconv.ParseFloat(params[paramRateLimit], 64)
	if err == nil && n >= 0.0001 && n <= 1e6 {
		return rate.Limit(n)
	}
	return 0
}

// newLimiter returns what spaces the attempts of all workers, or nil if there is no limit.
func newLimiter(params sdk.Params) *rate.Limiter {
	perSecond := attemptRate(params)
	if perSecond == 0 {
		return nil
	}
	// A timer may be a millisecond late, and a high rate needs that made up for.
	return rate.NewLimiter(perSecond, max(1, int(perSecond/1000)))
}

// awaitRate returns true when it is time for an attempt, or false if ctx ends first.
func (l *Loop) awaitRate(ctx context.Context) bool {
	return l.limiter == nil || l.limiter.Wait(ctx) == nil
}
