package mediator

import (
	"context"
	"fmt"
	"strconv"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
)

// clone runs each target on a copy of the message.
type clone struct {
	targets                    []flow.Steps
	iterations                 *expr.Expr
	sequential, continueParent bool
	id                         string
	at                         config.Pos
}

func buildClone(b *Builder, e *config.Element) flow.Mediator {
	c := clone{
		sequential: e.Attr("sequential").Bool(false), continueParent: e.Attr("continueParent").Bool(false),
		iterations: expr.Fixed("1"), id: b.splitID(e), at: e.Pos,
	}
	if iterations := e.Attr("iterations"); !iterations.Empty() {
		c.iterations = expr.Key(iterations, e)
		if _, fixed := c.iterations.IsFixed(); fixed && iterations.Int(1) < 1 {
			iterations.Invalid("iterations must be 1 or more")
		}
	}
	for _, target := range e.Children("target") {
		c.targets = append(c.targets, b.target(target))
	}
	if len(c.targets) == 0 {
		e.Invalid("<clone> needs a <target>")
	}
	return c
}

// target builds what a copy of a message goes through.
func (b *Builder) target(e *config.Element) flow.Steps {
	var steps flow.Steps
	add := func(m flow.Mediator) { steps = append(steps, flow.StepAt(e, m)) }
	if to := e.Attr("to"); !to.Empty() {
		add(addressingHeader{name: "To", value: expr.Fixed(to.Raw)})
	}
	if action := e.Attr("soapAction"); !action.Empty() {
		add(addressingHeader{name: "Action", value: expr.Fixed(action.Raw)})
	}
	sequence, endpoint := b.SequenceOf(e, "sequence"), b.EndpointOf(e)
	if sequence != nil {
		add(sequence)
	}
	if endpoint != nil {
		add(Send(endpoint))
	}
	if sequence == nil && endpoint == nil && e.Child("endpoint") == nil {
		e.Invalid("<target> needs a sequence or an endpoint")
	}
	return steps
}

func (c clone) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	text, err := c.iterations.Name(mc.Input)
	if err != nil {
		return false, err
	}
	iterations, err := strconv.Atoi(text)
	if err != nil || iterations < 1 || iterations > flow.MaxBranches/len(c.targets) {
		return false, fmt.Errorf("iterations is %.40q, and must be from 1 to %d", text, flow.MaxBranches/len(c.targets))
	}
	return mc.Split(ctx, flow.Split{
		ID: c.id, Total: iterations * len(c.targets), Parallel: !c.sequential, ContinueParent: c.continueParent,
		Prepare: func(i int, _ *flow.Context) (flow.Mediator, error) { return c.targets[i%len(c.targets)], nil },
	})
}
