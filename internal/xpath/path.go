package xpath

import (
	"math"
	"slices"
)

// path is a location path, or a filter expression and the steps after it.
type path struct {
	start    expr // nil for a location path
	filters  []expr
	absolute bool
	steps    []step

	varies   bool // a predicate reads a variable, or calls one of the Scope's functions
	repeated bool // it lies in a predicate
	anyNode  bool // it is read as a boolean, so one node is as good as all
}

// step keeps apart the leading predicates that ignore position, because those
// can be applied during the walk.
type step struct {
	axis       axis
	test       nodeTest
	conditions []expr
	positional []expr
	limit      int // no later position can pass positional[0]
}

func newStep(a axis, test nodeTest) step { return step{axis: a, test: test, limit: math.MaxInt} }

func (s *step) addPredicate(e expr, positional bool) {
	if len(s.positional) == 0 {
		if !positional {
			s.conditions = append(s.conditions, e)
			return
		}
		s.limit = lastPosition(e)
	}
	s.positional = append(s.positional, e)
}

// lastPosition bounds predicates such as [1] and [position() < 3].
func lastPosition(e expr) int {
	if b, ok := e.(*binary); ok && (b.op == opEqual || b.op == opLess || b.op == opLessOrEqual) {
		if c, ok := b.left.(*coreCall); ok && c.name == "position" {
			e = b.right
		}
	}
	if l, ok := e.(literal); ok {
		if n, ok := l.value.(float64); ok && n < math.MaxInt32 {
			return int(n)
		}
	}
	return math.MaxInt
}

// addStep appends s, turning //name into one descendant walk where positions allow.
func (p *path) addStep(s step) {
	if n := len(p.steps); n > 0 && s.axis == axisChild && len(s.positional) == 0 {
		last := &p.steps[n-1]
		if last.axis == axisDescendantOrSelf && last.test.kind == testNode && len(last.conditions)+len(last.positional) == 0 {
			s.axis = axisDescendant
			*last = s
			return
		}
	}
	p.steps = append(p.steps, s)
}

// anchored identifies the result of an absolute path, which depends on the tree alone.
type anchored struct {
	path *path
	root Node
}

func (p *path) eval(ev *evaluation, f focus) Value {
	if p.start != nil {
		start := p.start.eval(ev, f)
		if held, ok := start.(Held); ok {
			return p.fromHeld(ev, held)
		}
		return p.from(ev, start)
	}
	nodes := ev.contextNode(f)
	if !p.absolute || len(nodes) == 0 {
		return p.follow(ev, nodes)
	}
	nodes[0] = rootOver(ev.locate(nodes[0].Token).top)
	if !p.repeated {
		return p.follow(ev, nodes)
	}
	key := anchored{p, nodes[0]}
	found, known := ev.absolute[key]
	if !known {
		found = p.follow(ev, nodes)
		if ev.absolute == nil {
			ev.absolute = map[anchored]NodeSet{}
		}
		ev.absolute[key] = found
	}
	return found
}

func (p *path) from(ev *evaluation, start Value) NodeSet {
	nodes := ev.nodeSet(start, "a path or predicate")
	for _, predicate := range p.filters {
		nodes = ev.filter(nil, nodes, predicate)
	}
	return p.follow(ev, nodes)
}

