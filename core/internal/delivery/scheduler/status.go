package scheduler

import (
	"fmt"
	"time"

	"github.com/esb/esb/sdk"
)

// Status is what a processor holds. It knows nothing of the messages that are deferred.
type Status struct {
	// InFlight counts the messages that are being tried, or wait in memory for a retry.
	InFlight int
	// Retrying counts the held messages that have failed, and NextAttempt is the end of their first wait.
	Retrying    int
	NextAttempt time.Time
	Waiting     Waiting
	// Failing is the oldest held message that has failed, and Sending the oldest attempt that has not ended.
	Failing Failing
	Sending Sending
	// DecidingSince is when the oldest question to the processor that is still open was asked.
	DecidingSince time.Time
}

// Failing is a message that has failed, and is still held. It is zero if there is none.
type Failing struct {
	ID       string
	Failures int
	// Error is the message's own latest.
	Error string
}

// Sending is an attempt that has not ended. It is zero if there is none.
type Sending struct {
	// ID is that of its first message.
	ID     string
	Action sdk.Action
	Since  time.Time
}

// Status changes nothing.
func (s *Scheduler) Status(now time.Time) Status {
	status := Status{InFlight: s.tried}
	var next, oldestFailing *Message
	consider := func(m *Message) {
		if m.decided && m.notBefore.After(now) && (next == nil || m.notBefore.Before(next.notBefore)) {
			next = m
		}
	}
	for m := range s.failing {
		consider(m)
		// The store counts a deferred message until it is acknowledged.
		if m.origin == Queued {
			status.Retrying++
		}
		if oldestFailing == nil || m.number < oldestFailing.number {
			oldestFailing = m
		}
	}
	if m := oldestFailing; m != nil {
		status.Failing = Failing{ID: m.Lease.Record.ID, Failures: m.Attempts.Failures(), Error: m.Attempts.Last().Error}
	}
	for i := range s.workers {
		status.noteUnderWay(&s.workers[i])
		for _, m := range s.workers[i].messages {
			consider(m)
			if !m.tried {
				status.InFlight++
			}
		}
	}
	if next != nil {
		status.NextAttempt = next.notBefore
	}
	if s.running {
		status.Waiting = s.waiting(now, next)
	}
	return status
}

// noteUnderWay keeps a worker's attempt or question if it is the oldest so far.
func (status *Status) noteUnderWay(w *worker) {
	switch a := w.underWay.(type) {
	case *Ask:
		status.DecidingSince = earlier(status.DecidingSince, w.since)
	case *Perform:
		action := a.Decision.Action
		reachesOut := action == sdk.ActionSend || action == sdk.ActionInject || action == sdk.ActionMove
		if reachesOut && (status.Sending.Since.IsZero() || w.since.Before(status.Sending.Since)) {
			status.Sending = Sending{ID: a.Messages[0].Lease.Record.ID, Action: action, Since: w.since}
		}
	}
}

// waiting gives the cause that an operator most needs to know. next is the message whose wait ends first, or nil.
func (s *Scheduler) waiting(now time.Time, next *Message) Waiting {
	r, b := s.longestOpen()
	switch {
	case s.storeIsFull(now):
		return Waiting{For: ForStore, Detail: "the store has no room to defer messages"}
	case b != nil:
		detail := fmt.Sprintf("%s %q has been down since %s, so one probe goes at a time; last error: %s", r.kind(), r.name, shown(b.opened), b.lastError)
		return Waiting{For: ForEndpoint, Detail: detail, Until: ifAfter(b.nextProbe, now)}
	case s.keysAreStuck():
		detail := fmt.Sprintf("%d messages wait behind %d that fail, so no other key is reached; %s", s.held()-len(s.failing), len(s.failing), stuckKeysAdvice)
		return Waiting{For: ForKeys, Detail: detail}
	case s.performing > 0:
		return Waiting{}
	case len(s.awaitingRate) > 0:
		return Waiting{For: ForPace, Detail: "rate.limit", Until: s.nextRateTurn(now)}
	case next != nil:
		return Waiting{For: ForRetry, Detail: next.describeWait(), Until: next.notBefore}
	}
	return s.waitingForTick(now)
}

// longestOpen returns a nil breaker if none is open.
func (s *Scheduler) longestOpen() (r route, longest *breaker) {
	for each, b := range s.breakers {
		if !b.opened.IsZero() && (longest == nil || b.opened.Before(longest.opened)) {
			r, longest = each, b
		}
	}
	return r, longest
}

func (m *Message) describeWait() string {
	id := m.Lease.Record.ID
	switch failures := m.Attempts.Failures(); failures {
	case 0:
		return fmt.Sprintf("the processor has put off message %.200q", id)
	case 1:
		return fmt.Sprintf("message %.200q has failed once", id)
	default:
		return fmt.Sprintf("message %.200q has failed %d times", id, failures)
	}
}

func (s *Scheduler) waitingForTick(now time.Time) Waiting {
	if s.paused || s.hasTick() || len(s.idle) < len(s.workers) {
		return Waiting{}
	}
	var next time.Time
	for _, p := range s.ticks.paces {
		next = earlier(next, p.next)
	}
	switch {
	case s.config.Cron == nil:
		return Waiting{For: ForPace, Detail: "interval", Until: ifAfter(next, now)}
	case next.IsZero():
		return Waiting{For: ForPace, Detail: "cronExpression never fires again"}
	}
	return Waiting{For: ForPace, Detail: "cronExpression", Until: ifAfter(next, now)}
}

// ifAfter returns zero for a time that has passed.
func ifAfter(t, now time.Time) time.Time {
	if t.After(now) {
		return t
	}
	return time.Time{}
}
