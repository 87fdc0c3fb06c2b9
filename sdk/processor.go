package sdk

import (
	"context"
	"strings"
	"time"
)

// Processor is a delivery policy. It keeps no state about messages, since it may be restarted
// between any two calls.
type Processor interface {
	// Plan is asked once.
	Plan() Plan
	// Decide says what to do with a message now. It is called concurrently, and again whenever the
	// action that it chose fails. There is no way to acknowledge: esb does that when the action
	// succeeds. An error or an empty decision keeps the message.
	//
	// A decision that waits is saved with its message, and stands after a restart. If the plugin's version
	// or parameters have changed by then, it is asked again, and sees only the first KiB of the reply.
	Decide(context.Context, Delivery) (Decision, error)
}

// Explainer is a [Processor] that tells operators what it does. A processor that wraps another does
// not inherit this, since it may decide otherwise.
type Explainer interface {
	// OnFailure says in a sentence what becomes of a message that keeps failing. It is asked once,
	// and not of a Wasm module.
	OnFailure() string
}

// Plan is a processor's pace. The zero value takes one message at a time, in order, without pause.
type Plan struct {
	// Workers is how many messages are in flight at once; at least 1.
	Workers int
	// Interval is the least time between a worker's ticks. At a tick it takes one message.
	Interval time.Duration
	// Cron, a Quartz expression, sets the ticks instead of Interval.
	Cron string
	// Drain makes a worker go on after a tick until the store is empty, waiting Pause after each message.
	Drain bool
	Pause time.Duration
	// First, if set, is every message's first decision, so that Decide sees only failures. It
	// spares a call for each message.
	First Decision
	// Batch, above 1, lets a worker take so many messages at once, up to [MaxBatch]. Neighbours whose
	// decisions are the same [Send], with no reply sequence, then share a request. A worker waits at
	// most BatchWait for its batch to fill.
	Batch     int
	BatchWait time.Duration
}

// MaxBatch is the most messages in one request.
const MaxBatch = 200

// Delivery is a message and what has become of it in this store. That outlasts a restart. It starts
// again after a replay, and when a processor that the message deactivated is activated.
type Delivery struct {
	Message View
	// Failures counts the actions that have failed, and is the sum of the next three.
	Failures                                int
	FailedSends, FailedInjects, FailedMoves int
	// Last is the latest of them. It is zero while there is none.
	Last Outcome
}

// Outcome is how an action failed.
type Outcome struct {
	Action Action
	// Code is the kind of failure, and Error says it for people.
	Code FailureCode
	// Status is the backend's HTTP status, or 0 if none answered.
	Status int
	Error  string
	// RetryAfter is the wait that the backend, or the issuer of its token, asked for, or 0.
	RetryAfter time.Duration
	// Reply is the start of the refusal's body, unpacked, up to [MaxReply] bytes. Header is its
	// headers, but for credentials and cookies. Do not change either.
	Reply  []byte
	Header Headers
}

// MaxReply is how much of a refusal's body a processor sees.
const MaxReply = 64 << 10

// Headers are HTTP headers, as in net/http's Header.
type Headers map[string][]string

// Get returns the first value of a header, named in any letter case, or "".
func (h Headers) Get(name string) string {
	for written, values := range h {
		if len(values) > 0 && strings.EqualFold(written, name) {
			return values[0]
		}
	}
	return ""
}

// View reads a message. Each part is fetched when it is asked for, so ask only for what you use.
// It is valid until the call that it was passed to returns. Only esb implements it, and it may
// gain methods.
type View interface {
	ID() string
	Method() string
	// To is the address that the message was sent to, with its query.
	To() string
	// Header returns the first value of a transport header, named in any letter case, or "".
	Header(name string) string
	// HeaderNames lists each transport header once.
	HeaderNames() []string
	// Property returns the text of a property of the default scope, or "".
	Property(name string) string
	// Axis2Property returns a property of the scope axis2, such as HTTP_SC, or "".
	Axis2Property(name string) string
	// Body returns the bytes that would be sent now. The caller must not change them.
	Body() ([]byte, error)
	// Text returns the body in UTF-8, whatever its charset and Content-Encoding.
	Text() (string, error)
	// XPath has esb evaluate XPath 1.0 on the envelope, with $body, $header and $env and the given
	// prefixes, and JSONPath a path as json-eval does. Both return Synapse's string value, or "" for
	// no match. They are much faster than parsing in Wasm.
	XPath(expression string, namespaces map[string]string) (string, error)
	JSONPath(path string) (string, error)
}
