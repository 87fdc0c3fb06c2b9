package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// holdGrace is how long a hold waits for the store, once no attempt is in flight.
const holdGrace = 10 * time.Second

// Hold has the loop give all its messages back and take none until release is called, so that an
// operator can take some without disturbing their order. The state, the counts and the waits stay as
// they are. It waits for the attempts in flight, since one that was cut short would be repeated. If ctx
// ends first, it holds nothing.
func (l *Loop) Hold(ctx context.Context) (release func(), err error) {
	release = sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.holds--; l.holds == 0 {
			l.fates.setHeld(false)
			l.scheduler.Resume(time.Now())
			if l.connection != nil {
				l.connection.proceed()
			}
		}
		l.changed.Broadcast()
	})
	if !l.holdAndWait(ctx) {
		release()
		return nil, fmt.Errorf("processor %q has an attempt under way: %w", l.config.Name, context.Cause(ctx))
	}
	return release, nil
}

func (l *Loop) holdAndWait(ctx context.Context) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holds++
	if l.holds == 1 {
		l.fates.setHeld(true)
	}
	l.scheduler.Suspend()
	c := l.connection
	if c == nil || c.closed {
		return true
	}
	if !l.await(ctx, func() bool { return c.closed || !l.scheduler.Performing() }) {
		return false
	}
	c.endWithin(holdGrace)
	c.proceed()
	return l.await(ctx, func() bool { return c.closed })
}

// HoldAll holds several loops at once, or none.
func HoldAll(ctx context.Context, loops []Holder) (release func(), err error) {
	releases := make([]func(), len(loops))
	errs := make([]error, len(loops))
	var holding sync.WaitGroup
	for i, l := range loops {
		holding.Go(func() { releases[i], errs[i] = l.Hold(ctx) })
	}
	holding.Wait()
	release = func() {
		for _, each := range releases {
			if each != nil {
				each()
			}
		}
	}
	if err := errors.Join(errs...); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// Holder is the part of a [Loop] that [HoldAll] calls.
type Holder interface {
	Hold(context.Context) (release func(), err error)
}

// Unblock forgets the message for which the processor deactivated itself, once that has left its store.
func (l *Loop) Unblock() {
	l.control.Lock()
	defer l.control.Unlock()
	next := l.state
	if next.Blocker == "" {
		return
	}
	next.Blocker, next.Failure = "", nil
	next.Reason = BlockerLeft
	_, _ = l.enter(next) // enter reports its own error
}

// reactivatesAt is when reactivate.after ends, or zero. The caller holds mu.
func (l *Loop) reactivatesAt() time.Time {
	if after := l.params.Duration(paramReactivate); after > 0 && l.state.State == Deactivated && l.state.Self && !l.state.Confirmed && !l.stopped {
		return l.state.Since.Add(after)
	}
	return time.Time{}
}

// planReactivation fits the timer to the state. The caller holds mu.
func (l *Loop) planReactivation() {
	if l.reactivation != nil {
		l.reactivation.Stop()
	}
	at := l.reactivatesAt()
	if at.IsZero() {
		return
	}
	l.reactivation = time.AfterFunc(time.Until(at), func() {
		l.control.Lock()
		defer l.control.Unlock()
		if l.Status().ReactivatesAt.Equal(at) {
			l.log.Info("processor active", "reason", paramReactivate+" has passed")
			_, _ = l.enter(savedState{State: Active, Since: time.Now()}) // enter reports its own error
		}
	})
}
