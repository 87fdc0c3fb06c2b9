package scheduler

import (
	"cmp"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// Deferred messages do not hold each other up, so in an outage all of them would use up their
// attempts. A breaker stops that: while it is open, one probe goes at a time, and no failure counts.

const (
	// probePause is the time between probes. A Retry-After can make it as long as maxProbePause.
	probePause    = time.Second
	maxProbePause = time.Minute
	// A message that meets an open breaker is deferred for longer as the outage lasts, since each time is a
	// write. One that has been a probe comes back sooner, so that there is always another.
	maxPutOff      = 5 * time.Minute
	maxProbePutOff = 30 * time.Second
	// Failures that are further apart than this are no outage, but a few messages that keep to their schedule.
	inARow = 5 * time.Minute
)

// route is an endpoint or a sequence. Each has its own breaker. The zero value has none.
type route struct {
	action sdk.Action
	name   string
}

func (r route) kind() string {
	if r.action == sdk.ActionInject {
		return "sequence"
	}
	return "endpoint"
}

// breaker exists from a failure that says that its route is down until any other outcome.
type breaker struct {
	failures    int
	lastError   string
	lastFailure time.Time
	// opened is zero while it is closed.
	opened, nextProbe time.Time
	probing           bool
	// choices counts the probes that were taken from each queue.
	choices map[*queue]int
}

func (s *Scheduler) routeOf(m *Message) route {
	d := &m.decision
	switch {
	case s.config.BreakerFailures == 0 || d.Action == sdk.ActionMove:
		return route{}
	case d.Action == sdk.ActionSend:
		return route{d.Action, cmp.Or(d.Target, targetEndpoint(m.Lease.Record))}
	}
	return route{d.Action, d.Target}
}

func targetEndpoint(r *sdk.Record) string {
	for _, p := range r.Properties {
		if p.Scope == "" && p.Name == message.TargetEndpoint {
			return p.Value
		}
	}
	return ""
}

// openBreaker returns nil unless a route's breaker is open.
func (s *Scheduler) openBreaker(r route) *breaker {
	if b := s.breakers[r]; b != nil && !b.opened.IsZero() {
		return b
	}
	return nil
}

func (s *Scheduler) firstRoute() route {
	return route{s.config.Plan.First.Action, s.config.Plan.First.Target}
}

// openOnlyBreaker is openBreaker for the route of every message, if the plan names one and no other has been used.
func (s *Scheduler) openOnlyBreaker() *breaker {
	if s.hasOtherRoutes {
		return nil
	}
	return s.openBreaker(s.firstRoute())
}

// breakerHoldsAll reports whether any message that was taken now would only be deferred. They are
// better left where they are.
func (s *Scheduler) breakerHoldsAll() bool {
	b := s.openOnlyBreaker()
	if b == nil {
		return false
	}
	if b.nextProbe.After(s.now) {
		s.wakeBy(b.nextProbe)
		return true
	}
	return len(s.idle) < len(s.workers)
}

func (b *breaker) wantsProbe(now time.Time) bool { return !b.probing && !b.nextProbe.After(now) }

// chooseProbe takes from each end of a queue in turn. If only the messages at its front fail, as when
// some customers' hosts are down, one from the back closes the breaker for the rest.
func (b *breaker) chooseProbe(from *queue) *Message {
	b.choices[from]++
	if b.choices[from]%2 == 1 {
		return from.popLast()
	}
	return from.pop()
}

// tellBreaker returns the breaker of an attempt's route if that was open, and stays so.
func (s *Scheduler) tellBreaker(p *Perform, r Result) *breaker {
	if p.route == (route{}) {
		return nil
	}
	open := s.openBreaker(p.route)
	if r.Failure == nil || !r.Down || r.Singly {
		if open != nil {
			s.inform("breaker closed", p.route.kind(), p.route.name, "down", s.now.Sub(open.opened).Round(time.Second))
		}
		delete(s.breakers, p.route)
		return nil
	}

	b := s.breakers[p.route]
	if b == nil || open == nil && s.now.Sub(b.lastFailure) > inARow {
		b = &breaker{choices: map[*queue]int{}}
		s.breakers[p.route] = b
	}
	b.failures += r.Count // Each of them has used up an attempt.
	b.lastFailure = s.now
	b.lastError = r.Failure.Error
	b.nextProbe = s.now.Add(min(max(probePause, r.Failure.RetryAfter), maxProbePause))
	s.withdrawProbe(p)
	if open == nil && b.failures >= s.config.BreakerFailures {
		b.opened = s.now
		s.warn("breaker open: one probe goes at a time, and messages use up no attempts",
			p.route.kind(), p.route.name, "failures", b.failures, "error", b.lastError)
	}
	return open
}

// withdrawProbe lets another attempt be the probe, if this one was.
func (s *Scheduler) withdrawProbe(p *Perform) {
	if b := s.breakers[p.route]; b != nil && p.probe {
		b.probing = false
	}
}

// putOff has a message deferred for an open breaker, at no cost in attempts.
func (s *Scheduler) putOff(m *Message, b *breaker, longest time.Duration) {
	wait := min(max(s.now.Sub(b.opened)/4, probePause), longest)
	m.notBefore = s.now.Add(max(wait, b.nextProbe.Sub(s.now)))
	m.decision.Deferred = true
}
