package message

import "github.com/esb/esb/internal/payload"

// Value is a property. It is kept as text with its type, so it is the same after any store.
type Value struct {
	// Type is a Synapse type such as INTEGER; empty is STRING.
	Type string
	Text string
	// Whole is the body that Text was made from, if it is all of one. It lets a body be put back
	// byte for byte, and is not stored.
	Whole *payload.Payload
}

// XMLType is the type of a property whose text is one or more elements.
const XMLType = "OM"
