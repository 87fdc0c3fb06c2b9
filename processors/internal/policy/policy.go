// Package policy is what the bundled processors share: their parameters of pace and retry, and the
// rule that tries one action until attempts run out and then drops, parks or deactivates.
package policy

import (
	"context"
	"fmt"
	"time"

	"github.com/esb/esb/sdk"
)

const (
	// A move to the fail store gets maxMoves tries, with a wait that starts at moveBackoff and
	// doubles: long enough for a store's plugin to restart.
	maxMoves    = 5
	moveBackoff = 500 * time.Millisecond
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
	switch r := p.Retry; {
	case d.Failures == 0:
		return p.Action, nil
	case r.Attempts == 0 || d.Failures < r.Attempts:
		return p.Action.After(r.Interval), nil
	default:
		// Whatever failed after the last attempt was a move to the fail store.
		end := r.end(d.Failures - r.Attempts)
		end.Exhausted = true
		return end, nil
	}
}

func (r Retry) end(failedMoves int) sdk.Decision {
	reason := r.Limit + " ran out"
	switch {
	case r.Drop:
		return sdk.Drop(reason)
	case r.FailStore == "":
		return sdk.Deactivate(reason)
	case failedMoves == 0:
		return sdk.MoveTo(r.FailStore)
	case failedMoves < maxMoves:
		return sdk.MoveTo(r.FailStore).After(moveBackoff << (failedMoves - 1))
	}
	return sdk.Deactivate(fmt.Sprintf("%s, and the fail store %q did not take the message in %d tries", reason, r.FailStore, failedMoves))
}
