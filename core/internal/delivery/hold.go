package delivery

import (
	"sync"
	"time"
)

// holdGrace is how long a hold lets attempts in flight finish. One that is cut short is repeated.
const holdGrace = 10 * time.Second

// Hold has the loop give all its messages back and take none until release is called, so that an
// operator can take some without disturbing their order. The state stays as it is.
func (l *Loop) Hold() (release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holds++
	if s := l.session; s != nil && !s.closed {
		s.end()
		time.AfterFunc(holdGrace, s.stopAttempts)
		for !s.closed {
			l.changed.Wait()
		}
	}
	return sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.holds--
		l.changed.Broadcast()
	})
}

// Unblock forgets the message for which the processor deactivated itself, once that has left its store.
func (l *Loop) Unblock() {
	l.control.Lock()
	defer l.control.Unlock()
	next := l.state
	next.Blocker, next.Failure = "", nil
	_ = l.config.States.set(l.config.Name, next) // it is only a pointer for an operator
	l.become(next)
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
