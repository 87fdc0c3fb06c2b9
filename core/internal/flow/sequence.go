package flow

import (
	"context"
	"errors"
	"runtime/debug"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/internal/budget"
)

// MaxDepth is how deep sequences may call each other.
const MaxDepth = 200

// The sequences with a role of their own.
const (
	MainSequence  = "main"
	FaultSequence = "fault"
)

// Mediator is a step of a sequence. It is used by many flows at once.
type Mediator interface {
	// Mediate returns whether the flow goes on.
	Mediate(context.Context, *Context) (bool, error)
}

// MediatorFunc makes a function a Mediator.
type MediatorFunc func(context.Context, *Context) (bool, error)

// Mediate calls the function.
func (f MediatorFunc) Mediate(ctx context.Context, mc *Context) (bool, error) { return f(ctx, mc) }

// Step is a mediator and its place in the configuration.
type Step struct {
	Mediator
	// At is what a fault reports, and Path what the ID of a hand-off is made from.
	At   config.Pos
	Path config.Path
}

// StepAt returns the step that an element stands for.
func StepAt(e *config.Element, mediator Mediator) Step {
	return Step{Mediator: mediator, At: e.Pos, Path: e.Path()}
}

// Steps runs mediators until one ends the flow.
type Steps []Step

// Mediate runs the steps.
func (steps Steps) Mediate(ctx context.Context, mc *Context) (bool, error) {
	level, outer := mc.enter(steps), mc.step
	defer func() {
		mc.rest.own = mc.rest.own[:level]
		mc.step = outer
	}()
	for i := range steps {
		mc.rest.own[level].steps = steps[i+1:]
		mc.step = &steps[i]
		goOn, err := mc.perform(ctx, steps[i].Mediator)
		mc.Memory().Trim(mc.Size)
		if err != nil || !goOn {
			return false, err
		}
	}
	return true, nil
}

// perform runs a mediator, unless the flow has been cut short. Whatever goes wrong in it, a panic
// too, is in the ledger by the time that it returns.
func (mc *Context) perform(ctx context.Context, mediator Mediator) (goOn bool, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			mc.Env.Logger.Error("mediation panicked", "id", mc.ID, "code", CodeGeneral, "cause", cause, "stack", string(debug.Stack()))
			err = Faultf(CodeGeneral, "internal error: %v", cause)
		}
		// A mediator may have taken a body that it had no memory to read for a broken one.
		if refusal := mc.Memory().Refusal(); refusal != nil && !errors.Is(err, budget.ErrBusy) && !errors.Is(err, refusal) {
			err = refusal
		}
		if err != nil {
			goOn, err = false, mc.fail(err, mediatorFailed)
		}
	}()
	if ctx.Err() != nil {
		return false, context.Cause(ctx)
	}
	if err := mc.Memory().Refusal(); err != nil {
		return false, err
	}
	return mediator.Mediate(ctx, mc)
}

// Sequence is a list of mediators with a fault handler.
type Sequence struct {
	// Name is empty for an inline sequence.
	Name    string
	Steps   Steps
	OnError Mediator

	handOffs handOffCount
}

// Mediate runs the sequence. A flow that faulted does not resume, even if the fault was handled.
func (s *Sequence) Mediate(ctx context.Context, mc *Context) (bool, error) {
	if mc.depth == MaxDepth {
		f := Faultf(CodeGeneral, "sequences call each other more than %d deep", MaxDepth)
		// A handler that calls the same sequence would double the work at each level.
		f.SkipsHandlers = true
		return false, f
	}
	calls, outer, inFaultSequence := mc.calls, mc.handlers, mc.inFaultSequence
	mc.depth++
	mc.inFaultSequence = inFaultSequence || s.Name == FaultSequence
	if mc.step != nil {
		mc.calls = &caller{mc.step, calls}
	}
	if s.OnError != nil {
		mc.handlers = &handlers{s.OnError, outer}
	}
	goOn, err := s.Steps.Mediate(ctx, mc)
	mc.handlers = outer
	if err != nil && s.OnError != nil {
		err = mc.handle(ctx, s.OnError, err)
	}
	mc.depth--
	mc.calls, mc.inFaultSequence = calls, inFaultSequence
	return goOn, err
}

// Named is a reference to a sequence, looked up when it is reached.
type Named string

// Mediate runs the named sequence.
func (n Named) Mediate(ctx context.Context, mc *Context) (bool, error) {
	s := mc.Env.Sequences[string(n)]
	if s == nil && n == FaultSequence {
		// The default only logs and drops. Whoever gets the unhandled fault logs it.
		return false, nil
	}
	if s == nil {
		return false, Faultf(CodeGeneral, "no sequence %q", string(n))
	}
	return s.Mediate(ctx, mc)
}
