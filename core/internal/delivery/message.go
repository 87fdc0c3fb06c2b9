package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/decision"
	"github.com/esb/esb/internal/logging"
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

	// After spinFailures, a retry that asks for no delay waits spinDelay.
	spinFailures = 10
	spinDelay    = 50 * time.Millisecond
)

// taken is what has become of a record since it was taken.
type taken struct {
	record *sdk.Record
	// expires is the lease's.
	expires time.Time
	// pace is its worker's, and nil once another worker has taken that one's place.
	pace *pace
	// tried is set once a pause no longer takes it back, and inSlot while it holds a slot.
	tried, inSlot bool
	// sends counts sends and injects.
	sends, moves, failures int
	last                   sdk.Outcome
	// story tells of the last failed send or inject, and code is its kind.
	story *sdk.Failure
	code  sdk.FailureCode
	// sendStory tells of the last failed send.
	sendStory *sdk.Failure
	// retry is the shortages that its attempts have met.
	retry flow.Retry
}

// deliver works on a message until it is handed off or dropped. It returns false, and the message
// stays, only once taking has ended before the first attempt, or the session is ending.
func (s *session) deliver(taking context.Context, m *taken) bool {
	var d sdk.Decision
	// decided is set if the decision stands, because a shortage kept it from being carried out.
	decided := false
	for waits := taking; ; waits = s.waits {
		if !decided {
			d, decided = s.awaitDecision(waits, m)
		}
		if !decided {
			return false
		}
		attempt := d.Action == sdk.ActionSend || d.Action == sdk.ActionInject || d.Action == sdk.ActionMove && m.story == nil
		if attempt && s.expired(m) {
			return s.parkExpired(taking, m)
		}
		if !s.enterSlot(waits, m) || attempt && !s.awaitRate(waits) || !s.holdsLeases() || !s.proceed(waits, 0) || !s.begin(taking, m) {
			return false
		}
		// The wait for a slot or for the rate can be long.
		if attempt && s.expired(m) {
			return s.parkExpired(taking, m)
		}
		switch d.Action {
		case sdk.ActionDrop:
			s.drop(m, d.Reason)
			return true
		case sdk.ActionDeactivate:
			s.giveUp(s, m.record, m.story, m.reason(cmp.Or(d.Reason, "the processor chose to deactivate")))
			return false
		}

		a := m.nextAttempt(d)
		result := s.perform(a)
		if pause, free := m.retry.After(result.shortage()); free {
			// The slot is kept, so that no other message is tried for the same resources meanwhile.
			if !s.busy(s.waits, m.record, result.Failure.Error, pause) {
				return false
			}
			continue
		}
		decided = false
		s.count(m, a)
		switch {
		case result.Failure == nil && result.Dropped:
			s.drop(m, result.Reason)
			return true
		case result.Failure == nil && d.Action == sdk.ActionMove && m.story != nil:
			s.log.Warn("message parked", "id", m.record.ID, "store", d.Target, "attempts", m.sends, "error", m.story.Error)
			s.parked.Add(1)
			return true
		case result.Failure == nil:
			s.delivered.Add(1)
			if s.config.Observe != nil && !m.record.StoredAt.IsZero() {
				s.config.Observe(time.Since(m.record.StoredAt))
			}
			return true
		case !s.proceed(s.waits, 0):
			return false
		}
		s.failed(m, d, result.Failure)
		if result.Failure.Stuck {
			s.giveUp(s, m.record, m.story, m.reason("no retry can help"))
			return false
		}
		s.stepAside(m)
	}
}

// awaitDecision returns a decision once its delay has passed.
func (s *session) awaitDecision(ctx context.Context, m *taken) (sdk.Decision, bool) {
	d, ok := s.decide(ctx, m)
	if m.failures >= spinFailures && d.Delay < time.Millisecond {
		d.Delay = spinDelay
	}
	return d, ok && sleep(ctx, d.Delay)
}

// drop logs and counts a message that leaves its store without a hand-off. No limit applies, since
// the line is all that remains of the message.
func (s *session) drop(m *taken, reason string) {
	s.log.WarnContext(logging.Unlimited, "message dropped", "id", m.record.ID, "reason", clip(reason), "attempts", m.attempts(), "error", m.last.Error)
	s.dropped.Add(1)
}

// proceed waits, and reports whether work on a lease may go on.
func (s *session) proceed(ctx context.Context, delay time.Duration) bool {
	if !sleep(ctx, delay) {
		return false
	}
	// A process that was frozen must not start on a void lease before the session has noticed.
	select {
	case <-s.revoked:
		s.lose(errRevoked)
		return false
	default:
		return true
	}
}

