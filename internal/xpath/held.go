package xpath

import "sync"

// Held is a value that a Scope knows more about than XPath's four types can say. It stays as it is
// when it is the whole result, or an argument of a Function.
type Held interface {
	// Plain is the string or node-set that operators and core functions see.
	Plain() Value
	// Nodes is what a path starts from, or nil if the value has no nodes. They never change.
	Nodes() NodeSet
	// Memo keeps the results of paths from the value, between evaluations. It may be nil.
	Memo() *sync.Map
}

func plain(v Value) Value {
	if held, ok := v.(Held); ok {
		return held.Plain()
	}
	return v
}

// fromHeld follows a path from a held value. One that depends on nothing else is followed only once.
func (p *path) fromHeld(ev *evaluation, start Held) NodeSet {
	memo := start.Memo()
	if memo == nil || p.varies {
		return p.from(ev, start)
	}
	if known, ok := memo.Load(p); ok {
		return known.(NodeSet)
	}
	nodes := p.from(ev, start)
	if ev.err == nil {
		memo.Store(p, nodes)
	}
	return nodes
}

// written lets the Scope know a string literal, if that is what an expression is.
func (p *parser) written(e expr) expr {
	l, _ := e.(literal)
	if text, ok := l.value.(string); ok && p.scope.Literal != nil {
		return literal{p.scope.Literal(text)}
	}
	return e
}

// replace has a core function run as the Scope's, if that has one of its own.
func (p *parser) replace(c *coreCall) {
	own := p.scope.Core[c.name]
	if own == nil {
		return
	}
	for i, arg := range c.args {
		c.args[i] = p.written(arg)
	}
	c.run = func(c call) Value {
		v, err := own(c.ev.env, c.args)
		if err != nil {
			c.ev.fail(err)
		}
		return v
	}
}
