package xpath

import (
	"errors"
	"fmt"
	"math"
)

var errNoContext = errors.New("the expression needs a document, and there is none")

type expr interface {
	eval(ev *evaluation, f focus) Value
}

type valueType string

const (
	typeUnknown valueType = ""
	typeNodeSet valueType = "node-set"
	typeString  valueType = "string"
	typeNumber  valueType = "number"
	typeBoolean valueType = "boolean"
)

func typeOfValue(v Value) valueType {
	switch plain(v).(type) {
	case NodeSet, nil:
		return typeNodeSet
	case string:
		return typeString
	case float64:
		return typeNumber
	case bool:
		return typeBoolean
	}
	return typeUnknown
}

// typeOf returns what is known of an expression's result before it runs.
func typeOf(e expr) valueType {
	switch e := e.(type) {
	case literal:
		return typeOfValue(e.value)
	case *path:
		return typeNodeSet
	case *coreCall:
		return e.result
	case *binary:
		switch {
		case e.op == opUnion:
			return typeNodeSet
		case e.op >= opAdd:
			return typeNumber
		}
		return typeBoolean
	}
	return typeUnknown
}

func needsNodes(user string, got valueType) string {
	return fmt.Sprintf("%s needs nodes, but is given a %s", user, got)
}

func (ev *evaluation) nodeSet(v Value, user string) NodeSet {
	if held, ok := v.(Held); ok && held.Nodes() != nil {
		// Only this evaluation knows which order it gives to separate trees.
		return ev.ordered(held.Nodes())
	}
	nodes, ok := v.(NodeSet)
	if !ok && v != nil {
		ev.fail(errors.New(needsNodes(user, typeOfValue(v))))
	}
	return nodes
}

type literal struct{ value Value }

func (l literal) eval(*evaluation, focus) Value { return l.value }

type operator uint8

const (
	opOr operator = iota
	opAnd
	opUnion
	opEqual
	opNotEqual
	opLess
	opLessOrEqual
	opGreater
	opGreaterOrEqual
	opAdd // from here on, arithmetic
	opSubtract
	opMultiply
	opDivide
	opModulo
)

// mirrored returns the comparison that means the same with its sides swapped.
func (op operator) mirrored() operator {
	switch op {
	case opLess:
		return opGreater
	case opLessOrEqual:
		return opGreaterOrEqual
	case opGreater:
		return opLess
	case opGreaterOrEqual:
		return opLessOrEqual
	}
	return op
}

type binary struct {
	op          operator
	left, right expr
}

func (b *binary) eval(ev *evaluation, f focus) Value {
	left := b.left.eval(ev, f)
	switch b.op {
	case opOr:
		return Boolean(left) || Boolean(b.right.eval(ev, f))
	case opAnd:
		return Boolean(left) && Boolean(b.right.eval(ev, f))
	}
	right := b.right.eval(ev, f)
	switch b.op {
	case opUnion:
		return ev.merge(ev.nodeSet(left, "|"), ev.nodeSet(right, "|"))
	case opAdd:
		return Number(left) + Number(right)
	case opSubtract:
		return Number(left) - Number(right)
	case opMultiply:
		return Number(left) * Number(right)
	case opDivide:
		return Number(left) / Number(right)
	case opModulo:
		return math.Mod(Number(left), Number(right))
	}
	if !ev.useForComparison(b.op, left, right) {
		return false
	}
	return compare(b.op, left, right)
}

func (ev *evaluation) arguments(args []expr, f focus) []Value {
	values := make([]Value, len(args))
	for i, arg := range args {
		values[i] = arg.eval(ev, f)
	}
	return values
}

// scopeCall is a variable or an extension function.
type scopeCall struct {
	name string
	run  Function
	args []expr
}

func (c *scopeCall) eval(ev *evaluation, f focus) Value {
	args := ev.arguments(c.args, f)
	if !ev.useForText(args, 0) {
		return nil
	}
	v, err := c.run(ev.env, args)
	if err == nil && typeOfValue(v) == typeUnknown {
		err = fmt.Errorf("%s gave a %T, which is no XPath value", c.name, v)
	}
	if err != nil {
		ev.fail(err)
		return nil
	}
	if nodes, ok := v.(NodeSet); ok && len(nodes) > 1 {
		// Only this evaluation knows which order it gives to separate trees.
		return ev.ordered(nodes)
	}
	return v
}

type coreCall struct {
	coreFunction
	name string
	args []expr
}

func (c *coreCall) eval(ev *evaluation, f focus) Value {
	args := ev.arguments(c.args, f)
	if c.takesNodes {
		if _, ok := args[0].(NodeSet); !ok {
			args[0] = ev.nodeSet(args[0], c.name+"()")
		}
	} else if c.result != typeBoolean || len(args) > 1 {
		// Of the others, only those that test one argument leave its text alone.
		if !ev.useForText(args, copies[c.name]) {
			return nil
		}
	}
	return c.run(call{ev, f, args})
}
