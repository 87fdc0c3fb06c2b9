package sdk

import "context"

// Mediator is a step of a sequence, run by <class name="NAME">. It is built as Wasm, and has a
// clock and randomness but no files, network or environment. esb runs several instances of a module
// and discards them at will, so a mediator keeps nothing between calls that it cannot make again.
type Mediator interface {
	// Mediate returns nil to let the flow go on. An error is a fault, and undoes the call's changes.
	Mediate(context.Context, Message) error
}

// MediatorFunc makes a function a [Mediator].
type MediatorFunc func(context.Context, Message) error

// Mediate calls the function.
func (f MediatorFunc) Mediate(ctx context.Context, m Message) error { return f(ctx, m) }

// Message is a [View] that can be changed. A change that is not valid, such as a header name with
// a space in it, fails the call once it returns. Only esb implements it, and it may gain methods.
type Message interface {
	View
	// SetBody replaces the body with bytes that are not compressed, and in UTF-8 if they are text.
	// An empty contentType keeps the message's media type.
	SetBody(body []byte, contentType string)
	// SetHeader replaces a transport header. Line breaks in the value become spaces.
	SetHeader(name, value string)
	RemoveHeader(name string)
	// SetProperty and RemoveProperty act on the default scope.
	SetProperty(name, value string)
	RemoveProperty(name string)
	// SetAxis2Property sets a property such as HTTP_SC, HTTP_METHOD or messageType.
	SetAxis2Property(name, value string)
	// Stop ends the flow when the call returns, as false from a Java mediator does.
	Stop()
	// Respond is Stop, and answers the caller with the message and a status.
	Respond(status int)
}
