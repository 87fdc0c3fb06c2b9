package flow

import (
	"context"
	"strconv"
	"sync"
)

// Limits of one flow's branches. One that finds no goroutine free runs before its parent goes on.
const (
	MaxBranches         = 100_000
	MaxParallelBranches = 64
)

// maxLoggedFaults keeps a flow whose many branches all fail from flooding the log.
const maxLoggedFaults = 20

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

// Branch returns a copy of the message with an ID of its own.
func (m *Message) Branch() (*Message, error) {
	if m.branchCount.Add(1) > MaxBranches {
		f := Faultf(CodeGeneral, "the flow has more than %d branches", MaxBranches)
		f.Settled = true
		return nil, f
	}
	m.forks++
	b := m.Copy()
	b.ID, b.handOffs, b.forks = DeriveID(m.ID, "branch "+strconv.Itoa(m.forks)), 0, 0
	return b, nil
}

// Start runs a branch, beside its parent if parallel. A fault that the branch's handlers do not
// make good fails the parent's flow when that ends.
func (m *Message) Start(ctx context.Context, branch *Message, start Mediator, parallel bool) {
	if m.branches == nil {
		m.branches = &branches{}
	}
	group := m.branches
	run := func() {
		if f := branch.run(ctx, start); f != nil {
			failed := branch.failedBranches.Add(1)
			group.mu.Lock()
			defer group.mu.Unlock()
			if group.fault == nil {
				group.fault = f
			} else if failed <= maxLoggedFaults {
				branch.Logger.Error("branch failed", "id", branch.ID, "at", f.At, "code", f.Code, "error", f.Err)
			}
		}
	}
	if parallel {
		if m.parallel.Add(1) <= MaxParallelBranches {
			group.running.Go(func() {
				defer branch.parallel.Add(-1)
				run()
			})
			return
		}
		m.parallel.Add(-1)
	}
	run()
}

// Yield ends a parent's part in the flow: whatever reply it holds is its branches' to deal with.
func (m *Message) Yield() { m.backendStatus = 0 }

// join waits for the branches that the message has started, and returns their first fault.
func (m *Message) join() *Fault {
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
