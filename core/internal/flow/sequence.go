package flow

import (
	"context"

	"github.com/esb/esb/core/internal/config"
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
func (f MediatorFunc) Mediate(ctx context.Context, m *Context) (bool, error) { return f(ctx, m) }

// Step is a mediator and its place in the configuration.
type Step struct {
	Mediator
	At config.Pos
}

// Steps runs mediators until one ends the flow.
type Steps []Step

// Mediate runs the steps, and gives a fault the position of the one that raised it.
func (steps Steps) Mediate(ctx context.Context, m *Context) (bool, error) {
	level := m.enter(steps)
	defer func() { m.rest.own = m.rest.own[:level] }()
	for i, step := range steps {
		m.rest.own[level].steps = steps[i+1:]
		goOn, err := step.Mediate(ctx, m)
		if err != nil {
			f := AsFault(err)
			if f.At == (config.Pos{}) {
				f.At = step.At
			}
			return false, f
		}
		if !goOn {
			return false, nil
		}
	}
	return true, nil
}

// Sequence is a list of mediators with a fault handler.
type Sequence struct {
	// Name is empty for an inline sequence.
	Name    string
	Steps   Steps
	OnError Mediator
}

// Mediate runs the sequence. A flow that faulted does not resume, even if the fault was handled.
func (s *Sequence) Mediate(ctx context.Context, m *Context) (bool, error) {
	if m.depth == MaxDepth {
		// No handler runs: one that calls the same sequence would double the work at each level.
		f := Faultf(CodeGeneral, "sequences call each other more than %d deep", MaxDepth)
		f.Settled = true
		return false, f
	}
	m.depth++
	inFault := m.inFault
	m.inFault = inFault || s.Name == FaultSequence
	outer := m.handlers
	if s.OnError != nil {
		m.handlers = &handlers{s.OnError, outer}
	}
	goOn, err := s.Steps.Mediate(ctx, m)
	if m.handlers = outer; err != nil && s.OnError != nil {
		err = m.Handle(ctx, s.OnError, err)
	}
	m.inFault = inFault
	m.depth--
	return goOn, err
}

// Named is a reference to a sequence, looked up when it is reached.
type Named string

// Mediate runs the named sequence.
func (n Named) Mediate(ctx context.Context, m *Context) (bool, error) {
	s := m.Sequences[string(n)]
	if s == nil && n == FaultSequence {
		// The default only logs and drops. Whoever gets the unhandled fault logs it.
		return false, nil
	}
	if s == nil {
		return false, Faultf(CodeGeneral, "no sequence %q", string(n))
	}
	return s.Mediate(ctx, m)
}
