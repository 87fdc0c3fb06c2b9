// Package handler decides which callers a proxy or an API lets in. Each class of <handler> is one file,
// and one line in table.go.
package handler

import (
	"net/http"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/internal/budget"
)

// Handler is one <handler>. All requests share it.
type Handler interface {
	// Check returns nil to let a request in, and then removes the credential that it has checked.
	Check(*Request) *Refusal
}

// headerChecker is a handler that takes its credential out of a header, which no later one can then have.
type headerChecker interface {
	credentialHeader() string
}

// Request is a request that no mediator has seen yet.
type Request struct {
	// Request's Body is not to be read: call ReadBody.
	*http.Request
	Env *flow.Env
	// Message has only its ID, and the properties that say what the request has matched.
	Message *message.Message
	// Memory is what the request is charged to.
	Memory *budget.Claim
	// Caller is the name that a handler has found, if any has.
	Caller string
	// ReadBody returns the body as it arrived, and reads it only once. After an error the listener
	// answers for that error, whatever the handler returns.
	ReadBody func() ([]byte, error)
}

// Refusal is why a request is kept out.
type Refusal struct {
	Status int
	// Challenge is the header WWW-Authenticate, and RetryAfter the header Retry-After, if they are set.
	Challenge  string
	RetryAfter time.Duration
	// NoBody leaves out the status's name, which is otherwise the answer's body.
	NoBody bool
	// Reconnect ends the caller's connection.
	Reconnect bool
	// Reason is for the log, and never for the caller. It holds no credential.
	Reason string
	// Class and At say which handler has refused. The chain sets them.
	Class, At string
}

// element is a <handler> that is being built.
type element struct {
	*config.Element
	properties map[string]config.Value
	// asked has the names of the properties that the builder knows.
	asked []string
	pool  *pool.Holder
}

// property returns the value of a <property> as it was written, which is not Set if there is none.
// A property that no builder asks for is an error.
func (e *element) property(name string) config.Value {
	e.asked = append(e.asked, name)
	value, given := e.properties[name]
	if !given {
		return config.Value{Pos: e.Pos, Name: name}
	}
	delete(e.properties, name)
	return value
}
