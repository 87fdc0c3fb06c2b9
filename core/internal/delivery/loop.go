// Package delivery runs message processors. An [sdk.Processor] decides, [Actions] acts, and package
// scheduler says what happens when. This package joins them to a store and to the clock, and owns the
// three states.
//
// The loop in loop.go carries out the scheduler's actions and reports how each ended. Beyond the
// scheduler's own invariants, it keeps these:
//
//  1. A message is acknowledged in one place, write.go, and only when the scheduler says so.
//  2. Consumers are opened only after the last are closed and all work on their leases has returned.
//  3. An attempt that succeeds as it is cancelled is still acknowledged, before its consumer closes.
//  4. A state is saved before it is seen, and stopping never changes it.
//  5. No action starts on a lease that a broker may have given to another node (leasecheck.go).
//  6. A lack of esb's own resources is no attempt and no failure (busy.go).
package delivery

import (
	"context"
	"log/slog"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
)

// event tells the scheduler how an action ended. It runs with mu held.
type event func(now time.Time)

// carryOut does an action, and then one of those that follow from it, so that a busy processor
// starts few goroutines.
func (c *connection) carryOut(action scheduler.Action) {
	for action != nil {
		var ended event
		switch a := action.(type) {
		case *scheduler.Receive:
			ended = c.receive(a)
		case *scheduler.Ask:
			ended = c.ask(a)
		case *scheduler.Perform:
			ended = c.perform(a)
		case *scheduler.Write:
			ended = c.write(a)
		}
		action = c.report(ended)
	}
}

// report gives the scheduler an event, which may be nil, and returns an action for the caller to do, or nil.
func (c *connection) report(e event) scheduler.Action {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if e != nil {
		e(now)
	}
	return c.startAllButOne(now)
}

// proceed starts all that the scheduler wants done. The caller holds mu.
func (c *connection) proceed() {
	if a := c.startAllButOne(time.Now()); a != nil {
		c.working.Go(func() { c.carryOut(a) })
	}
}

// startAllButOne returns the scheduler's first action, if it has any, and starts the others. The caller holds mu.
func (c *connection) startAllButOne(now time.Time) (first scheduler.Action) {
	if !c.scheduling {
		return nil
	}
	c.charge(c.scheduler.HeldBytes())
	actions, wakeAt := c.scheduler.Next(now)
	for _, a := range actions {
		switch notice, isNotice := a.(*scheduler.Notice); {
		case isNotice:
			c.logNotice(notice)
		case first == nil:
			first = a
		default:
			c.working.Go(func() { c.carryOut(a) })
		}
	}
	c.setAlarm(now, wakeAt)

	if !c.scheduler.Running() && c.waits.Err() == nil {
		c.endWithin(attemptGrace) // A pause has seen its last message through.
	}
	if c.scheduler.Done() {
		c.markDone()
	}
	if c.state.State != Active || c.holds > 0 {
		c.changed.Broadcast()
	}
	return first
}

// setAlarm has the scheduler asked again by a time, unless that is zero. The caller holds mu.
func (c *connection) setAlarm(now, at time.Time) {
	// To be asked early does no harm, and costs less than to move the timer for each message.
	if at.IsZero() || !c.alarmAt.IsZero() && !at.Before(c.alarmAt) {
		return
	}
	c.alarmAt = at
	if c.alarm != nil {
		c.alarm.Reset(at.Sub(now))
		return
	}
	c.alarm = time.AfterFunc(at.Sub(now), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.alarmAt = time.Time{}
		c.proceed()
	})
}

func (c *connection) logNotice(n *scheduler.Notice) {
	level := slog.LevelInfo
	if n.Warning {
		level = slog.LevelWarn
	}
	c.log.Log(context.Background(), level, n.Text, n.Attrs...)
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
