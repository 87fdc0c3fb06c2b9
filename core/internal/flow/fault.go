package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/esb/esb/core/internal/budget"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/credential"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/sdk"
)

// Synapse's error codes.
const (
	CodeGeneral          = 0
	CodeSendFailed       = 101500
	CodeReceiveFailed    = 101501
	CodeConnectFailed    = 101503
	CodeTimeout          = 101504
	CodeConnectionClosed = 101505
	CodeConnectTimeout   = 101508
	CodeNoneReady        = 303000
	CodeMissingParameter = 500101
	CodeSuspended        = 303001
	CodeSOAPFault        = 500000
	CodeBadBody          = 601000
	CodeBlockingFailed   = 401002
)

// Fault is a mediation error.
type Fault struct {
	Code int
	Err  error
	// At is the mediator that failed.
	At config.Pos
	// Reply is the backend's answer, if that is what failed.
	Reply *Reply
	// Handler is the failed endpoint's own onError sequence.
	Handler string
	// Unstored marks a failed store, which no drop excuses.
	Unstored bool
	// Final says that a group of endpoints must not try another.
	Final bool
	// Raised is the ERROR_CODE that a throwError chose.
	Raised string
	// Settled faults reach no further handler.
	Settled bool
}

// Faultf returns a fault with a code and a message.
func Faultf(code int, format string, args ...any) *Fault {
	return &Fault{Code: code, Err: fmt.Errorf(format, args...)}
}

// AsFault returns the fault that err is, or wraps err in a general one.
func AsFault(err error) *Fault {
	if f, ok := errors.AsType[*Fault](err); ok {
		return f
	}
	if _, unreadable := errors.AsType[*payload.SyntaxError](err); unreadable {
		return &Fault{Code: CodeBadBody, Err: err}
	}
	return &Fault{Code: CodeGeneral, Err: err}
}

// Error masks credentials, since the text is logged, parked with a message, and may be sent to a
// caller as ERROR_MESSAGE. A throwError's text is its author's own.
func (f *Fault) Error() string {
	if f.Raised != "" {
		return f.Err.Error()
	}
	return credential.Mask(f.Err.Error())
}

func (f *Fault) Unwrap() error { return f.Err }

// Status is what a caller gets if nobody handles the fault.
func (f *Fault) Status() int {
	if errors.Is(f, sdk.ErrFull) || errors.Is(f, sdk.ErrUnavailable) || errors.Is(f, budget.ErrBusy) {
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// SetError puts a fault into the ERROR_* properties.
func (m *Context) SetError(f *Fault) {
	// As in Synapse, a configuration raises an error of its own by setting these and then failing.
	if _, set := m.Property(message.Default, message.ErrorCode); !set || f.Code != CodeGeneral || f.Unstored || f.Raised != "" {
		m.SetText(message.Default, message.ErrorCode, cmp.Or(f.Raised, strconv.Itoa(f.Code)))
		m.SetText(message.Default, message.ErrorMessage, f.Error())
		m.SetText(message.Default, message.ErrorDetail, f.Error())
		m.SetText(message.Default, message.ErrorException, f.Error())
	}
	// A handler that only responds must not answer with a status that was meant for success.
	switch {
	case f.Unstored:
		m.SetStatus(f.Status())
	case f.Reply != nil && IsSuccess(f.Reply.Status):
		m.SetStatus(f.Status())
	case f.Reply != nil:
		m.SetStatus(f.Reply.Status)
	case m.Status() == http.StatusAccepted:
		m.RemoveProperty(message.Axis2, message.HTTPStatus)
	}
}

// rescue tracks whether a fault handler has made up for its fault. Handlers nest, and branches share it.
type rescue struct {
	outer    *rescue
	fault    *Fault
	unstored bool
	// body is what the message had at the fault.
	body payload.Payload
	// saved means stored or sent; excused means answered or dropped.
	saved, excused atomic.Bool
}

func (r *rescue) done() bool { return r.saved.Load() || r.excused.Load() }

// Handle runs a fault handler. It returns nil only if the handler answered a waiting caller, stored
// the message, sent it or dropped it. A handler that ends otherwise settles the fault, since only
// the innermost one runs; one that fails passes its own fault on to the next.
func (m *Context) Handle(ctx context.Context, handler Mediator, err error) error {
	f := AsFault(err)
	if f.Settled || errors.Is(context.Cause(ctx), errAbandoned) {
		return f
	}
	m.SetError(f)
	r := &rescue{outer: m.rescue, fault: f, unstored: f.Unstored, body: m.Payload}
	m.faults++
	earlier := m.branches
	m.rescue, m.late, m.branches = r, false, nil
	_, err = m.Aside(ctx, handler)
	if failed := m.join(); failed != nil {
		err = failed
	}
	m.rescue, m.branches = r.outer, earlier
	switch {
	case err != nil:
		next := AsFault(err)
		if f.Unstored && !r.saved.Load() && !next.Unstored {
			next.Unstored, next.Err = true, fmt.Errorf("%w; then the fault sequence failed: %w", f.Err, next.Err)
		}
		return next
	case r.done():
		return nil
	}
	f.Settled = true
	return f
}

// Handling reports whether the message is in a fault handler.
func (m *Context) Handling() bool { return m.rescue != nil }

// Faults counts the faults that have reached a handler.
func (m *Context) Faults() int { return m.faults }

// Stored notes that a store has taken the message.
func (m *Context) Stored() { m.handedOff(true) }

// Sent notes that a backend has taken the message. That makes good a failed store only while the
// body is the one that failed: anything else is a notice, and the message is still nowhere.
func (m *Context) Sent() { m.handedOff(false) }

// SentPart notes that a backend has taken something else than the message, which makes good no fault.
func (m *Context) SentPart() { m.handOffs++ }

func (m *Context) handedOff(stored bool) {
	m.handOffs++
	for r := m.rescue; r != nil; r = r.outer {
		if stored || !r.unstored || sameBytes(&r.body, &m.Payload) {
			r.saved.Store(true)
		}
	}
}

// ForgetSuccess removes a 2xx status that came from a backend.
func (m *Context) ForgetSuccess() {
	if IsSuccess(m.backendStatus) && m.Status() == m.backendStatus {
		m.RemoveProperty(message.Axis2, message.HTTPStatus)
	}
}

// Drop notes that the configuration asked to end the flow, and logs it if that excuses a fault.
func (m *Context) Drop() {
	if m.dropped = true; m.inFault {
		return
	}
	counts := false
	for r := m.rescue; r != nil; r = r.outer {
		if !r.unstored && !r.saved.Load() {
			r.excused.Store(true)
			counts = true
		}
	}
	if counts {
		m.Logger.Warn("message dropped by a fault sequence", "id", m.ID, "error", m.Text(message.Default, message.ErrorMessage))
	}
}

// Dropped reports whether the message has met a drop.
func (m *Context) Dropped() bool { return m.dropped }

// unstored reports whether the message is in the handler of a failed store, and is not yet safe.
func (m *Context) unstored() bool {
	for r := m.rescue; r != nil; r = r.outer {
		if r.unstored && !r.saved.Load() {
			return true
		}
	}
	return false
}

func sameBytes(a, b *payload.Payload) bool {
	first, err := a.UTF8()
	second, _ := b.UTF8()
	return err == nil && string(first) == string(second)
}
