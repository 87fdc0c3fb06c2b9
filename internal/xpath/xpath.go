// Package xpath evaluates XPath 1.0 over etree documents.
//
// A compiled expression is immutable and evaluation never writes to a tree, so
// both may be shared between goroutines. Variables and functions beyond the
// core library come from the caller's Scope. Documents have no DTD, so id()
// selects nothing.
package xpath

import (
	"fmt"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/budget"
)

// Limits on an expression's text.
const (
	MaxLength  = 64 << 10 // bytes
	MaxNesting = 100      // parentheses, predicates and calls inside one another
)

// NodeSet holds nodes in document order, without duplicates. Nodes of
// different trees are grouped by tree.
type NodeSet []Node

// Value is a NodeSet, string, float64, bool, [Held] or nil. Nil is Synapse's null: it
// acts as an empty node-set, and stays nil only as a whole result or as an
// argument of a Function.
type Value = any

// Env is what one evaluation runs against.
type Env interface {
	// Context is called at most once, and only if the context node is needed.
	Context() (Node, error)
}

// Metered is an Env whose evaluations are charged for their node-sets and strings.
type Metered interface {
	Env
	Claim() *budget.Claim
}

// Function supplies a variable or an extension function. It must not change
// the node-sets among its arguments.
type Function func(env Env, args []Value) (Value, error)

// Scope resolves names at compile time. A nil field knows no names.
type Scope struct {
	// Namespace resolves the prefix of a name test; xml is built in.
	Namespace func(prefix string) (string, bool)
	// Variable gets the prefix as written, declared or not.
	Variable func(prefix, name string) (Function, error)
	// Function is asked for all but the core functions, which have no prefix or fn.
	Function func(prefix, name string, args int) (Function, error)
	// Called is told of each call that Function has accepted, with the text of its arguments.
	Called func(name string, args []string)
	// Core replaces core functions, by name. Each must give a value of the type that XPath's does.
	Core map[string]Function
	// Literal gives the value of a string literal that is the whole expression, or an argument of
	// one of the Scope's functions.
	Literal func(text string) Value
}

// SyntaxError says why an expression does not compile.
type SyntaxError struct {
	Offset      int // in bytes, from 0
	Message     string
	Unsupported bool // the text is XPath 2 or later

	cause error
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("%s (at offset %d)", e.Message, e.Offset) }

// Unwrap returns the Scope's error, if that is what refused the expression.
func (e *SyntaxError) Unwrap() error { return e.cause }

// Expr is a compiled expression.
type Expr struct{ root expr }

// Compile parses text and resolves its names. Its errors are *SyntaxError.
func Compile(text string, scope Scope) (*Expr, error) {
	p := parser{scanner: scanner{text: text}, scope: scope}
	root := p.written(p.whole())
	if p.err != nil {
		return nil, p.err
	}
	return &Expr{root}, nil
}

// Eval evaluates the expression. Errors of env and of Functions come out as they are.
func (x *Expr) Eval(env Env) (Value, error) {
	ev := evaluation{env: env}
	if metered, is := env.(Metered); is {
		ev.memory = metered.Claim()
	}
	v := x.root.eval(&ev, focus{position: 1, size: 1})
	if ev.err != nil {
		return nil, ev.err
	}
	return v, nil
}

// evaluation is the state of one Eval. Its first error sticks and ends the work.
type evaluation struct {
	env     Env
	err     error
	context Node

	// memory has been charged paid, which is the most that used has been. See memory.go.
	memory     *budget.Claim
	used, paid int64

	absolute map[anchored]NodeSet

	// climbed counts work spent on ancestors; past rememberAfter, answers are kept.
	climbed   int
	inherited map[inheritance]*etree.Attr
	places    map[*etree.Element]place
	trees     map[etree.Token]int
}

// focus is XPath's context. A zero node stands for the Env's, not yet asked for.
type focus struct {
	node           Node
	position, size int
}

func (ev *evaluation) fail(err error) {
	if ev.err == nil {
		ev.err = err
	}
}

// contextNode returns the context node as a set, which is empty after an error.
func (ev *evaluation) contextNode(f focus) NodeSet {
	if f.node.Token != nil {
		return NodeSet{f.node}
	}
	if ev.context.Token == nil && ev.err == nil && ev.env != nil {
		ev.context, ev.err = ev.env.Context()
	}
	if ev.err != nil || ev.context.Token == nil {
		ev.fail(errNoContext)
		return nil
	}
	return NodeSet{ev.context}
}
