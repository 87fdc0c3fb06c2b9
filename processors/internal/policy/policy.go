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
	// Setting a message aside gets maxMoves tries, with a wait that starts at moveBackoff and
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
	// Schedule, if set, has the waits. Otherwise the first is Interval, and each is Multiplier times the last.
	Schedule   []time.Duration
	Interval   time.Duration
	Multiplier float64
	// MaxWait bounds what Multiplier or a Retry-After brings about.
	MaxWait time.Duration
	// FailCodes are the statuses that set a message aside at once, even with Drop.
	FailCodes []int
	// SetAside is the move to the fail store, what a class does in its place, or zero. Drop beats it.
	SetAside sdk.Decision
	Drop     bool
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
		// What failed was setting it aside. It may have been rejected, so it is not tried again.
		failed := p.otherFailures(d)
		end = r.setAside(failed, moveWait(failed), "the message cannot be delivered")
	case slices.Contains(r.FailCodes, d.Last.Status):
		end = r.SetAside
	case r.Attempts == 0 || d.Failures < r.Attempts:
		return p.Action.After(max(r.backoff(d.Failures), r.asked(d.Last))), nil
	default:
		end = p.end(d)
	}
	end.Exhausted = true
	return end, nil
}

// backoff is the wait after so many failures.
func (r Retry) backoff(failures int) time.Duration {
	if r.Schedule != nil {
		return r.Schedule[min(failures, len(r.Schedule))-1]
	}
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

// asked is the wait that a busy backend has asked for, or with no status, the issuer of its token.
func (r Retry) asked(last sdk.Outcome) time.Duration {
	if last.Status != 0 && last.Status != 429 && last.Status != 503 {
		return 0
	}
	return min(last.RetryAfter, r.MaxWait)
}

// otherFailures counts the failed actions that were no attempts: moves to the fail store, or what a
// wrapper has made of those.
func (p Policy) otherFailures(d sdk.Delivery) int {
	switch p.Action.Action {
	case sdk.ActionSend:
		return d.FailedInjects + d.FailedMoves
	case sdk.ActionInject:
		return d.FailedSends + d.FailedMoves
	}
	return d.FailedSends + d.FailedInjects
}

// end is the decision once attempts have run out.
func (p Policy) end(d sdk.Delivery) sdk.Decision {
	r := p.Retry
	reason := r.Limit + " ran out"
	switch {
	case r.Drop:
		return sdk.Drop(reason)
	case r.SetAside.Action == "":
		return sdk.Deactivate(reason)
	}
	// A message has attempts beyond the limit if that has been lowered, and they must not cost it its
	// moves. They do lengthen the wait, since a wrapper may turn each move into another such attempt.
	beyondLimit := d.Failures - r.Attempts
	return r.setAside(min(p.otherFailures(d), beyondLimit), moveWait(beyondLimit), reason)
}

// setAside tries that once more, unless it has failed too often. With no limit on attempts it never has.
func (r Retry) setAside(failed int, wait time.Duration, reason string) sdk.Decision {
	if failed < maxMoves || r.Attempts == 0 {
		return r.SetAside.After(wait)
	}
	taker := "fail store"
	if r.SetAside.Action == sdk.ActionInject {
		taker = "sequence"
	}
	return sdk.Deactivate(fmt.Sprintf("%s, and the %s %q did not take the message in %d tries", reason, taker, r.SetAside.Target, failed))
}

// moveWait is the wait after so many failures to set a message aside.
func moveWait(failed int) time.Duration {
	if failed == 0 {
		return 0
	}
	return moveBackoff << (min(failed, maxMoves-1) - 1)
}
