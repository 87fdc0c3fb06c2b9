package scheduler

import (
	"net/http"
	"slices"
	"time"

	"github.com/esb/esb/sdk"
)

// This file takes a worker's messages, first to last, through their decisions, waits and attempts.

// worker is the right to have one action under way.
type worker struct {
	inUse    bool
	messages []*Message
	// busy is set while an Ask or a Perform of its own has not been answered.
	busy bool
	// underWay is that Ask or Perform, and since is when it began.
	underWay Action
	since    time.Time
	// lastAck is the number of the last acknowledgement that it asked for.
	lastAck int64

	began time.Time
	// hasRetries says what its messages were when it took them, and hasFailed that one has failed since.
	hasRetries, hasFailed bool
	pace                  *pace
	// usesTick is set once a decision has been carried out. To park or defer a message untried costs no tick.
	usesTick bool
	// These are set while it is in the scheduler's lists of those that wait.
	awaitsAck, awaitsRate bool
}

// advance does all that a worker can do now. It does no harm to call it too often.
func (s *Scheduler) advance(w *worker) {
	for s.running && w.inUse && !w.busy && s.passWindow(w) {
		if len(w.messages) == 0 {
			s.dismiss(w)
			return
		}
		if !s.step(w) {
			return
		}
	}
}

// step works on a worker's first message, and reports whether there is more to do at once.
func (s *Scheduler) step(w *worker) bool {
	m := w.messages[0]
	if s.suspended || s.paused && !m.tried {
		return false
	}
	if why := s.unfit(m); why != Fit {
		s.perform(w, &Perform{Park: why}, 1)
		return false
	}
	if !m.decided {
		return s.ask(w)
	}

	waits := m.notBefore.After(s.now)
	switch {
	case waits && s.defers(m):
		s.takeFrom(w, m)
		s.deferLine(m)
		return true
	case s.stepsAside(m) && (waits || w.hasFailed && m.isAttempt()):
		s.takeFrom(w, m)
		s.timers.set(m.notBefore, func() { s.retries.push(m) })
		return true
	case waits:
		s.timers.set(s.dueTogether(w), func() { s.advance(w) })
		return false
	}
	return s.start(w)
}

// defers reports whether a message spends its wait in the store.
func (s *Scheduler) defers(m *Message) bool {
	return s.config.CanDefer && (m.decision.Deferred || s.config.DefersRetries && m.Attempts.Failures() > 0)
}

// stepsAside reports whether a message leaves its worker between attempts, so that others can go on.
func (s *Scheduler) stepsAside(m *Message) bool {
	return m.tried && m.Attempts.Failures() > 0 && (s.config.Keyed || s.config.DefersRetries)
}

// takeFrom takes a worker's first message from it, and those that are behind that one in its line.
func (s *Scheduler) takeFrom(w *worker, first *Message) {
	w.messages = slices.DeleteFunc(w.messages, func(m *Message) bool {
		if m == first || m.line != nil && m.line == first.line {
			m.inWorker = false
		}
		return !m.inWorker
	})
}

// returnUntried offers again the messages that could not join a worker's request. They need a tick
// of their own, and another worker may be idle.
func (s *Scheduler) returnUntried(w *worker) {
	for _, m := range w.removeUntried() {
		if m.isFirst() {
			s.offer(m)
		}
	}
}

// removeUntried returns the messages that have had no attempt, which are a worker's last.
func (w *worker) removeUntried() []*Message {
	first := slices.IndexFunc(w.messages, isUntried)
	if first < 0 {
		return nil
	}
	untried := slices.Clone(w.messages[first:])
	w.messages = slices.Delete(w.messages, first, len(w.messages))
	for _, m := range untried {
		m.inWorker = false
	}
	return untried
}

