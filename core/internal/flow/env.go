package flow

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"

	"github.com/esb/esb/core/internal/budget"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// Artifacts are the named parts of a configuration that flows refer to. They never change.
type Artifacts struct {
	Sequences map[string]*Sequence
	Endpoints map[string]Endpoint
	Templates map[string]*Template
	// Entries are the local entries, and the registry's other resources.
	Entries map[string]message.Value
}

// Env is a configuration and the running server that its flows use.
type Env struct {
	Artifacts
	Stores    Stores
	Transport http.RoundTripper
	// Replies bounds the backends' replies that are held in memory.
	Replies *budget.Budget
	// AllowedDestinations are the hosts to which an address from a caller is followed.
	AllowedDestinations []string
	Logger              *slog.Logger
}

// Stores is the message stores, as the store mediator sees them.
type Stores interface {
	// Store returns no error once the named store, or else its failover store, has the record durably,
	// or has found it to be a repeat. Then first is the ID of the [Request] that it repeats, if known.
	Store(ctx context.Context, name string, w Write) (first string, err error)
	// Send returns nil once the broker behind an address has the record durably.
	Send(ctx context.Context, address string, r *sdk.Record) error
}

// Endpoint is a backend.
type Endpoint interface {
	// Send leaves the message unchanged. Its errors are faults.
	Send(context.Context, *Context, Call) (*Reply, error)
}

// Call is how a message is sent.
type Call struct {
	// Accept says which statuses are replies rather than faults. Nil accepts all.
	Accept func(status int) bool
	// Blocking is Synapse's blocking sender, which has its own codes and always appends the postfix.
	Blocking bool
	// Attempt marks a processor's attempt: it is always really sent, and an accepted status is a
	// delivery even if the body after it is cut short.
	Attempt bool
	// Discard says that nobody will read the body of an accepted reply.
	Discard bool
	// Plain passes over the endpoint's format and method, to fetch a document from its address.
	Plain bool
	// Groups counts the failover and load-balance groups that the call has passed through.
	Groups int
}

// Reply is a backend's answer.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
	// From is the URL that was asked, if the backend speaks HTTP.
	From *url.URL
	// Cut is why Body is not whole.
	Cut error
	// Converted says that the endpoint's format changed the kind of the request.
	Converted bool
}

// IsSuccess reports whether a status is 2xx.
func IsSuccess(status int) bool { return status/100 == 2 }

// IsBlockingReply reports whether Synapse's blocking sender hands a reply with this status to the
// flow, rather than raising an error.
func IsBlockingReply(status int) bool {
	return IsSuccess(status) || status == http.StatusBadRequest || status == http.StatusConflict || status == http.StatusInternalServerError
}
