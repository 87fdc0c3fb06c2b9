package delivery

import (
	"sync"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/sdk"
)

// This file remembers two ends of an attempt that no store records, for an operator who takes the
// message: that it was cut off, and that it was delivered while the operator waited.

// CutOffText is the error of an attempt that esb gave up before it had an answer.
const CutOffText = "the attempt was cut off before an answer"

// maxCutOff bounds the messages that are remembered as cut off. The oldest is forgotten first.
const maxCutOff = 10_000

// Fate is what a loop knows of a message beyond its stored attempts. The zero value is nothing.
type Fate struct {
	// Delivered says that the loop delivered it after its current hold had begun.
	Delivered bool
	// CutOff is the action of its latest attempt that was cancelled under way, and At is when.
	CutOff sdk.Action
	At     time.Time
}

// fates has its own lock, so that a delivery does not wait for the loop's.
type fates struct {
	mu sync.Mutex
	// delivered is nil unless the loop is held. It holds no more than what was in flight.
	delivered map[string]bool
	cutOff    map[string]Fate
}

// FateOf is for one who holds the loop.
func (l *Loop) FateOf(id string) Fate {
	l.fates.mu.Lock()
	defer l.fates.mu.Unlock()
	fate := l.fates.cutOff[id]
	fate.Delivered = l.fates.delivered[id]
	return fate
}

// setHeld starts or ends the noting of deliveries.
func (f *fates) setHeld(held bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.delivered = nil
	if held {
		f.delivered = map[string]bool{}
	}
}

// noteCutOff is for attempts that began, and were cancelled.
func (f *fates) noteCutOff(attempts []Attempt) {
	action := attempts[0].Decision.Action
	if action == sdk.ActionMove {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.cutOff == nil {
		f.cutOff = map[string]Fate{}
	}
	for _, a := range attempts {
		if len(f.cutOff) >= maxCutOff {
			f.forgetOldest()
		}
		f.cutOff[a.Record.ID] = Fate{CutOff: action, At: time.Now()}
	}
}

func (f *fates) forgetOldest() {
	var oldest string
	for id, fate := range f.cutOff {
		if oldest == "" || fate.At.Before(f.cutOff[oldest].At) {
			oldest = id
		}
	}
	delete(f.cutOff, oldest)
}

func (f *fates) noteHandedOff(id string, delivered bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.cutOff, id)
	if delivered && f.delivered != nil {
		f.delivered[id] = true
	}
}

// noteResult takes in the messages that an action has let go.
func (c *connection) noteResult(p *scheduler.Perform, result scheduler.Result) {
	if result.Failure != nil {
		return
	}
	var action sdk.Action
	if p.Park == scheduler.Fit {
		action = p.Decision.Action
	}
	for _, m := range p.Messages[:result.Count] {
		c.fates.noteHandedOff(m.Lease.Record.ID, action == sdk.ActionSend || action == sdk.ActionInject)
		// After an inject or a move, the message may be in another store.
		if c.config.Gone != nil && (action == sdk.ActionSend || action == sdk.ActionDrop) {
			c.config.Gone(m.Lease.Record)
		}
	}
}
