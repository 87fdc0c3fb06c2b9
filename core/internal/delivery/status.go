package delivery

import (
	"fmt"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/sdk"
)

// Status is a processor's state, and what it has done since [Start].
type Status struct {
	State  State
	Reason string
	Since  time.Time
	// InFlight counts the messages that are being tried or wait in memory for a retry.
	InFlight int
	// Parked counts unreadable records and moves that followed a failed send or inject. Any other
	// hand-off is Delivered. Retried counts attempts, not messages.
	Delivered, Retried, Parked, Dropped int64
	LastError                           string
	// Blocker is the ID of the message for which the processor deactivated itself, and Failure its story.
	Blocker string
	Failure *sdk.Failure
	// ReactivatesAt is zero unless the processor will try again by itself.
	ReactivatesAt time.Time
	// Retrying counts the messages that the processor holds between attempts, and NextAttempt is when
	// the first of them is due. The deferred ones are their store's to count.
	Retrying    int
	NextAttempt time.Time
	// Waiting is what keeps the processor from its next attempt. It is zero if nothing does.
	Waiting scheduler.Waiting
}

// Status never waits for the store or the disk.
func (l *Loop) Status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.scheduler.Status(time.Now())
	status := Status{
		State: l.state.State, Reason: l.state.Reason, Since: l.state.Since,
		Delivered: l.delivered.Load(), Retried: l.retried.Load(), Parked: l.parked.Load(), Dropped: l.dropped.Load(),
		Blocker: l.state.Blocker, Failure: l.state.Failure, ReactivatesAt: l.reactivatesAt(),
		InFlight: held.InFlight, Retrying: held.Retrying, NextAttempt: held.NextAttempt, Waiting: held.Waiting,
	}
	if text := l.lastError.Load(); text != nil {
		status.LastError = *text
	}
	// The scheduler knows nothing of these.
	switch active := l.state.State == Active; {
	case active && l.holds > 0:
		status.Waiting = scheduler.Waiting{For: scheduler.ForOperator, Detail: "messages are being moved, replayed, removed or backed up"}
	case active && l.storeAway.For != "":
		status.Waiting = l.storeAway
	case l.short.Load() > 0:
		status.Waiting = scheduler.Waiting{For: scheduler.ForResources, Detail: "esb is short of memory, files or Wasm instances"}
	}
	if status.Waiting.Until.Before(time.Now()) {
		status.Waiting.Until = time.Time{}
	}
	return status
}

func (l *Loop) noteStoreAway(cause string, delay time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	detail := fmt.Sprintf("%s cannot be used: %s", l.sourceName(), cause)
	l.storeAway = scheduler.Waiting{For: scheduler.ForStore, Detail: detail, Until: time.Now().Add(delay)}
}
