package expr

import "github.com/esb/esb/core/internal/message"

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

// Argument is a text, or else an expression that is evaluated each time that it is used.
type Argument struct {
	Text string
	// Lazy returns an XPath value.
	Lazy func(Input) (any, error)
}

// Argument returns the value of a parameter of the template that the message is in, or nil.
func (in Input) Argument(name string) (any, error) {
	if in.Frame == nil {
		return nil, nil
	}
	switch a, given := in.Frame.Arguments[name]; {
	case !given:
		return nil, nil
	case a.Lazy == nil:
		return a.Text, nil
	default:
		// It means what it meant to the caller, so it cannot refer to itself.
		in.Frame = in.Frame.Outer
		return a.Lazy(in)
	}
}
