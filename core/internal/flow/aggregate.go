package flow

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
)

// Aggregate joins the branches of one split. Nothing of it outlasts the flow.
type Aggregate struct {
	// ID is the split's.
	ID string
	// Timeout counts from the arrival of the first part that waits. 0 is none.
	Timeout time.Duration
	// Join makes a message of the parts, which are in the order of their branches.
	Join       func(m expr.Input, parts []any) error
	OnComplete Mediator
	At         config.Pos
}

func (a *Aggregate) joins() string { return a.ID }

// gathering is the branches of a split that have reached an aggregate. The split's mu guards it.
type gathering struct {
	*Aggregate
	*split
	// waiting are the parts that are not yet joined, and last a copy of the latest one's message.
	waiting []part
	last    *Context
	arrived int
	// since is when the first of those came.
	since time.Time
	// expired is set once the time is up. watched is closed when the time and the end are dealt with.
	expired bool
	watched chan struct{}
}

type part struct {
	index int
	value any
	// failure is the status of a backend's failure that its branch held, or 0.
	failure int
	// fault is set if a fault handler brought it.
	fault *Fault
}

// IsIn reports whether the message is a branch of the aggregate's split. It is an error if the message
// was one before it went through a store, since the others are then messages of their own.
func (m *Context) IsIn(a *Aggregate) (bool, error) {
	if m.membershipOf(a) != nil {
		return true, nil
	}
	if _, wasPart := m.Property(message.Default, positionProperty(a.ID)); wasPart {
		return false, errors.New("the message was split in another flow, and aggregate joins only the branches of its own")
	}
	return false, nil
}

func (m *Context) membershipOf(a *Aggregate) *membership {
	in := m.member
	for in != nil && in.ID != a.ID {
		in = in.outer
	}
	return in
}

// Gather adds a branch's part. The branch that brings the last one, or makes enough (if that is above
// 0), goes on as the joined message. Any other ends here.
func (m *Context) Gather(ctx context.Context, a *Aggregate, value any, enough int) (bool, error) {
	in, p := m.membershipOf(a), part{value: value}
	if p.index = in.index; isFailure(m.backendStatus) && m.Status() == m.backendStatus {
		if !m.Waiting {
			return false, nil // it ends holding a failure that nobody will see, which is a fault
		}
		p.failure = m.backendStatus
	}
	m.Yield()
	s := in.split
	s.mu.Lock()
	g := s.gatherings[a]
	if g == nil {
		g = &gathering{Aggregate: a, split: s, watched: make(chan struct{})}
		if s.gatherings == nil {
			s.gatherings = map[*Aggregate]*gathering{}
		}
		s.gatherings[a] = g
		go g.watch()
	}
	if g.expired {
		s.mu.Unlock()
		m.Logger.Warn("a branch reached its aggregate after the time-out, and is left out", "id", m.ID, "at", a.At)
		return false, nil
	}
	if g.arrived++; g.waiting == nil {
		g.since = time.Now()
	}
	p.fault = m.passOnRescues(s)
	g.waiting, g.last = append(g.waiting, p), nil
	var parts []part
	if g.arrived >= s.Total || enough > 0 && len(g.waiting) >= enough {
		parts, g.waiting = g.waiting, nil
	} else {
		g.last = m.Copy()
	}
	s.mu.Unlock()
	if parts == nil {
		return false, nil
	}
	return g.complete(ctx, m, parts)
}

func (g *gathering) complete(ctx context.Context, m *Context, parts []part) (bool, error) {
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.index, b.index) })
	values, failure := make([]any, len(parts)), 0
	var fault *Fault
	for i, p := range parts {
		values[i], failure, fault = p.value, cmp.Or(failure, p.failure), cmp.Or(fault, p.fault)
	}
	if fault != nil {
		m.rescue = &rescue{outer: g.parent.rescue, fault: fault}
		g.mu.Lock()
		g.owed = append(g.owed, m.rescue)
		g.mu.Unlock()
	}
	// The joined message is its parent's heir. Its ID must not depend on which branch came last.
	m.member = m.membershipOf(g.Aggregate).outer
	m.ID, m.handOffs, m.forks = DeriveID(g.name, "joined "+strconv.Itoa(parts[0].index)), 0, 0
	m.RemoveProperty(message.Default, positionProperty(g.ID))
	if outer := m.membershipOf(g.Aggregate); outer != nil {
		m.SetText(message.Default, positionProperty(outer.ID), strconv.Itoa(outer.index)+"/"+strconv.Itoa(outer.Total))
	}
	if failure != 0 {
		// The whole is no success if a part was none.
		m.backendStatus = failure
		m.SetStatus(failure)
	}
	if err := g.Join(m.Input, values); err != nil {
		return false, err
	}
	return g.OnComplete.Mediate(ctx, m)
}

// passOnRescues leaves the faults that a branch's handlers are dealing with to the joined message.
// A failed store is not among them. It returns one of those faults, or nil.
func (m *Context) passOnRescues(s *split) (f *Fault) {
	for r := m.rescue; r != nil && r != s.parent.rescue; r = r.outer {
		if !r.unstored && !r.done() {
			r.excused.Store(true)
			f = r.fault
		}
	}
	return f
}

// await returns the parts that wait when their time is up, or when no more can come.
func (g *gathering) await() (parts []part, last *Context, late bool) {
	for left := g.Timeout; ; {
		var timeUp <-chan time.Time
		if g.Timeout > 0 {
			timeUp = time.After(left)
		}
		select {
		case <-g.ended:
			late = false
		case <-timeUp:
			late = true
		}
		g.mu.Lock()
		if left = g.Timeout; g.waiting != nil {
			left -= time.Since(g.since)
		}
		if !late || left <= 0 {
			defer g.mu.Unlock()
			parts, last = g.waiting, g.last
			g.waiting, g.last, g.expired = nil, nil, late
			return parts, last, late
		}
		g.mu.Unlock()
	}
}

// watch deals with the parts that no branch has joined.
func (g *gathering) watch() {
	defer close(g.watched)
	parts, m, late := g.await()
	g.mu.Lock()
	arrived, failed := g.arrived, g.failed
	g.mu.Unlock()
	if parts == nil || failed && !late {
		return
	}
	// Branches that were dropped on purpose are only waited for until a time-out. A caller may be
	// given what came in time, while a stored message must not pass for done.
	if g.Timeout > 0 && (m.Waiting || !late) {
		g.run(m, MediatorFunc(func(ctx context.Context, m *Context) (bool, error) { return g.complete(ctx, m, parts) }))
		if !late {
			return
		}
		if answer := m.Answer(); answer != nil && answer.Status != http.StatusAccepted {
			if !m.answeredEarly.Load() {
				m.Logger.Warn("aggregate timed out, and ends the branches that hold up the answer", "id", m.ID, "at", g.At)
				g.released.Store(true)
				g.abandon(errAbandoned)
			}
			return
		}
	}
	f := Faultf(CodeGeneral, "aggregate got %d of %d messages, and no more can come; give it a timeout to go on with fewer", arrived, g.Total)
	if late {
		f = Faultf(CodeTimeout, "aggregate got %d of %d messages within %v", arrived, g.Total, g.Timeout)
	}
	f.At = g.At
	g.group.fail(m, f)
	g.abandon(errAbandoned)
}
