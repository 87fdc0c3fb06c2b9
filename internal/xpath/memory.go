package xpath

import "github.com/beevik/etree"

// An evaluation counts the node-sets and strings that it builds. Those of a predicate are dropped
// once it has its answer, so the claim is charged only the most that is in use at one time.

const (
	nodeSize = 32
	// seenSize is a node in a map, and valueSize a string in one.
	seenSize  = 80
	valueSize = 48
)

// copies says how many times over a core function needs the text of its arguments.
var copies = map[string]int64{"concat": 2, "normalize-space": 2, "translate": 4}

// use counts bytes, and reports whether the evaluation may go on.
func (ev *evaluation) use(bytes int64) bool {
	ev.used += bytes
	if ev.used > ev.paid && ev.err == nil {
		ev.err = ev.memory.Take(ev.used - ev.paid)
		ev.paid = ev.used
	}
	return ev.err == nil
}

// add appends a node to a set.
func (ev *evaluation) add(nodes NodeSet, n Node) NodeSet {
	longer := append(nodes, n)
	if grown := cap(longer) - cap(nodes); grown > 0 {
		ev.use(nodeSize * int64(grown))
	}
	return longer
}

// test evaluates a predicate.
func (ev *evaluation) test(predicate expr, f focus) Value {
	before := ev.used
	v := predicate.eval(ev, f)
	ev.used = before
	return v
}

// useForText counts the strings that a function makes of its arguments, and so many copies of them.
func (ev *evaluation) useForText(args []Value, copies int64) bool {
	var bytes int64
	for _, arg := range args {
		switch v := plain(arg).(type) {
		case string:
			bytes += copies * int64(len(v))
		case NodeSet:
			if len(v) > 0 {
				length, joined := v[0].textSize()
				bytes += copies*length + joined
			}
		}
	}
	return ev.use(bytes)
}

// useForComparison counts the one comparison that keeps strings: it has all those of the smaller set at once.
func (ev *evaluation) useForComparison(op operator, a, b Value) bool {
	left, _ := plain(a).(NodeSet)
	kept, _ := plain(b).(NodeSet)
	if len(left) < len(kept) {
		kept = left
	}
	for i := 0; op == opEqual && i < len(kept) && ev.err == nil; i++ {
		_, joined := kept[i].textSize()
		ev.use(valueSize + joined)
	}
	return ev.err == nil
}

// textSize returns the length of a node's string-value, and the memory that making it takes, which
// is none if it has one piece.
func (n Node) textSize() (length, joined int64) {
	if n.Attr != nil {
		return int64(len(n.Attr.Value)), 0
	}
	var count textCount
	switch t := n.Token.(type) {
	case *etree.Element:
		count.addElement(t)
	case *etree.CharData:
		count.addRun(t)
	default:
		count.length = int64(len(n.StringValue()))
	}
	if count.pieces <= 1 {
		return count.length, 0
	}
	return count.length, count.length + count.length/4
}

type textCount struct {
	length int64
	pieces int
}

func (c *textCount) add(t *etree.CharData) {
	c.length += int64(len(t.Data))
	c.pieces++
}

func (c *textCount) addElement(e *etree.Element) {
	for _, child := range e.Child {
		switch t := child.(type) {
		case *etree.Element:
			c.addElement(t)
		case *etree.CharData:
			c.add(t)
		}
	}
}

func (c *textCount) addRun(first *etree.CharData) {
	if first.Parent() == nil {
		c.add(first)
		return
	}
	for _, next := range first.Parent().Child[first.Index():] {
		data, continues := next.(*etree.CharData)
		if !continues {
			return
		}
		c.add(data)
	}
}
