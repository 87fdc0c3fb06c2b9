package flow

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/logging"
)

// Aggregate joins the branches of one split. Nothing of it outlasts the flow.
type Aggregate struct {
	// ID is the split's. With none, it is the innermost split that has none, or else the innermost.
	ID string
	// Timeout counts from the arrival of the first part that waits. 0 is none.
	Timeout time.Duration
	// Join makes a message of the parts, which are in the order of their branches.
	Join       func(m expr.Input, parts []any) error
	OnComplete Mediator
	At         config.Pos
	Path       config.Path
}

// joins reports whether the aggregate is meant for the branches of a split that a message is about to make.
func (a *Aggregate) joins(parent *Context, how Split) bool {
	inner := &membership{split: &split{Split: how}, outer: parent.member}
	return a.among(inner) == inner
}

// among returns the split that the aggregate joins, of those that a branch is in, or nil.
func (a *Aggregate) among(innermost *membership) *membership {
	for in := innermost; in != nil; in = in.outer {
		if in.ID == a.ID {
			return in
		}
	}
	if a.ID == "" {
		return innermost
	}
	return nil
}

// gathering is the branches of a split that have reached an aggregate. The split's mu guards it.
type gathering struct {
	*Aggregate
	split *split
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

// part is what a branch brings to an aggregate.
type part struct {
	// indexes are the branch's in the aggregate's split, and then in any splits inside that.
	indexes []int
	name    uuid.UUID
	value   any
	// owes is the debts that the branch leaves to the joined message, and refusals those among
	// them that it held.
	owes, refusals []*debt
	fetched        bool
	// pinned is the bytes that the split's claim holds for the part while it waits.
	pinned int64
}

// IsIn reports whether the message is a branch of the aggregate's split. It is an error if the message
// was one before it went through a store, since the others are then messages of their own.
func (mc *Context) IsIn(a *Aggregate) (bool, error) {
	if a.among(mc.member) != nil {
		return true, nil
	}
	_, wasPart := mc.Property(message.Default, positionProperty(a.ID))
	if wasPart || a.ID == "" && mc.HasPropertyWithPrefix(positionPrefix+".") {
		return false, errors.New("the message was split in another flow, and aggregate joins only the branches of its own")
	}
	return false, nil
}

// Gather adds a branch's part. The branch that brings the last one, or makes enough (if that is above
// 0), goes on as the joined message. Any other ends here.
func (mc *Context) Gather(ctx context.Context, a *Aggregate, value any, enough int) (bool, error) {
	in := a.among(mc.member)
	mc.conclude()
	own := mc.run.ledger.stillOpen(in.ownDebts(mc))
	if !mc.CallerWaits() && slices.ContainsFunc(own, func(d *debt) bool { return d.cause == refused }) {
		// The attempt has failed, and the next will join other parts under the same ID.
		return false, nil
	}
	p := part{name: mc.part, value: value, owes: own, fetched: mc.fetched}
	for inner := mc.member; inner != in.outer; inner = inner.outer {
		p.indexes = slices.Insert(p.indexes, 0, inner.index)
	}
	p.refusals = those(mc.heldRefusals, func(d *debt) bool { return slices.Contains(own, d) })

	// The part outlives its branch.
	p.pinned = mc.Memory().PinTo(in.memory, mc.Payload.Size())
	g, parts, late := in.add(a, mc, p, enough)
	if late {
		mc.Env.Logger.WarnContext(logging.Unlimited, "a branch reached its aggregate after the time-out, and is left out", "id", mc.ID, "at", a.At)
		mc.run.ledger.settle(p.refusals, waived)
		return false, nil
	}
	mc.owes, mc.heldRefusals = in.inherited.owes, nil
	if parts == nil {
		return false, nil
	}
	return g.complete(ctx, mc, parts)
}

// add returns the parts that wait if this one completes them, and whether it came too late.
func (s *split) add(a *Aggregate, mc *Context, p part, enough int) (g *gathering, parts []part, late bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g = s.gatherings[a]
	if g == nil {
		g = &gathering{Aggregate: a, split: s, watched: make(chan struct{})}
		if s.gatherings == nil {
			s.gatherings = map[*Aggregate]*gathering{}
		}
		s.gatherings[a] = g
		go g.watch()
	}
	if g.expired {
		return g, nil, true
	}
	g.arrived++
	if g.waiting == nil {
		g.since = time.Now()
	}
	g.waiting = append(g.waiting, p)
	if g.arrived < s.Total && (enough == 0 || len(g.waiting) < enough) {
		g.last = mc.Copy()
		g.last.ChargeTo(s.memory.Branch())
		return g, nil, false
	}
	parts = g.waiting
	g.waiting, g.last = nil, nil
	return g, parts, false
}

// complete makes a branch the joined message, and runs onComplete.
func (g *gathering) complete(ctx context.Context, mc *Context, parts []part) (bool, error) {
	slices.SortStableFunc(parts, func(a, b part) int { return slices.Compare(a.indexes, b.indexes) })
	s := g.split
	values := make([]any, len(parts))
	mc.owes = slices.Clone(s.inherited.owes)
	var refusals []*debt
	for i, p := range parts {
		values[i] = p.value
		mc.owes = append(mc.owes, p.owes...)
		refusals = append(refusals, p.refusals...)
		mc.fetched = mc.fetched || p.fetched
		// From here the part is the joined message's, which gives back what it does not keep.
		s.memory.UnpinTo(mc.Memory(), p.pinned)
	}
	if len(mc.owes) > len(s.inherited.owes) {
		// A status that one branch's handler set says nothing of the others' faults.
		mc.StatusChosen = false
	}
	mc.holdRefusals(refusals)

	// The joined message takes its parent's place. Nothing of it may depend on which branch came last.
	mc.began, mc.handling = s.inherited.began, s.inherited.handling
	mc.part, mc.calls = g.nameOf(parts), nil
	mc.ID = mc.run.ids.derive(mc.part)
	mc.RemoveProperty(message.Default, message.Handled)
	joined := g.among(mc.member)
	for in := mc.member; in != joined.outer; in = in.outer {
		mc.RemoveProperty(message.Default, positionProperty(in.ID))
	}
	mc.member = joined.outer
	for in := mc.member; in != nil; in = in.outer {
		if in.ID == s.ID {
			mc.setPosition(in)
			break
		}
	}
	if err := g.Join(mc.Input, values); err != nil {
		return false, err
	}
	return g.OnComplete.Mediate(ctx, mc)
}

// nameOf names the message that some parts make. If they are not all, another attempt may join
// others, and a backend must not take that message for a repeat of this one.
func (g *gathering) nameOf(parts []part) uuid.UUID {
	names := slices.Clone(g.Path[:])
	all := len(parts) == g.split.Total
	for i, p := range parts {
		all = all && p.name == numbered(g.split.name, i)
	}
	if !all {
		for _, p := range parts {
			names = append(names, p.name[:]...)
		}
	}
	return uuid.NewSHA1(g.split.name, names)
}

// await returns the parts that wait when their time is up, or when no more can come.
func (g *gathering) await() (parts []part, last *Context, late bool) {
	s := g.split
	for left := g.Timeout; ; {
		var timeUp <-chan time.Time
		if g.Timeout > 0 {
			timeUp = time.After(left)
		}
		select {
		case <-s.ended:
			late = false
		case <-timeUp:
			late = true
		}
		s.mu.Lock()
		left = g.Timeout
		if g.waiting != nil {
			left -= time.Since(g.since)
		}
		if !late || left <= 0 {
			defer s.mu.Unlock()
			parts, last = g.waiting, g.last
			g.waiting, g.last, g.expired = nil, nil, late
			return parts, last, late
		}
		s.mu.Unlock()
	}
}

// watch deals with the parts that no branch has joined.
func (g *gathering) watch() {
	defer close(g.watched)
	s := g.split
	parts, mc, late := g.await()
	s.mu.Lock()
	arrived, failed := g.arrived, s.failed.Load()
	s.mu.Unlock()
	if parts == nil || failed && !late {
		return
	}
	// Branches that were dropped on purpose are only waited for until a time-out. A caller may be
	// given what came in time, while a stored message must not pass for done.
	if g.Timeout > 0 && (mc.CallerWaits() || !late) {
		s.run(mc, MediatorFunc(func(ctx context.Context, mc *Context) (bool, error) { return g.complete(ctx, mc, parts) }))
		if !late {
			return
		}
		if status := mc.run.ledger.status(); status != 0 && status != http.StatusAccepted {
			g.release(mc)
			return
		}
	}
	f := Faultf(CodeGeneral, "aggregate got %d of %d messages, and no more can come; give it a timeout to go on with fewer", arrived, s.Total)
	if late {
		f = Faultf(CodeTimeout, "aggregate got %d of %d messages within %v", arrived, s.Total, g.Timeout)
	}
	f.At = g.At
	mc.recordFault(f, mediatorFailed)
	s.abandon(errAbandoned)
}

// release ends the late branches, if the caller's answer is waiting for them.
func (g *gathering) release(mc *Context) {
	if mc.run.answeredEarly.Load() {
		return
	}
	mc.Env.Logger.Warn("aggregate timed out, and ends the branches that hold up the answer", "id", mc.ID, "at", g.At)
	g.split.released.Store(true)
	g.split.abandon(errAbandoned)
}