// ask has the worker's undecided messages decided on, and reports whether that is done already.
func (s *Scheduler) ask(w *worker) bool {
	var unknown []*Message
	for _, m := range w.messages {
		switch {
		case m.decided || s.unfit(m) != Fit:
		case m.Attempts.Decision != nil && m.Attempts.Settings == s.config.Settings:
			s.adopt(m, *m.Attempts.Decision)
		case m.Attempts.Failures() == 0 && s.config.Plan.First.Action != "":
			s.adopt(m, s.config.Plan.First)
		default:
			unknown = append(unknown, m)
		}
	}
	if len(unknown) == 0 {
		return true
	}
	s.occupy(w, &Ask{Messages: unknown, worker: w})
	return false
}

// start has the decision on a worker's first message carried out, if the breaker and the rate allow.
func (s *Scheduler) start(w *worker) bool {
	m := w.messages[0]
	p := &Perform{Decision: m.decision}
	if !m.isAttempt() {
		s.perform(w, p, 1)
		return false
	}
	p.route = s.routeOf(m)
	s.hasOtherRoutes = s.hasOtherRoutes || p.route != route{} && p.route != s.firstRoute()
	b := s.openBreaker(p.route)
	if b != nil && !b.wantsProbe(s.now) {
		s.putOff(m, b, maxPutOff)
		return true
	}
	if !s.passRate(w) {
		return false
	}
	if b != nil {
		b.probing = true
		p.probe = true
	}
	p.Batch = s.batch > 1 && m.decision.Action == sdk.ActionSend && m.decision.ReplySequence == ""
	count := 1
	for p.Batch && count < len(w.messages) && s.joinsNow(m, w.messages[count]) {
		count++
	}
	s.perform(w, p, count)
	return false
}

func (s *Scheduler) perform(w *worker, p *Perform, count int) {
	p.worker = w
	p.Messages = slices.Clone(w.messages[:count])
	for _, m := range p.Messages {
		if m.tried {
			p.triedBefore++
		}
		s.setTried(m, true)
	}
	s.performing++
	s.occupy(w, p)
}

// occupy gives a worker an action to wait for.
func (s *Scheduler) occupy(w *worker, a Action) {
	w.busy = true
	w.underWay = a
	w.since = s.now
	s.emit(a)
}

func (s *Scheduler) joinsNow(first, m *Message) bool {
	return mayShareRequest(first, m) && !m.notBefore.After(s.now) && s.unfit(m) == Fit && (m.tried || !s.paused)
}

func mayShareRequest(first, m *Message) bool {
	a, b := &first.decision, &m.decision
	return m.decided && !first.goesAlone() && !m.goesAlone() &&
		a.Action == b.Action && a.Target == b.Target && slices.Equal(a.Accepted, b.Accepted) &&
		a.ReplySequence == b.ReplySequence && a.FaultSequence == b.FaultSequence
}

// sharedFailures is how often a message may get an answer such as 500 in a batch.
const sharedFailures = 2

// goesAlone is true too for a message that may be why its requests fail, and would then spoil every batch.
func (m *Message) goesAlone() bool {
	status := m.Attempts.Last().Status
	isServerError := status == http.StatusInternalServerError || status == http.StatusNotImplemented || status > http.StatusGatewayTimeout
	return m.alone || BlamesMessage(status) || isServerError && m.Attempts.Tries() >= sharedFailures
}

// BlamesMessage reports whether a status is a 4xx that may be about what was sent. To answer the other
// two with more requests would be the opposite of what they ask.
func BlamesMessage(status int) bool {
	return status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

// dueTogether is when a worker's first message goes. It waits a little longer for its neighbours, whose
// waits differ at random after a batch has failed.
func (s *Scheduler) dueTogether(w *worker) time.Time {
	first := w.messages[0]
	due := first.notBefore
	latest := due.Add(first.decision.Delay / 2)
	for _, m := range w.messages[1:] {
		if !mayShareRequest(first, m) || m.notBefore.After(latest) {
			break
		}
		if m.notBefore.After(due) {
			due = m.notBefore
		}
	}
	return due
}
