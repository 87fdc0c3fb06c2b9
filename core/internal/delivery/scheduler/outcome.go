package scheduler

import (
	"slices"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// This file takes in what became of an attempt, and what the processor made of that.

const (
	// After SpinFailures, a retry that asks for no wait gets spinDelay.
	SpinFailures = 10
	spinDelay    = 50 * time.Millisecond
	// longWait is the least that is worth a line in the log, beside the failure's own.
	longWait = 10 * time.Second
)

// Performed answers a [Perform].
func (s *Scheduler) Performed(now time.Time, p *Perform, r Result) {
	s.now = now
	s.performing--
	p.worker.underWay = nil
	if r.Cut {
		if r.Stuck {
			s.dropDecision(p.Messages[0])
		}
		return // The worker stays busy, so that nothing overtakes its messages.
	}
	w := p.worker
	w.busy = false
	if r.Again {
		s.withdrawProbe(p)
		s.advance(w)
		return
	}
	messages := p.Messages[:r.Count]
	for _, m := range p.Messages[max(r.Count, p.triedBefore):] {
		s.setTried(m, false)
	}
	w.usesTick = w.usesTick || p.Park == Fit
	openBreaker := s.tellBreaker(p, r)
	for _, m := range messages {
		if r.Unanswered {
			m.Attempts.Unanswered = true
		}
		switch {
		case r.Failure == nil:
			s.finish(w, m)
		case r.Singly && len(messages) > 1:
			m.alone = true
		case openBreaker != nil:
			s.putOff(m, openBreaker, maxProbePutOff)
		default:
			s.fail(w, m, *r.Failure, len(messages) > 1)
		}
	}
	if r.Failure == nil {
		w.messages = slices.Delete(w.messages, 0, r.Count)
		if w.usesTick {
			s.spendTick(w)
		}
	}
	s.returnUntried(w)
	s.advance(w)
}

// dropDecision has the processor asked again about a message, the next time that it is taken.
func (s *Scheduler) dropDecision(m *Message) {
	if m.Attempts.Decision != nil {
		m.Attempts.Decision = nil
		m.unsaved = true
		s.save(m)
	}
}

// finish has a message that was handed off acknowledged.
func (s *Scheduler) finish(w *worker, m *Message) {
	o := &s.origins[m.origin]
	o.acks = append(o.acks, m.Lease.Receipt)
	s.finished++
	w.lastAck = s.finished
	s.leaveLine(m)
	s.forget(m)
}

func (s *Scheduler) fail(w *worker, m *Message, outcome sdk.Outcome, shared bool) {
	if shared {
		m.beforeBatch = &earlierState{m.Attempts, m.decision}
	}
	s.setAttempts(m, m.Attempts.With(s.now, outcome))
	m.Attempts.Activation = s.activeSince.UTC()
	m.decided = false
	m.failedHere = true
	m.unsaved = true
	w.hasFailed = true
	if !s.running {
		s.save(m)
	}
}

// Decided answers an [Ask], with a decision for each of its messages.
func (s *Scheduler) Decided(now time.Time, a *Ask, decisions []sdk.Decision) {
	s.now = now
	a.worker.underWay = nil
	if !s.running {
		return
	}
	for i, m := range a.Messages {
		if !m.gone {
			s.adopt(m, decisions[i])
		}
	}
	a.worker.busy = false
	s.advance(a.worker)
}

// adopt makes a decision the message's own, unless the failures that it rests on must not count.
func (s *Scheduler) adopt(m *Message, d sdk.Decision) {
	before := m.beforeBatch
	m.beforeBatch = nil
	switch {
	case before != nil && d.Action != sdk.ActionSend:
		// Another message may have been the cause, so this one makes that attempt again by itself.
		s.setAttempts(m, before.attempts)
		m.alone = true
		m.decision = before.decision
		m.decided = true
		return
	case d.Action == sdk.ActionDeactivate && s.activatedSinceFailure(m):
		s.setAttempts(m, message.Attempts{Unanswered: m.Attempts.Unanswered})
		m.unsaved = true
		s.save(m)
		return
	}

	if m.Attempts.Failures() >= SpinFailures && d.Delay < time.Millisecond {
		d.Delay = spinDelay
	}
	wait := s.leftToWait(m, d.Delay)
	m.decision = d
	m.decided = true
	if expires := s.expiry(m); !expires.IsZero() && m.isAttempt() {
		// It would only hold up its key for longer, and then be parked all the same.
		wait = min(wait, max(0, expires.Sub(s.now)+time.Millisecond))
	}
	m.notBefore = s.now.Add(wait)
	if m.Attempts.Failures() == 0 {
		return
	}
	keep := message.ReplyStart
	if before != nil {
		keep = 0 // The reply to a batch may quote its other messages.
	}
	s.setAttempts(m, m.Attempts.Decided(d, s.config.Settings, keep))
	m.Attempts.Wait = message.Wait{}
	if wait > 0 {
		m.Attempts.Wait = message.Wait{Until: m.notBefore.UTC(), For: wait}
		m.unsaved = true
	}
	if wait >= longWait {
		s.warn("message waits for its next attempt", "id", m.Lease.Record.ID, "wait", wait.Round(time.Second), "until", shown(m.notBefore))
	}
	// A deferral saves the attempts too, and a message that is about to leave needs none.
	if wait > 0 && !s.defers(m) || wait == 0 && m.isAttempt() {
		s.save(m)
	}
}

// activatedSinceFailure reports whether a message has run out of attempts before the last activation,
// which gives it new ones. The times are not compared for order, since the clock may have been set.
func (s *Scheduler) activatedSinceFailure(m *Message) bool {
	return !m.failedHere && m.Attempts.Failures() > 0 && !m.Attempts.Activation.Equal(s.activeSince)
}

// leftToWait is what remains of a delay, of which some may have passed on an earlier lease. The clock
// may have been set since, so it is never more than the whole.
func (s *Scheduler) leftToWait(m *Message, delay time.Duration) time.Duration {
	saved := m.Attempts.Wait
	switch {
	case saved.Deferred && m.origin == Due:
		return 0
	case !saved.Until.IsZero() && m.Attempts.Settings == s.config.Settings:
		delay = min(saved.Until.Sub(s.now), saved.For)
	case !m.failedHere && m.Attempts.Failures() > 0:
		delay = min(m.Attempts.Last().At.Add(delay).Sub(s.now), delay)
	}
	return max(0, delay)
}
