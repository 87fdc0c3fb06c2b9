package mediator

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
)

// This file says what each mediator may do, for those that store, send, answer, end the flow or hold
// others. From that, package flow works out whether a flow can hand off only once.

func (a aggregate) Outline() flow.Outline {
	return flow.Outline{Joins: true, Runs: []flow.Mediator{a.OnComplete}}
}

func (call) Outline() flow.Outline { return flow.Outline{HandsOff: true} }

func (callout) Outline() flow.Outline { return flow.Outline{HandsOff: true} }

func (c callTemplate) Outline() flow.Outline {
	name, fixed := c.target.IsFixed()
	return flow.Outline{Template: name, Unknown: !fixed}
}

func (chosenSequence) Outline() flow.Outline { return flow.Outline{Unknown: true} }

func (c clone) Outline() flow.Outline {
	o := flow.Outline{Split: flow.Split{Parallel: !c.sequential, ContinueParent: c.continueParent}, At: c.at}
	for _, target := range c.targets {
		o.Branches = append(o.Branches, target)
	}
	return o
}

func (d direction) Outline() flow.Outline {
	return flow.Outline{OneOf: []flow.Mediator{d.steps, flow.Steps{}}}
}

func (drop) Outline() flow.Outline { return flow.Outline{Ends: true} }

func (f filter) Outline() flow.Outline {
	return flow.Outline{OneOf: []flow.Mediator{f.then, f.otherwise}}
}

func (f forEach) Outline() flow.Outline { return flow.Outline{Repeats: f.sequence} }

func (it iterate) Outline() flow.Outline {
	return flow.Outline{
		// Twice, since any part may run beside another.
		Branches: []flow.Mediator{it.target, it.target},
		Split:    flow.Split{Parallel: !it.sequential, ContinueParent: it.continueParent}, At: it.at,
	}
}

func (loopback) Outline() flow.Outline { return flow.Outline{Responds: true, Ends: true} }

func (p property) Outline() flow.Outline {
	if p.value == nil || p.scope != message.Axis2 {
		return flow.Outline{}
	}
	name, _ := p.name.IsFixed()
	value, _ := p.value.IsFixed()
	return flow.Outline{Accepts: name == message.HTTPStatus && strings.TrimSpace(value) == strconv.Itoa(http.StatusAccepted)}
}

func (respond) Outline() flow.Outline { return flow.Outline{Responds: true, Ends: true} }

func (s send) Outline() flow.Outline {
	return flow.Outline{HandsOff: s.endpoint != nil, Responds: s.endpoint == nil, Ends: true}
}

func (s store) Outline() flow.Outline {
	return flow.Outline{Aside: s.before, HandsOff: true}
}

func (s switchOn) Outline() flow.Outline {
	o := flow.Outline{OneOf: []flow.Mediator{s.otherwise}}
	for _, c := range s.cases {
		o.OneOf = append(o.OneOf, c.steps)
	}
	return o
}
