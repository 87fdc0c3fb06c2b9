package flow

import (
	"sync"

	"github.com/esb/esb/core/internal/config"
)

// Outline is what a mediator may do, as far as that is known before any message comes. Its parts
// happen in the order of the fields.
type Outline struct {
	// Runs are run in turn, and then one of OneOf.
	Runs, OneOf []Mediator
	// Aside is run, and the flow goes on even if it meets a drop there.
	Aside Mediator
	// Template is the name of a template that it calls.
	Template string
	// Unknown says that only a message will tell what it runs.
	Unknown bool
	// Repeats is run any number of times.
	Repeats Mediator
	// Branches are the targets of a split, which Split describes and At places.
	Branches []Mediator
	Split    Split
	At       config.Pos
	// Joins marks an aggregate, and Accepts a step that makes the answer a 202.
	Joins, Accepts bool
	// HandsOff marks a store or a send, and Responds an answer to the caller.
	HandsOff, Responds bool
	// Ends says that the step after it is never reached.
	Ends bool
}

// Outlined is a mediator that stores, sends, answers, ends the flow or holds other mediators.
type Outlined interface{ Outline() Outline }

const (
	// many stands for two hand-offs or more.
	many = 2
	// never is the count of a way that does not exist.
	never = -1
)

// reach is what a flow may do on its way through a mediator. Fault handlers are left out, and so
// is the sequence that the reply to a send goes to.
type reach struct {
	// goingOn is the most hand-offs on a way that leads to the next step, and ending the most on one that does not.
	goingOn, ending int
	// responds counts no answer that waits for an aggregate.
	responds, joins, accepts bool
	// background is a split whose branches may still be sending when the next step runs.
	background config.Pos
}

var nothing = reach{ending: never}

func (r reach) most() int { return max(r.goingOn, r.ending) }

// or is the reach of a choice.
func (r reach) or(other reach) reach {
	r.goingOn, r.ending = max(r.goingOn, other.goingOn), max(r.ending, other.ending)
	r.responds = r.responds || other.responds
	r.joins = r.joins || other.joins
	r.accepts = r.accepts || other.accepts
	if r.background.IsZero() {
		r.background = other.background
	}
	return r
}

// survey works out the reach of mediators.
type survey struct {
	*Artifacts
	known map[*Sequence]reach
	depth int
	// overtaken are the splits in which a branch may still be sending after the caller has been answered.
	overtaken []config.Pos
}

func (s *survey) then(first, next reach) reach {
	if first.goingOn == never {
		return first
	}
	add := func(n int) int {
		if n == never {
			return never
		}
		return min(first.goingOn+n, many)
	}
	next.responds = next.responds && !first.joins
	if next.responds && !first.background.IsZero() {
		s.overtaken = append(s.overtaken, first.background)
	}
	both := first.or(next)
	both.goingOn, both.ending = add(next.goingOn), max(first.ending, add(next.ending))
	return both
}

func (s *survey) of(mediator Mediator) reach {
	switch m := mediator.(type) {
	case Steps:
		r := nothing
		for _, step := range m {
			r = s.then(r, s.of(step.Mediator))
		}
		return r
	case *Sequence:
		return s.ofSequence(m)
	case Named:
		return s.ofSequence(s.Sequences[string(m)])
	case Outlined:
		return s.ofOutline(m.Outline())
	}
	return nothing
}

func (s *survey) ofSequence(sequence *Sequence) reach {
	if sequence == nil {
		return nothing
	}
	if r, seen := s.known[sequence]; seen {
		return r
	}
	// This is what a sequence that calls itself finds.
	s.known[sequence] = reach{goingOn: many, ending: never}
	if s.depth < MaxDepth {
		s.depth++
		s.known[sequence] = s.of(sequence.Steps)
		s.depth--
	}
	return s.known[sequence]
}

func (s *survey) ofOutline(o Outline) reach {
	r := reach{ending: never, joins: o.Joins, accepts: o.Accepts}
	for _, m := range o.Runs {
		r = s.then(r, s.of(m))
	}
	if len(o.OneOf) > 0 {
		choice := reach{goingOn: never, ending: never}
		for _, m := range o.OneOf {
			choice = choice.or(s.of(m))
		}
		r = s.then(r, choice)
	}
	if o.Aside != nil {
		aside := s.of(o.Aside)
		aside.goingOn, aside.ending = aside.most(), never
		r = s.then(r, aside)
	}
	if template := s.Templates[o.Template]; template != nil {
		r = s.then(r, s.ofSequence(template.Sequence))
	}
	own := reach{ending: never, responds: o.Responds}
	switch {
	case o.Unknown:
		own.goingOn = many
	case o.Repeats != nil:
		own = s.of(o.Repeats)
		own.goingOn = min(own.most()*many, many)
	case o.Branches != nil:
		own = s.ofSplit(o)
	case o.HandsOff:
		own.goingOn = 1
	}
	r = s.then(r, own)
	if o.Ends {
		r.goingOn, r.ending = never, r.most()
	}
	return r
}

func (s *survey) ofSplit(o Outline) reach {
	all := nothing
	responders, senders := 0, 0
	for _, target := range o.Branches {
		branch := s.of(target)
		sends := branch.most() > 0 && !branch.joins
		// One after the other, a branch that fails before the answer is still heard of.
		if sends && responders > 0 || branch.responds && senders > 0 && o.Split.Parallel {
			s.overtaken = append(s.overtaken, o.At)
		}
		if branch.responds {
			responders++
		}
		if sends {
			senders++
		}
		all = all.or(branch)
	}
	all.goingOn, all.ending = min(all.most()*many, many), never
	if senders > 0 && o.Split.Parallel && o.Split.ContinueParent {
		all.background = o.At
	}
	return all
}

func (a *Artifacts) survey(mediator Mediator) (reach, []config.Pos) {
	s := survey{Artifacts: a, known: map[*Sequence]reach{}}
	r := s.of(mediator)
	return r, s.overtaken
}

// Overtaken returns the splits of a flow in which one branch may still be sending when another,
// or their parent, has answered the caller.
func (a *Artifacts) Overtaken(flow Mediator) []config.Pos {
	r, splits := a.survey(flow)
	if r.accepts {
		return nil // a 202 waits for all branches
	}
	return splits
}

// handOffCount remembers the most hand-offs of a flow that starts with a sequence.
type handOffCount struct {
	once sync.Once
	most int
}

// mostHandOffs returns 0, 1 or many.
func (a *Artifacts) mostHandOffs(flow Mediator) int {
	sequence, _ := flow.(*Sequence)
	if name, isNamed := flow.(Named); isNamed {
		sequence = a.Sequences[string(name)]
	}
	if sequence == nil {
		return 0
	}
	count := &sequence.handOffs
	count.once.Do(func() {
		r, _ := a.survey(sequence)
		count.most = r.most()
	})
	return count.most
}
