package flow

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/tracing"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// Artifacts are the named parts of a configuration that flows refer to. They never change.
type Artifacts struct {
	Sequences map[string]*Sequence
	Endpoints map[string]Endpoint
	Templates map[string]*Template
	// Inbounds are the flows of the inbound endpoints and proxies that take messages from a broker.
	Inbounds map[string]InboundFlow
	// Entries are the local entries, and the registry's other resources.
	Entries map[string]message.Value
}

// InboundFlow is where an inbound message goes, and its fault handler.
type InboundFlow struct {
	Sequence, OnFault Mediator
}

// Env is a configuration and the running server that its flows use.
type Env struct {
	Artifacts
	Stores    Stores
	Transport http.RoundTripper
	// Memory is the account that flows are charged to.
	Memory *budget.Account
	// AllowedDestinations are the hosts to which an address from a caller is followed.
	AllowedDestinations []string
	Logger              *slog.Logger
	Counters            *Counters
	// Tracer is nil if tracing is off.
	Tracer *tracing.Tracer
}

// Counters count, over all flows, the failures that no caller and no processor is told of.
type Counters struct {
	// Dropped counts the faults after which the configuration gave up a message, a branch or an element.
	Dropped atomic.Int64
	// FailedAfterAnswer counts the flows that failed after one of their branches had answered the caller.
	FailedAfterAnswer atomic.Int64
}

// NewMessage returns an empty message with a new ID.
func (e *Env) NewMessage() *message.Message { return message.New(e.Memory.MaxBody()) }

// FromRecord returns a stored message.
func (e *Env) FromRecord(r *sdk.Record) *message.Message {
	return message.FromRecord(r, e.Memory.MaxBody())
}

// Input returns a message as expressions see it.
func (e *Env) Input(m *message.Message) expr.Input { return expr.Input{Message: m, Entries: e.Entries} }

// Optional returns a sequence that a configuration need not have, such as "main", or nil.
func (a *Artifacts) Optional(name string) Mediator {
	if s := a.Sequences[name]; s != nil {
		return s
	}
	return nil
}

// Stores is the message stores, as the store mediator sees them.
type Stores interface {
	// Store returns no error once the named store, or else its failover store, has the record durably,
	// or has found it to be a repeat. Then first is the ID of the [Request] that it repeats, if known.
	Store(ctx context.Context, name string, w Write) (first string, err error)
}
