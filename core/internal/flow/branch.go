package flow

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/esb/esb/core/internal/message"
)

// Limits of one flow's branches. One that finds no goroutine free runs before its parent goes on.
const (
	MaxBranches         = 100_000
	MaxParallelBranches = 64
)

// maxLoggedFaults keeps a flow whose many branches all fail from flooding the log.
const maxLoggedFaults = 20

// errAbandoned ends the branches of a flow that has failed already. No handler runs for it.
var errAbandoned = errors.New("the flow has given up its branches")

// handlers is the stack of fault handlers that a branch inherits.
type handlers struct {
	Mediator
	outer *handlers
}

// branches is the branches that a flow or a fault handler has started, and waits for at its end.
type branches struct {
	running sync.WaitGroup
	mu      sync.Mutex
	fault   *Fault
}

func (g *branches) fail(m *Context, f *Fault) {
	failed := m.failedBranches.Add(1)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.fault == nil {
		g.fault = f
	} else if failed <= maxLoggedFaults {
		m.Logger.Error("branch failed", "id", m.ID, "at", f.At, "code", f.Code, "error", f.Err)
	}
}

// Split is how a message is parted into branches.
type Split struct {
	// ID is what an aggregate knows it by.
	ID             string
	Total          int
	Parallel       bool
	ContinueParent bool
	// Prepare makes a copy of the message the branch with an index, and returns what that runs.
	Prepare func(index int, branch *Context) (Mediator, error)
}

// split is a Split in progress.
type split struct {
	Split
	// name is the same each time that one message is split at one place.
	name    string
	ctx     context.Context
	abandon context.CancelCauseFunc
	group   *branches
	// parent has the ID of the message that was split, and the fault handlers that it was in.
	parent *Context
	// released is set once the branches that still run no longer matter.
	released atomic.Bool
	// running counts the branches, and their parent until it has started them all. ended is closed after the last.
	running sync.WaitGroup
	ended   chan struct{}

	mu         sync.Mutex
	failed     bool
	gatherings map[*Aggregate]*gathering
	// owed is the faults that handlers have left to a joined message to make good.
	owed []*rescue
}

// membership is the splits that a branch is part of, innermost first.
type membership struct {
	*split
	index int
	outer *membership
}

func positionProperty(id string) string { return strings.TrimSuffix("messageSequence."+id, ".") }

// Split starts branches, each with an ID of its own. A fault that a branch's handlers do not make
// good fails the parent's flow when that ends.
func (m *Context) Split(ctx context.Context, how Split) error {
	if m.branchCount.Add(int64(how.Total)) > MaxBranches {
		f := Faultf(CodeGeneral, "the flow has more than %d branches", MaxBranches)
		f.Settled = true
		return f
	}
	if m.branches == nil {
		m.branches = &branches{}
	}
	s := &split{Split: how, name: m.ID + " " + strconv.Itoa(m.forks), group: m.branches, ended: make(chan struct{})}
	s.parent = &Context{Exchange: m.Exchange, Input: m.With(&message.Message{ID: m.ID}), rescue: m.rescue}
	s.ctx, s.abandon = context.WithCancelCause(ctx)
	s.running.Add(1)
	defer s.running.Done()
	s.group.running.Go(s.finish)
	gate := m.gate(how)
	for i := 0; i < how.Total && context.Cause(s.ctx) != errAbandoned; i++ { //nolint:errorlint // it is never wrapped
		m.forks++
		branch := m.Copy()
		branch.ID, branch.handOffs, branch.forks = DeriveID(m.ID, "branch "+strconv.Itoa(m.forks)), 0, 0
		branch.member = &membership{s, i, m.member}
		branch.enter(gate)
		branch.SetText(message.Default, positionProperty(how.ID), strconv.Itoa(i)+"/"+strconv.Itoa(how.Total))
		start, err := how.Prepare(i, branch)
		if err != nil {
			s.markFailed()
			return err
		}
		s.start(branch, start)
	}
	return nil
}

func (s *split) start(branch *Context, start Mediator) {
	if s.Parallel {
		if branch.parallel.Add(1) <= MaxParallelBranches {
			s.running.Go(func() {
				defer branch.parallel.Add(-1)
				s.run(branch, start)
			})
			return
		}
		branch.parallel.Add(-1)
	}
	s.run(branch, start)
}

func (s *split) run(branch *Context, start Mediator) {
	if f := branch.run(s.ctx, thenTheRest(start)); f != nil && !s.released.Load() {
		s.markFailed()
		s.group.fail(branch, f)
	}
	// The replies of many branches would otherwise use up the room for all replies.
	if branch.replyHold != nil {
		branch.replyHold.Release()
	}
}

func (s *split) markFailed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = true
}

// finish waits for the branches, and then for the aggregates that their end completes.
func (s *split) finish() {
	s.running.Wait()
	close(s.ended)
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.gatherings))
	s.mu.Unlock()
	for _, g := range all {
		<-g.watched
	}
	for _, r := range s.owed {
		if !r.done() {
			s.group.fail(s.parent, r.fault)
		}
	}
	s.abandon(nil)
}

// Yield ends a parent's part in the flow: whatever reply it holds is its branches' to deal with.
func (m *Context) Yield() { m.backendStatus = 0 }

// join waits for the branches that the message has started, and returns their first fault.
func (m *Context) join() *Fault {
	group := m.branches
	if group == nil {
		return nil
	}
	m.branches = nil
	group.running.Wait()
	if group.fault != nil {
		group.fault.Settled = true
	}
	return group.fault
}