// decide returns a decision that can be carried out, or false if ctx ends or the processor gives none.
func (s *session) decide(ctx context.Context, m *taken) (sdk.Decision, bool) {
	if m.failures == 0 && s.plan.First.Action != "" {
		return s.plan.First, true
	}
	var awaySince time.Time
	for tries := 0; ctx.Err() == nil; {
		var d sdk.Decision
		err := s.retryWhileBusy(ctx, m.record, func(reserve int64) (err error) {
			d, err = s.askInTime(ctx, m, reserve)
			return err
		})
		if err == nil {
			return d, true
		}
		if ctx.Err() != nil {
			break
		}

		text := clip(err.Error())
		s.setLastError("deciding: " + text)
		s.log.Warn("processor gave no decision", "id", m.record.ID, "error", text)
		wait := firstBackoff
		if errors.Is(err, sdk.ErrUnavailable) {
			if awaySince.IsZero() {
				awaySince = time.Now()
			}
			if time.Since(awaySince) >= maxAway {
				s.giveUp(s, m.record, m.story, m.reason(fmt.Sprintf("the processor's plugin was away, or kept dying, for %v (%s)", maxAway, text)))
				break
			}
		} else {
			wait <<= tries
			if tries++; tries == maxTries {
				s.giveUp(s, m.record, m.story, m.reason(fmt.Sprintf("the processor failed to decide %d times in a row (%s)", tries, text)))
				break
			}
		}
		sleep(ctx, wait)
	}
	return sdk.Decision{}, false
}

// askInTime asks the processor once, and checks its answer.
func (s *session) askInTime(ctx context.Context, m *taken, reserve int64) (sdk.Decision, error) {
	ctx, cancel := context.WithTimeout(ctx, decideTimeout)
	defer cancel()
	d, err := s.askProcessor(ctx, m, reserve)
	switch {
	case err == nil:
		return d, decision.Check(d)
	case ctx.Err() != nil:
		return d, fmt.Errorf("no decision within %v: %w", decideTimeout, err)
	}
	return d, err
}

// nextAttempt returns the action that carries out a decision. Moves are numbered apart from the rest.
func (m *taken) nextAttempt(d sdk.Decision) Attempt {
	a := Attempt{Decision: d, Record: m.record, Number: m.sends + 1, Reserve: m.retry.Reserve}
	switch d.Action {
	case sdk.ActionMove:
		a.Number = m.moves + 1
		if m.story != nil {
			a.Record = message.WithFailure(m.record, m.code, m.story)
		}
	case sdk.ActionInject:
		a.Failure = m.sendStory
	}
	return a
}

// count counts an attempt that has been performed.
func (s *session) count(m *taken, a Attempt) {
	if a.Decision.Action == sdk.ActionMove {
		m.moves++
	} else {
		m.sends++
	}
	if a.Number > 1 {
		s.retried.Add(1)
	}
}

func (s *session) failed(m *taken, d sdk.Decision, f *Failure) {
	m.failures++
	m.last = f.Outcome
	m.last.Action, m.last.Error = d.Action, clip(f.Error)
	m.last.Code = cmp.Or(f.Code, sdk.FailedAttempt)
	if f.Error == "" && f.Status != 0 {
		m.last.Error = fmt.Sprintf("the backend answered %d", f.Status)
	}
	number := m.moves
	if d.Action != sdk.ActionMove {
		number = m.sends
		m.code = m.last.Code
		m.story = s.story(m.last.Error)
		m.story.Attempts, m.story.Status, m.story.Reply = m.sends, f.Status, f.Reply
		if d.Action == sdk.ActionSend {
			m.sendStory = m.story
		}
	}
	s.setLastError(m.last.Error)
	s.log.Warn("attempt failed", "id", m.record.ID, "action", d.Action, "target", d.Target, "attempt", number, "error", m.last.Error)
}

func (s *session) story(text string) *sdk.Failure {
	return &sdk.Failure{Store: s.config.Store, Processor: s.config.Name, At: time.Now(), Error: text}
}

// attempts counts the tries to deliver, which for a processor that only moves are its moves.
func (m *taken) attempts() int { return cmp.Or(m.sends, m.moves) }

// reason tells an operator why a message deactivated the processor.
func (m *taken) reason(why string) string {
	text := fmt.Sprintf("message %q, after %s: %s", clip(m.record.ID), count(m.attempts(), "attempt"), clip(why))
	switch {
	case m.story != nil && m.last.Action == sdk.ActionMove:
		text += fmt.Sprintf("; last error: %s; moving it failed: %s", m.story.Error, m.last.Error)
	case m.failures > 0:
		text += "; last error: " + m.last.Error
	}
	return text
}
