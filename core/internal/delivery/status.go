package delivery

import (
	"fmt"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/sdk"
)

// BlockerLeft is the reason of a processor that deactivated itself, once the message has been dealt with.
const BlockerLeft = "it stopped at a message that has since been corrected or has left the store"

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
	// StoreAway says that Waiting is for a store that cannot be used, and not for room in one.
	StoreAway bool
	// GaveUp says that the processor, and no operator, chose the state.
	GaveUp  bool
	Failing scheduler.Failing
	Sending scheduler.Sending
	// DecidingSince is when the processor was asked for the oldest decision that it still owes, and
	// DecidingError why it has failed to give one since, if it has.
	DecidingSince time.Time
	DecidingError string
	Drops         Drops
}

// Drops is the latest run of messages that were dropped with no delivery between them.
type Drops struct {
	Count int
	// Ongoing says that no message has been delivered since.
	Ongoing bool
	// The rest is about the last of them. Error is empty if no attempt had failed.
	At            time.Time
	Reason, Error string

	// deliveredBefore is the processor's count of deliveries at the time.
	deliveredBefore int64
}

// decidingFailure is a question that the processor did not answer.
type decidingFailure struct {
	at   time.Time
	text string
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
		GaveUp: l.state.Self, Failing: held.Failing, Sending: held.Sending, DecidingSince: held.DecidingSince, Drops: l.drops,
	}
	status.Drops.Ongoing = l.drops.Count > 0 && l.drops.deliveredBefore == status.Delivered
	if f := l.undecided.Load(); f != nil && !held.DecidingSince.IsZero() && !f.at.Before(held.DecidingSince) {
		status.DecidingError = f.text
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
		status.StoreAway = true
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

// countDrop counts a message that has left its store without a hand-off.
func (l *Loop) countDrop(reason, lastError string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropped.Add(1)
	next := Drops{Count: 1, At: time.Now(), Reason: clip(reason), Error: lastError, deliveredBefore: l.delivered.Load()}
	if next.deliveredBefore == l.drops.deliveredBefore {
		next.Count += l.drops.Count
	}
	l.drops = next
}