func (p *path) follow(ev *evaluation, nodes NodeSet) NodeSet {
	flat := false // no node is known to lie inside another
	for i := 0; i < len(p.steps) && len(nodes) > 0; i++ {
		s := &p.steps[i]
		single := len(nodes) == 1
		flat = flat || single
		inOrder := single || s.axis == axisSelf || s.axis == axisAttribute || s.axis == axisNamespace ||
			flat && (s.axis == axisChild || s.axis == axisDescendant || s.axis == axisDescendantOrSelf)
		switch {
		case len(s.positional) > 0:
			nodes = s.fromEach(ev, nodes, s.limit)
		case p.anyNode && i == len(p.steps)-1 && (inOrder || s.axis == axisChild):
			return s.first(ev, nodes)
		case inOrder || s.axis == axisChild:
			nodes = s.fromEach(ev, nodes, math.MaxInt)
		case (s.axis == axisDescendant || s.axis == axisDescendantOrSelf) &&
			!slices.ContainsFunc(nodes, func(n Node) bool { return n.Attr != nil }):
			nodes, inOrder = s.fromOutermost(ev, nodes), true
		default:
			nodes = s.fromOverlapping(ev, nodes)
		}
		if !inOrder {
			nodes = ev.ordered(nodes)
		}
		flat = s.axis == axisAttribute || s.axis == axisNamespace || flat && (s.axis == axisChild || s.axis == axisSelf)
	}
	return nodes
}

func (s *step) accepts(ev *evaluation, n Node) bool {
	if ev.err != nil || !s.test.matches(ev, s.axis, n) {
		return false
	}
	for _, condition := range s.conditions {
		if ev.err != nil || !Boolean(ev.test(condition, focus{node: n})) {
			return false
		}
	}
	return true
}

// first returns one node that the step selects, if there is any.
func (s *step) first(ev *evaluation, from NodeSet) (out NodeSet) {
	for i := 0; i < len(from) && out == nil; i++ {
		s.axis.walk(from[i], func(n Node) bool {
			if s.accepts(ev, n) {
				out = NodeSet{n}
			}
			return out == nil
		})
	}
	return out
}

// fromEach walks the axis from every node, as far as limit matches.
func (s *step) fromEach(ev *evaluation, from NodeSet, limit int) (out NodeSet) {
	for _, origin := range from {
		start := len(out)
		s.axis.walk(origin, func(n Node) bool {
			if s.accepts(ev, n) {
				out = ev.add(out, n)
			}
			return len(out)-start < limit && ev.err == nil
		})
		for _, predicate := range s.positional {
			out = ev.filter(out[:start], out[start:], predicate)
		}
		if s.axis.reverse() {
			slices.Reverse(out[start:])
		}
	}
	return out
}

// fromOutermost walks descendants, dropping the origins that a walk passes.
func (s *step) fromOutermost(ev *evaluation, from NodeSet) (out NodeSet) {
	for len(from) > 0 {
		origin := from[0]
		from = from[1:]
		s.axis.walk(origin, func(n Node) bool {
			if len(from) > 0 && n == from[0] {
				from = from[1:]
			}
			if s.accepts(ev, n) {
				out = ev.add(out, n)
			}
			return true
		})
	}
	return out
}

// fromOverlapping ends each walk where it joins an earlier one. Taking the
// origins in the axis's direction makes sure that the rest was walked too.
func (s *step) fromOverlapping(ev *evaluation, from NodeSet) (out NodeSet) {
	seen := map[Node]bool{}
	for i := range from {
		if s.axis.reverse() {
			i = len(from) - 1 - i
		}
		s.axis.walk(from[i], func(n Node) bool {
			if seen[n] {
				return false
			}
			if !ev.use(seenSize) {
				return false
			}
			seen[n] = true
			if s.accepts(ev, n) {
				out = ev.add(out, n)
			}
			return true
		})
	}
	if s.axis.reverse() {
		slices.Reverse(out)
	}
	return out
}

// filter appends to out the nodes that pass; out may end where nodes begins.
func (ev *evaluation) filter(out, nodes NodeSet, predicate expr) NodeSet {
	for i, n := range nodes[:min(len(nodes), lastPosition(predicate))] {
		if ev.err != nil {
			break
		}
		v := ev.test(predicate, focus{n, i + 1, len(nodes)})
		if number, ok := v.(float64); ok && number == float64(i+1) || !ok && Boolean(v) {
			out = ev.add(out, n)
		}
	}
	return out
}
