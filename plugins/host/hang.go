package host

import (
	"fmt"
	"sync/atomic"
	"time"
)

// A store can deadlock while its process still answers pings. Waiting long is no sign of that: a
// store may wait for its broker until the call is cancelled. The sign is a call that was cancelled
// and still does not return, while no other such call returns either.

// hangTicks is how many times pingInterval that must last. Counting ticks rather than time keeps a
// host that was itself suspended from blaming its plugins.
const hangTicks = 60

// progress follows one kind of call to a store.
type progress struct {
	// overdue is the number of calls that were cancelled and have not returned.
	overdue atomic.Int64
	// returned counts the calls that show that the store is at work.
	returned atomic.Int64

	// Only the watcher uses these: returned at its last look, and the looks since that changed.
	seen  int64
	ticks int
}

// look returns for how many looks in a row there has been an overdue call and no progress.
func (p *progress) look() int {
	returned := p.returned.Load()
	p.ticks++
	if p.overdue.Load() == 0 || returned != p.seen {
		p.ticks = 0
	}
	p.seen = returned
	return p.ticks
}

// watchForHang ends the process of a store that hangs, so that the supervisor starts another.
func (l *link) watchForHang() {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-l.life.Done():
			return
		}
		// A process that is frozen as a whole has a rule of its own.
		if l.process.silent.Load() {
			continue
		}
		if l.writes.look() == l.supervisor.hangTicks {
			l.hung("a write")
		}
		if l.acks.look() == l.supervisor.hangTicks {
			l.hung("an acknowledgement")
		}
	}
}

func (l *link) hung(call string) {
	cause := fmt.Errorf("%s has not returned %v after it was cancelled", call, l.supervisor.hangTime())
	if l.supervisor.holdsMessages() {
		l.logger.Error("store hangs, and is not restarted, since it is not durable and would lose its messages", "error", cause)
		return
	}
	l.logger.Error("store hangs; restarting its plugin", "error", cause)
	l.process.child.end(fmt.Errorf("it was killed because %w", cause))
}

func (s *supervisor) hangTime() time.Duration { return time.Duration(s.hangTicks) * pingInterval }
