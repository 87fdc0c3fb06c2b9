package flow

import (
	"context"
	"iter"
	"net/http"
	"net/url"
)

// Endpoint is a backend.
type Endpoint interface {
	// Send leaves the message unchanged. Its errors are faults. Mediators reach it through
	// [Context.Send], without which nothing counts as sent.
	Send(context.Context, *Context, Call) (*Reply, error)
}

// Call is how a message is sent.
type Call struct {
	// ID is the request's ESB-Message-Id. [Context.Send] sets it.
	ID string
	// IDWithoutBody, if set, is the ID for a request that leaves the body behind. That is no second
	// try with the message, and a backend must not take the real one for its repeat.
	IDWithoutBody string
	// MayAnswer marks a send with no endpoint, which for most messages is an answer and no hand-off.
	MayAnswer bool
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
	// Neighbours, if set, asks for a batch, and yields the messages behind this one. The endpoint
	// takes as many of the first as can share its request, and says how many in its reply or fault.
	// A context is valid until the next is asked for. Only a 2xx status accepts several messages.
	Neighbours iter.Seq[*Context]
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
	// Shortened says that only the start of Body has been kept.
	Shortened bool
	// Converted says that the endpoint's format changed the kind of the request.
	Converted bool
	// WithoutBody says that the request left the message's body behind, as a GET does.
	WithoutBody bool
	// LookUp says that it did, and was a GET or a HEAD.
	LookUp bool
	// Neighbours is how many of the call's were in the request.
	Neighbours int
}

// IsSuccess reports whether a status is 2xx.
func IsSuccess(status int) bool { return status/100 == 2 }

// IsBlockingReply reports whether Synapse's blocking sender hands a reply with this status to the
// flow, rather than raising an error.
func IsBlockingReply(status int) bool {
	return IsSuccess(status) || status == http.StatusBadRequest || status == http.StatusConflict || status == http.StatusInternalServerError
}
