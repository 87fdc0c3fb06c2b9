package sdk

import (
	"strings"
	"time"
)

// Record is a message at rest: all that must survive a store. A store may keep it whole, as
// [Record.MarshalBinary] encodes it, or keep Body apart from an encoding of the rest.
type Record struct {
	// ID is sent as ESB-Message-Id with every attempt. A move keeps it.
	ID       string
	StoredAt time.Time
	// Method is the HTTP method, and To the address that the message was sent to.
	Method string
	To     string
	// Headers are the end-to-end transport headers. A name may repeat.
	Headers    []Header
	Properties []Property
	// Failure says why the message was parked. It is nil for any other.
	Failure *Failure
	Body    []byte
	// Unknown holds the encoded fields of a later release, so that a store which decodes a record and
	// encodes it again loses nothing. Only [Record.UnmarshalBinary] sets it.
	Unknown []byte `json:",omitempty"`
}

// Unnamed starts the ID that a store makes up for a message whose sender gave none. A "#" follows
// later: what is before it finds the message again, and what is after it differs for each lease, so
// that no backend takes two alike for a repeat.
const Unnamed = "content:"

// ShownID is the part of the ID that is the same each time that the record is read.
func (r *Record) ShownID() string {
	if shown, _, _ := strings.Cut(r.ID, "#"); strings.HasPrefix(shown, Unnamed) && r.Failure == nil {
		return shown
	}
	return r.ID
}

// Header is a transport header. Its value need not be UTF-8.
type Header struct {
	Name, Value string
}

// ParamScope is the scope of the properties that hold the values of [Expression] parameters. A
// store need not keep them.
const ParamScope = "parameter"

// HeaderScope is the scope of the properties that give the Type of the header with their name, for
// a broker whose headers have types. They have no value of their own.
const HeaderScope = "transport"

// Property is a Synapse property in its text form.
type Property struct {
	// Scope is a Synapse scope such as "axis2"; empty is the default scope.
	Scope string
	Name  string
	// Type is a Synapse type such as "INTEGER"; empty is STRING.
	Type  string
	Value string
}

// Failure is the story of a parked message.
type Failure struct {
	// Store is where the message was when it failed, and Processor what gave up on it.
	Store     string
	Processor string
	At        time.Time
	Attempts  int
	// Status is the last HTTP status, or 0 if no backend answered.
	Status int
	Error  string
	// Reply is the start of the last reply's body.
	Reply []byte
	// Unknown is as in [Record].
	Unknown []byte `json:",omitempty"`
}
