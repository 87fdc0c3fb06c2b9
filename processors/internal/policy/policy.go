// Package policy is what the bundled processors share: their parameters of pace and retry, and the
// rule that tries one action until attempts run out and then drops, parks or deactivates.
package policy

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/esb/esb/sdk"
)

const (
	// A move to the fail store gets maxMoves tries, with a wait that starts at moveBackoff and
	// doubles: long enough for a store's plugin to restart.
	maxMoves    = 5
	moveBackoff = 500 * time.Millisecond

	// jitter is the share by which a growing wait varies, either way.
	jitter = 0.2
)

// Policy is an [sdk.Processor].
type Policy struct {
	// Pace is the plan, but for its first decision.
	Pace sdk.Plan
	// Action is what every attempt does.
	Action sdk.Decision
	Retry  Retry
}

// Retry says how often an action is tried, and what happens then.
type Retry struct {
	// Attempts counts the first too; 0 is no limit. Limit is the parameter that set it.
	Attempts int
	Limit    string
	Interval time.Duration
	// Each wait is Multiplier times the last. Neither that nor Retry-After takes it beyond MaxWait.
	Multiplier float64
	MaxWait    time.Duration
	// FailCodes are the statuses that send a message to FailStore at once, even with Drop.
	FailCodes []int
	// Drop beats FailStore.
	Drop      bool
	FailStore string
}

// Plan sets First, so that Decide is asked about failures only.
func (p Policy) Plan() sdk.Plan {
	p.Pace.First = p.Action
	return p.Pace
}

// Decide marks every decision after the last attempt as exhausted.
func (p Policy) Decide(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
	var end sdk.Decision
	switch r := p.Retry; {
	case d.Failures == 0:
		return p.Action, nil
	case len(r.FailCodes) > 0 && d.Last.Action != p.Action.Action:
		// What failed was the move, or what a wrapper made of it. How many attempts came before it
		// is not known, so count the fewest moves that there can have been.
		failedMoves := max(d.Failures-r.Attempts, 1)
		if r.Attempts == 0 {
			failedMoves = min(max(d.Failures-1, 1), maxMoves-1)
		}
		end = r.park(failedMoves, "the message cannot be delivered")
	case slices.Contains(r.FailCodes, d.Last.Status):
		end = sdk.MoveTo(r.FailStore)
	case r.Attempts == 0 || d.Failures < r.Attempts:
		return p.Action.After(max(r.backoff(d.Failures), r.asked(d.Last))), nil
	default:
		// Whatever failed after the last attempt was a move to the fail store.
		end = r.end(d.Failures - r.Attempts)
	}
	end.Exhausted = true
	return end, nil
}

// backoff is the wait after so many failures. It is never below Interval.
func (r Retry) backoff(failures int) time.Duration {
	if r.Multiplier <= 1 || r.Interval == 0 || r.Interval >= r.MaxWait {
		return r.Interval
	}
	// In floating point, which goes to infinity where an integer would wrap round.
	least, most := float64(r.Interval), float64(r.MaxWait)
	wait := min(least*math.Pow(r.Multiplier, float64(failures-1)), most)
	from, to := max(wait*(1-jitter), least), min(wait*(1+jitter), most)
	if wait = from + rand.Float64()*(to-from); wait >= most {
		return r.MaxWait
	}
	return max(time.Duration(wait), r.Interval)
}

// asked is the wait that a busy backend has asked for.
func (r Retry) asked(last sdk.Outcome) time.Duration {
	if last.Status != 429 && last.Status != 503 {
		return 0
	}
	return min(last.RetryAfter, r.MaxWait)
}

func (r Retry) end(failedMoves int) sdk.Decision {
	reason := r.Limit + " ran out"
	switch {
	case r.Drop:
		return sdk.Drop(reason)
	case r.FailStore == "":
		return sdk.Deactivate(reason)
	}
	return r.park(failedMoves, reason)
}

func (r Retry) park(failedMoves int, reason string) sdk.Decision {
	switch {
	case failedMoves == 0:
		return sdk.MoveTo(r.FailStore)
	case failedMoves < maxMoves:
		return sdk.MoveTo(r.FailStore).After(moveBackoff << (failedMoves - 1))
	}
	return sdk.Deactivate(fmt.Sprintf("%s, and the fail store %q did not take the message in %d tries", reason, r.FailStore, failedMoves))
}
