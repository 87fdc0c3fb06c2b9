package expr

import (
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/xpath"
)

// Input is all that an expression can read.
type Input struct {
	*message.Message
	// Entries are the local entries, and the registry's other resources.
	Entries map[string]message.Value
	// Frame is nil outside a template.
	Frame *Frame
}

// With returns the input with another message.
func (in Input) With(m *message.Message) Input {
	in.Message = m
	return in
}

// Frame is the arguments of one call of a template. It never changes.
type Frame struct {
	Outer     *Frame
	Arguments map[string]Argument
}

// Argument is what a template was given for a parameter.
type Argument struct {
	value xpath.Value
	// lazy, if set, is evaluated each time that the argument is used.
	lazy *Expr
}

// LazyArgument returns an argument that is evaluated each time that it is used.
func (x *Expr) LazyArgument() Argument { return Argument{lazy: x} }

// Argument evaluates the expression now, to its string value. A path can still start from the nodes
// that it selected, and if the string is their markup, the argument as a whole stands for them too.
func (x *Expr) Argument(m Input) (Argument, error) {
	r, err := x.Eval(m)
	if err != nil {
		return Argument{}, err
	}
	v, err := r.Value()
	if err == nil && v.Kind() == message.XMLKind {
		err = v.TakeForTree(m.Memory())
	}
	if err != nil {
		return Argument{}, err
	}
	h := hold(resultOf(v))
	switch {
	case h.value.Kind() == message.XMLKind:
		h.Result.Nodes = r.Nodes
	case r.Missing:
		h.origin = xpath.NodeSet{}
	default:
		h.origin = r.Nodes
	}
	return Argument{value: h}, nil
}

// TextArgument returns a STRING as an argument.
func TextArgument(v message.Value) Argument { return Argument{value: toXPath(v, true)} }

// argument returns the value of a parameter of the template that the message is in, or nil.
func (in Input) argument(name string) (xpath.Value, error) {
	if in.Frame == nil {
		return nil, nil
	}
	a := in.Frame.Arguments[name]
	if a.lazy == nil {
		return a.value, nil
	}
	// It means what it meant to the caller, so it cannot refer to itself.
	in.Frame = in.Frame.Outer
	if x, same := a.lazy.language.(xpathEval); same {
		// XPath's own types, such as a node-set or a number, pass as they are.
		return x.compiled.Eval(&env{in})
	}
	a, err := a.lazy.Argument(in)
	return a.value, err
}
