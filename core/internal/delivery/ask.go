package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/internal/decision"
	"github.com/esb/esb/sdk"
)

const (
	decideTimeout = 30 * time.Second
	// A decision or the parking of an unreadable record gets maxTries in a row, with a wait that
	// starts at firstBackoff and doubles.
	maxTries     = 5
	firstBackoff = 250 * time.Millisecond
	// maxAway is how long one decision waits for a plugin that is restarting.
	maxAway = time.Minute
)

// ask gets the processor's decisions. It has none to report only if the connection is ending.
func (c *connection) ask(a *scheduler.Ask) event {
	decisions := make([]sdk.Decision, len(a.Messages))
	for i, m := range a.Messages {
		var decided bool
		if decisions[i], decided = c.decide(m); !decided {
			return nil
		}
	}
	return func(now time.Time) { c.scheduler.Decided(now, a, decisions) }
}

// decide returns a decision that can be carried out. If the processor gives none, it deactivates it,
// unless a pause has given the message back meanwhile.
func (c *connection) decide(m *scheduler.Message) (sdk.Decision, bool) {
	var awaySince time.Time
	for tries := 0; c.waits.Err() == nil; {
		var d sdk.Decision
		err := c.retryWhileBusy(c.waits, m.Lease.Record, func(reserve int64) (err error) {
			d, err = c.askInTime(m, reserve)
			return err
		})
		if err == nil {
			return d, true
		}
		if c.waits.Err() != nil {
			break
		}
		if !c.isHeld(m) {
			return sdk.Decision{}, true
		}

		text := clip(err.Error())
		c.setLastError("deciding: " + text)
		c.undecided.Store(&decidingFailure{at: time.Now(), text: text})
		c.log.Warn("processor gave no decision", "id", m.Lease.Record.ID, "error", text)
		wait := firstBackoff
		if errors.Is(err, sdk.ErrUnavailable) {
			if awaySince.IsZero() {
				awaySince = time.Now()
			}
			if time.Since(awaySince) >= maxAway {
				c.giveUpOn(m.Lease.Record, m.Attempts, fmt.Sprintf("the processor's plugin was away, or kept dying, for %v (%s)", maxAway, text))
				break
			}
		} else {
			wait <<= tries
			if tries++; tries == maxTries {
				c.giveUpOn(m.Lease.Record, m.Attempts, fmt.Sprintf("the processor failed to decide %d times in a row (%s)", tries, text))
				break
			}
		}
		sleep(c.waits, wait)
	}
	return sdk.Decision{}, false
}

func (c *connection) isHeld(m *scheduler.Message) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return m.IsHeld()
}

// askInTime asks the processor once, and checks its answer.
func (c *connection) askInTime(m *scheduler.Message, reserve int64) (sdk.Decision, error) {
	ctx, cancel := context.WithTimeout(c.waits, decideTimeout)
	defer cancel()
	d, err := c.askProcessor(ctx, m, reserve)
	switch {
	case err == nil:
		return d, decision.Check(d)
	case ctx.Err() != nil:
		return d, fmt.Errorf("no decision within %v: %w", decideTimeout, err)
	}
	return d, err
}
