package xpath

import (
	"cmp"
	"slices"

	"github.com/beevik/etree"
)

// place is where a token lies: in which tree, and how far down.
type place struct {
	top   etree.Token
	depth int
}

func (ev *evaluation) locate(t etree.Token) place {
	parent := t.Parent()
	if parent == nil {
		return place{top: t}
	}
	ev.climbed++
	above, known := ev.places[parent]
	if !known {
		above = ev.locate(parent)
		if ev.climbed >= rememberAfter {
			if ev.places == nil {
				ev.places = map[*etree.Element]place{}
			}
			ev.places[parent] = above
		}
	}
	return place{above.top, above.depth + 1}
}

// treeRank orders trees by when the evaluation first had to tell them apart.
func (ev *evaluation) treeRank(top etree.Token) int {
	rank, known := ev.trees[top]
	if !known {
		if ev.trees == nil {
			ev.trees = map[etree.Token]int{}
		}
		rank = len(ev.trees)
		ev.trees[top] = rank
	}
	return rank
}

// order compares two nodes in document order.
func (ev *evaluation) order(a, b Node) int {
	x, y := a.Token, b.Token
	if x == y {
		if a.namespace && b.namespace {
			_, p := a.name()
			_, q := b.name()
			return cmp.Compare(p, q)
		}
		return orderOnToken(a, b)
	}
	if p := x.Parent(); p != nil && p == y.Parent() {
		return cmp.Compare(x.Index(), y.Index())
	}
	px, py := ev.locate(x), ev.locate(y)
	if px.top != py.top {
		return cmp.Compare(ev.treeRank(px.top), ev.treeRank(py.top))
	}
	for range px.depth - py.depth {
		x = x.Parent()
	}
	for range py.depth - px.depth {
		y = y.Parent()
	}
	if x == y {
		return cmp.Compare(px.depth, py.depth)
	}
	for x.Parent() != y.Parent() {
		x, y = x.Parent(), y.Parent()
	}
	return cmp.Compare(x.Index(), y.Index())
}

// orderOnToken orders nodes that share a Token: a virtual root, the token
// itself, its namespaces, its attributes.
func orderOnToken(a, b Node) int {
	rank := func(n Node) int {
		switch {
		case n.virtual:
			return 0
		case n.Attr == nil:
			return 1
		case n.namespace:
			return 2
		}
		return 3
	}
	if c := cmp.Compare(rank(a), rank(b)); c != 0 || a.Attr == b.Attr {
		return c
	}
	if owner, ok := a.Token.(*etree.Element); ok {
		for i := range owner.Attr {
			switch &owner.Attr[i] {
			case a.Attr:
				return -1
			case b.Attr:
				return 1
			}
		}
	}
	return 0
}

// ordered returns nodes as a proper NodeSet. It leaves its argument alone, and
// sorts only if one pass shows that it must.
func (ev *evaluation) ordered(nodes NodeSet) NodeSet {
	for i := 1; i < len(nodes); i++ {
		if ev.order(nodes[i-1], nodes[i]) >= 0 {
			if !ev.use(nodeSize * int64(len(nodes))) {
				return nil
			}
			nodes = slices.Clone(nodes)
			slices.SortFunc(nodes, ev.order)
			return slices.CompactFunc(nodes, func(a, b Node) bool { return ev.order(a, b) == 0 })
		}
	}
	return nodes
}

func (ev *evaluation) merge(a, b NodeSet) NodeSet {
	if len(a) == 0 {
		return b
	}
	if len(b) == 0 {
		return a
	}
	if !ev.use(nodeSize * int64(len(a)+len(b))) {
		return nil
	}
	out := make(NodeSet, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		switch c := ev.order(a[0], b[0]); {
		case c < 0:
			out, a = append(out, a[0]), a[1:]
		case c > 0:
			out, b = append(out, b[0]), b[1:]
		default:
			b = b[1:]
		}
	}
	return append(append(out, a...), b...)
}
