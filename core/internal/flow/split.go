package flow

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
)

// Limits of one flow's branches. One that finds no goroutine free, or the flow heavy with memory,
// runs before its parent goes on.
const (
	MaxBranches         = 100_000
	MaxParallelBranches = 64
)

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
	name uuid.UUID
	// memory is the claim of the message that was split.
	memory *budget.Claim
	// enclosing is the split that the message was itself a branch of, or nil.
	enclosing *split
	// inherited is what the message that was split owed, began with and was handling. A message
	// that is joined of the branches goes on from there.
	inherited struct {
		owes     []*debt
		began    []*message.Fingerprint
		handling *debt
	}
	ctx     context.Context
	abandon context.CancelCauseFunc
	// released is set once the branches that still run no longer matter.
	released atomic.Bool
	failed   atomic.Bool
	// running counts the branches, and their parent until it has started them all. ended is closed after the last.
	running sync.WaitGroup
	ended   chan struct{}
	// finished is closed once the aggregates that their end completes have run too.
	finished chan struct{}

	mu         sync.Mutex
	gatherings map[*Aggregate]*gathering
}

// membership is the splits that a branch is part of, innermost first.
type membership struct {
	*split
	index int
	outer *membership
}

const positionPrefix = "messageSequence"

func positionProperty(id string) string { return strings.TrimSuffix(positionPrefix+"."+id, ".") }

func (mc *Context) setPosition(in *membership) {
	mc.SetText(message.Default, positionProperty(in.ID), strconv.Itoa(in.index)+"/"+strconv.Itoa(in.Total))
}

// Split starts branches, each with an ID of its own, and returns whether their parent goes on. The
// flow waits for them at its end.
func (mc *Context) Split(ctx context.Context, how Split) (bool, error) {
	if mc.run.branchCount.Add(int64(how.Total)) > MaxBranches {
		f := Faultf(CodeGeneral, "the flow has more than %d branches", MaxBranches)
		f.SkipsHandlers = true
		return false, f
	}
	// The branches share the message's trees, so those are charged to it, whatever it goes on to do.
	if err := mc.TakeForTrees(); err != nil {
		return false, err
	}
	mc.Memory().Pin(mc.Size())
	mc.reviewRefusals()
	// A branch may send the credentials after another has answered.
	mc.MarkHeadersSent()
	s := mc.newSplit(ctx, how)
	s.running.Add(1)
	defer s.running.Done()
	go s.finish()

	gate, whole := mc.gate(how), mc.wholeMessage()
	for i := range how.Total {
		if s.isReleased() {
			mc.branchesEnded(how.Total - i)
			break
		}
		if s.ctx.Err() != nil {
			s.markFailed()
			return false, s.cutShort(mc, how.Total-i)
		}
		branch := mc.newBranch(s, i, whole)
		branch.enter(gate)
		start, err := branch.prepare(how, i)
		if err != nil {
			branch.Memory().Release()
			// The fault stands for the branches that will not start, and its handler has the whole message.
			s.markFailed()
			mc.branchesEnded(how.Total - i)
			return false, err
		}
		branch.began = appended(mc.began, branch.Fingerprint())
		s.start(branch, start)
	}
	return how.ContinueParent, nil
}

// prepare makes a new branch the one with an index, and returns what that runs.
func (mc *Context) prepare(how Split, index int) (Mediator, error) {
	if err := cmp.Or(mc.Memory().Refusal(), mc.Memory().Take(branchOverhead)); err != nil {
		return nil, err
	}
	mc.Memory().Pin(branchOverhead)
	return how.Prepare(index, mc)
}

func (mc *Context) newSplit(ctx context.Context, how Split) *split {
	s := &split{Split: how, memory: mc.Memory(), name: mc.here(), ended: make(chan struct{}), finished: make(chan struct{})}
	if mc.member != nil {
		s.enclosing = mc.member.split
	}
	s.inherited.owes = mc.owes
	s.inherited.began = mc.began
	s.inherited.handling = mc.handling
	s.ctx, s.abandon = context.WithCancelCause(ctx)
	mc.splits = append(mc.splits, s)
	mc.run.ledger.update(func(a *account) { a.unfinished += how.Total })
	return s
}

// cutShort returns the fault of a split whose last branches will not start.
func (s *split) cutShort(parent *Context, unstarted int) *Fault {
	parent.branchesEnded(unstarted)
	f := AsFault(context.Cause(s.ctx))
	f.SkipsHandlers = true
	return f
}

// wholeMessage is the message at the outermost split or loop, which is this one if it is in none.
func (mc *Context) wholeMessage() *message.Message {
	if mc.whole != nil {
		return mc.whole
	}
	return mc.Message.Copy()
}

func (mc *Context) newBranch(s *split, index int, whole *message.Message) *Context {
	branch := mc.Copy()
	branch.ChargeTo(s.memory.Branch())
	branch.part = numbered(s.name, index)
	branch.whole = whole
	branch.ID = mc.run.ids.derive(branch.part)
	branch.member = &membership{s, index, mc.member}
	branch.setPosition(branch.member)
	return branch
}

func (mc *Context) branchesEnded(n int) {
	mc.run.ledger.update(func(a *account) { a.unfinished -= n })
}

func (s *split) start(branch *Context, start Mediator) {
	run := func() {
		s.run(branch, start)
		branch.branchesEnded(1)
	}
	if !s.Parallel || s.memory.IsHeavy() {
		run()
		return
	}
	parallel := &branch.run.parallel
	if parallel.Add(1) > MaxParallelBranches {
		parallel.Add(-1)
		run()
		return
	}
	s.running.Go(func() {
		defer parallel.Add(-1)
		run()
	})
}

func (s *split) run(branch *Context, start Mediator) {
	branch.runToEnd(s.ctx, thenTheRest(start))
	branch.Memory().Release()
	own := s.ownDebts(branch)
	if s.isReleased() {
		branch.run.ledger.settle(own, waived)
	} else if len(branch.run.ledger.unanswered(own)) > 0 {
		s.markFailed()
	}
	branch.run.ledger.shrink(own)
}

// ownDebts are those that a branch has run up since the split.
func (s *split) ownDebts(branch *Context) []*debt {
	return branch.owes[min(len(s.inherited.owes), len(branch.owes)):]
}

func (s *split) isReleased() bool {
	return s != nil && (s.released.Load() || s.enclosing.isReleased())
}

// markFailed keeps the aggregates of this split, and of those around it, from going on with fewer parts.
func (s *split) markFailed() {
	for ; s != nil; s = s.enclosing {
		s.failed.Store(true)
	}
}

// finish waits for the branches, and then for the aggregates that their end completes.
func (s *split) finish() {
	defer close(s.finished)
	s.running.Wait()
	close(s.ended)
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.gatherings))
	s.mu.Unlock()
	for _, g := range all {
		<-g.watched
	}
	s.abandon(nil)
}

// awaitSplits waits for the branches that the message has started.
func (mc *Context) awaitSplits() {
	for _, s := range mc.splits {
		<-s.finished
	}
	mc.splits = nil
}
