package flow

import (
	"context"
	"slices"

	"github.com/esb/esb/core/internal/expr"
)

// remainder is the steps of a list that a message has yet to reach, and what holds there. A copy
// of the message has no call stack of its own to return to, so it goes on from these.
type remainder struct {
	steps           Steps
	handlers        *handlers
	frame           *expr.Frame
	calls           *caller
	inFaultSequence bool
}

// remainders is a stack of them. Its own part changes as the message moves; the inherited is shared.
type remainders struct {
	own       []remainder
	inherited *remainders
}

func (r remainders) forCopy() remainders {
	if len(r.own) == 0 {
		return remainders{inherited: r.inherited}
	}
	return remainders{inherited: &remainders{slices.Clone(r.own), r.inherited}}
}

// pop takes the innermost that has steps left.
func (r *remainders) pop() (remainder, bool) {
	for at := r; at != nil; at = at.inherited {
		for i, next := range slices.Backward(at.own) {
			if len(next.steps) > 0 {
				*r = remainders{inherited: &remainders{at.own[:i], at.inherited}}
				return next, true
			}
		}
	}
	return remainder{}, false
}

// enter notes a list of steps that begins, and returns its level.
func (mc *Context) enter(steps Steps) int {
	const usualDepth = 4
	level := len(mc.rest.own)
	mc.rest.own = append(slices.Grow(mc.rest.own, max(1, usualDepth-level)), remainder{steps, mc.handlers, mc.Frame, mc.calls, mc.inFaultSequence})
	return level
}

// Aside runs a mediator whose end does not lead to the next step of the list that the message is in.
func (mc *Context) Aside(ctx context.Context, mediator Mediator) (bool, error) {
	outer := mc.rest
	defer func() { mc.rest = outer }()
	mc.rest = remainders{}
	return mc.perform(ctx, mediator)
}

// thenTheRest runs start, and then all that the message has yet to reach.
func thenTheRest(start Mediator) Mediator {
	return MediatorFunc(func(ctx context.Context, mc *Context) (bool, error) {
		goOn, err := start.Mediate(ctx, mc)
		for goOn && err == nil {
			r, more := mc.rest.pop()
			if !more {
				break
			}
			mc.handlers, mc.Frame = r.handlers, r.frame
			mc.calls, mc.inFaultSequence = r.calls, r.inFaultSequence
			goOn, err = r.steps.Mediate(ctx, mc)
		}
		return goOn, err
	})
}

// gate decides whether a branch that has reached the end of its target goes on after its split.
// As in Synapse, the reply to a call does. An aggregate that comes next is meant for every branch.
func (mc *Context) gate(how Split) Steps {
	joined, callbacks, rest := false, mc.callbacks, mc.rest
	if r, more := rest.pop(); more {
		a, is := r.steps[0].Mediator.(interface{ joins(*Context, Split) bool })
		joined = is && a.joins(mc, how)
	}
	return Steps{{Mediator: MediatorFunc(func(_ context.Context, branch *Context) (bool, error) {
		return joined || !how.ContinueParent && branch.callbacks > callbacks, nil
	})}}
}
