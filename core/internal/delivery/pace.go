package delivery

import (
	"context"
	"time"
)

// pace says when one worker may take a message. It outlives sessions, so that a lost consumer
// neither hurries the next message nor cancels a firing.
type pace struct {
	loop *Loop
	// next is the earliest time for a message. Under a cron, zero is never.
	next time.Time
	// tick is when the drain under way began.
	tick time.Time
	// activation is the one that next was worked out in.
	activation *time.Time
}

// paced reports whether workers ever wait between messages.
func (l *Loop) paced() bool {
	return l.schedule != nil || l.plan.Interval > 0 || l.plan.Drain && l.plan.Pause > 0
}

// ticksEndWhenEmpty reports whether a message that reaches an empty store waits for a later tick.
func (l *Loop) ticksEndWhenEmpty() bool {
	return l.schedule != nil || l.plan.Drain && l.plan.Interval > emptyAfter
}

// await returns true when it is time for a message, or false if ctx ends first.
func (p *pace) await(ctx context.Context, activation *time.Time) bool {
	if !p.loop.paced() {
		return true
	}
	if p.loop.schedule != nil {
		// Firings that came while the processor was not active, or not running, are not made up for.
		if p.activation != activation {
			p.activation, p.next = activation, p.loop.schedule.Next(*activation)
		}
		if p.next.IsZero() {
			p.loop.cronEnded.Do(func() {
				p.loop.log.Warn("cronExpression never fires again, so messages stay in the store", "cron", p.loop.plan.Cron)
				p.loop.setLastError("cronExpression never fires again")
			})
			<-ctx.Done()
			return false
		}
	}
	// A firing is a time on the wall clock, which may be set while a timer runs.
	for wait := time.Until(p.next); wait > 0; wait = time.Until(p.next) {
		if !sleep(ctx, min(wait, time.Minute)) {
			return false
		}
	}
	if p.tick.IsZero() {
		p.tick = time.Now()
	}
	return true
}

func (p *pace) started() {
	if l := p.loop; l.schedule == nil && !l.plan.Drain && l.plan.Interval > 0 {
		p.next = time.Now().Add(l.plan.Interval)
	}
}

func (p *pace) finished() {
	switch l := p.loop; {
	case l.plan.Drain:
		p.next = time.Now().Add(l.plan.Pause)
	case l.schedule != nil:
		p.next = l.schedule.Next(time.Now())
	}
}

func (p *pace) foundEmpty() {
	if l := p.loop; l.schedule != nil {
		p.next = l.schedule.Next(time.Now())
	} else {
		p.next = p.tick.Add(l.plan.Interval)
	}
	p.tick = time.Time{}
}

// sleep returns true after d, or false as soon as ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
