package flow

// Template is a sequence with parameters.
type Template struct {
	*Sequence
	Parameters []Parameter
}

// Parameter is one that a template declares. Default is nil if it has none.
type Parameter struct {
	Name      string
	Mandatory bool
	Default   *string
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
	Lazy func(*Message) (any, error)
}

// Argument returns the value of a parameter of the template that the message is in, or nil.
func (m *Message) Argument(name string) (any, error) {
	frame := m.Frame
	if frame == nil {
		return nil, nil
	}
	switch a, given := frame.Arguments[name]; {
	case !given:
		return nil, nil
	case a.Lazy == nil:
		return a.Text, nil
	default:
		// It means what it meant to the caller, so it cannot refer to itself.
		m.Frame = frame.Outer
		defer func() { m.Frame = frame }()
		return a.Lazy(m)
	}
}
