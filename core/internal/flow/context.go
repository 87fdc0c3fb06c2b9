// Package flow runs messages through sequences, and judges how each flow ended.
package flow

import (
	"strconv"

	"github.com/google/uuid"

	"github.com/esb/esb/core/internal/budget"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// Context is a message, and its place in a flow. One goroutine uses it at a time.
type Context struct {
	*Exchange
	expr.Input
	// OnWayOut is set once the out sequence has been entered.
	OnWayOut bool

	// backendStatus is the status of the reply that the message holds, or 0 if it holds none.
	backendStatus int
	retryAfter    string
	// late is set once the message has waited for a backend in a way that Synapse does not wait.
	late      bool
	replyHold *budget.Hold
	// converted is set once an endpoint's format has changed the kind of the request.
	converted bool
	// faults counts the faults that were handled.
	faults          int
	handOffs, forks int
	// replies counts the times that late was set.
	replies  int
	dropped  bool
	rest     remainders
	handlers *handlers
	branches *branches
	member   *membership
	depth    int
	rescue   *rescue
	// inFault is set inside the sequence named "fault", whose drop excuses nothing.
	inFault bool
}

// Input returns a message as expressions see it.
func (e *Env) Input(m *message.Message) expr.Input { return expr.Input{Message: m, Entries: e.Entries} }

// NewMessage starts a flow.
func (e *Exchange) NewMessage() *Context {
	return &Context{Exchange: e, Input: e.Input(message.New(e.Replies.MaxBody()))}
}

// FromRecord starts a flow with a stored message.
func (e *Exchange) FromRecord(r *sdk.Record) *Context {
	return &Context{Exchange: e, Input: e.Input(message.FromRecord(r, e.Replies.MaxBody()))}
}

// Copy returns a context of the same flow whose message can be changed on its own.
func (m *Context) Copy() *Context {
	c := *m
	c.Message = m.Message.Copy()
	c.replyHold, c.branches, c.rest = nil, nil, m.rest.forCopy()
	return &c
}

// Record returns the message as a store keeps it.
func (m *Context) Record(contentType string) (*sdk.Record, error) {
	r, err := m.Message.Record(m.HandOffID(), contentType)
	if err == nil {
		r.Failure = m.Failure
	}
	return r, err
}

// HandOffID identifies the message's next hand-off, to a store or a backend. A flow that hands off
// twice sends two messages, which a backend must not take for repeats, while a hand-off that is
// tried again, even by way of a store, keeps its ID.
func (m *Context) HandOffID() string {
	if m.handOffs == 0 {
		return m.ID
	}
	return DeriveID(m.ID, strconv.Itoa(m.handOffs))
}

// DeriveID returns an ID that is the same whenever it is made from the same two values.
func DeriveID(id, part string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(id+"#"+part)).String()
}
