package scheduler

import (
	"math"
	"time"
)

// This file says when a message may be started: the plan's interval or cron, and the rate limit.

// EmptyAfter is how long a store must give nothing to be taken for empty, since Receive blocks.
const EmptyAfter = 500 * time.Millisecond

// pace is the ticks of one of the plan's workers. It outlasts consumers, so that a lost one neither
// hurries the next message nor cancels a firing.
type pace struct {
	// next is the earliest time for a message. Under a cron, zero is never.
	next time.Time
	// drainBegan is the tick of the drain that is under way.
	drainBegan time.Time
	// activation is the one that next was worked out in.
	activation int
	inUse      bool
}

type ticks struct {
	paces []pace
	// ready holds the paces whose time has come.
	ready []*pace
	// activation counts the activations, and activated is the time of the last, or of the start.
	activation int
	activated  time.Time
	// resets tells the timers that are still wanted from older ones.
	resets    int
	cronEnded bool
}

func newTicks(now time.Time, workers int) ticks {
	t := ticks{paces: make([]pace, workers)}
	t.activate(now)
	return t
}

func (t *ticks) activate(now time.Time) {
	t.activation++
	t.activated = now
}

// freeAll takes the paces from workers that have been interrupted. Their messages did not end, so
// their next ticks stay as they are.
func (t *ticks) freeAll() {
	t.ready = nil
	for i := range t.paces {
		t.paces[i].inUse = false
	}
}

// paced reports whether workers ever wait between messages.
func (s *Scheduler) paced() bool {
	plan := &s.config.Plan
	return s.config.Cron != nil || plan.Interval > 0 || plan.Drain && plan.Pause > 0
}

// ticksEndWhenEmpty reports whether a message that reaches an empty store waits for a later tick.
func (s *Scheduler) ticksEndWhenEmpty() bool {
	return s.config.Cron != nil || s.config.Plan.Drain && s.config.Plan.Interval > EmptyAfter
}

func (s *Scheduler) hasTick() bool { return !s.paced() || len(s.ticks.ready) > 0 }

// resetTicks works out anew when each pace is ready.
func (s *Scheduler) resetTicks() {
	if !s.paced() {
		return
	}
	s.ticks.resets++
	s.ticks.ready = nil
	for i := range s.ticks.paces {
		if p := &s.ticks.paces[i]; !p.inUse {
			s.awaitTick(p)
		}
	}
}

// awaitTick makes a pace ready at its time.
func (s *Scheduler) awaitTick(p *pace) {
	t := &s.ticks
	p.inUse = false
	if cron := s.config.Cron; cron != nil {
		// Firings that came while the processor was not active, or not running, are not made up for.
		if p.activation != t.activation {
			p.activation = t.activation
			p.next = cron.Next(t.activated)
		}
		if p.next.IsZero() {
			s.noteCronEnded()
			return
		}
	}
	if wait := p.next.Sub(s.now); wait > 0 {
		resets := t.resets
		// A firing is a time on the wall clock, which may be set while a timer runs.
		s.timers.set(s.now.Add(min(wait, time.Minute)), func() {
			if resets == t.resets {
				s.awaitTick(p)
			}
		})
		return
	}
	if p.drainBegan.IsZero() {
		p.drainBegan = s.now
	}
	t.ready = append(t.ready, p)
}

func (s *Scheduler) noteCronEnded() {
	if !s.ticks.cronEnded {
		s.ticks.cronEnded = true
		s.warn("cronExpression never fires again, so messages stay in the store", "cron", s.config.Plan.Cron)
	}
}

// takeTick returns nil if the processor has no pace.
func (s *Scheduler) takeTick() *pace {
	if !s.paced() {
		return nil
	}
	p := s.ticks.ready[0]
	s.ticks.ready = s.ticks.ready[1:]
	p.inUse = true
	return p
}

// spendTick starts the interval, from when a worker took its messages. It comes only once they have
// ended or left the worker, so that a retry which is interrupted needs no second tick.
func (s *Scheduler) spendTick(w *worker) {
	if plan := &s.config.Plan; w.pace != nil && s.config.Cron == nil && !plan.Drain {
		w.pace.next = w.began.Add(plan.Interval)
	}
}

func (s *Scheduler) tickFinished(p *pace) {
	switch {
	case s.config.Plan.Drain:
		p.next = s.now.Add(s.config.Plan.Pause)
	case s.config.Cron != nil:
		p.next = s.config.Cron.Next(s.now)
	}
}

// endDrains has every pace that is ready wait for its next tick.
func (s *Scheduler) endDrains() {
	ready := s.ticks.ready
	s.ticks.ready = nil
	for _, p := range ready {
		if s.config.Cron != nil {
			p.next = s.config.Cron.Next(s.now)
		} else {
			p.next = p.drainBegan.Add(s.config.Plan.Interval)
		}
		p.drainBegan = time.Time{}
		s.awaitTick(p)
	}
}

// passRate reports whether a worker may make an attempt now, and otherwise has it wait its turn.
func (s *Scheduler) passRate(w *worker) bool {
	if s.limiter == nil {
		return true
	}
	hasTurn := s.rateTurn == w || len(s.awaitingRate) == 0
	if hasTurn && s.limiter.AllowN(s.now, 1) {
		return true
	}
	if !w.awaitsRate {
		w.awaitsRate = true
		s.awaitingRate = append(s.awaitingRate, w)
	}
	return false
}

func (s *Scheduler) serveRate() {
	for len(s.awaitingRate) > 0 && s.limiter.TokensAt(s.now) >= 1 {
		s.rateTurn = s.awaitingRate[0]
		s.awaitingRate = s.awaitingRate[1:]
		s.rateTurn.awaitsRate = false
		s.advance(s.rateTurn)
	}
	s.rateTurn = nil
}

func (s *Scheduler) wakeForRate() { s.wakeBy(s.nextRateTurn(s.now)) }

// nextRateTurn is zero if no worker waits for one.
func (s *Scheduler) nextRateTurn(now time.Time) time.Time {
	if len(s.awaitingRate) == 0 {
		return time.Time{}
	}
	seconds := (1 - s.limiter.TokensAt(now)) / s.config.Rate
	return now.Add(max(time.Duration(math.Ceil(seconds*float64(time.Second))), 1))
}
