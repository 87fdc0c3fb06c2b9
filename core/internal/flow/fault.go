package flow

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/credential"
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
	CodeNoToken          = 303003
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
	// Final says that a group of endpoints must not try another.
	Final bool
	// Raised is the ERROR_CODE that a throwError chose.
	Raised string
	// SkipsHandlers says that no fault sequence may run for it.
	SkipsHandlers bool
	// Unreachable says that the endpoint gave no connection, gave no answer in time, or is suspended.
	Unreachable bool
	// Unanswered says that the request may have left and got no whole answer, so the backend may have it.
	Unanswered bool
	// RetryAfter is the wait that a token's issuer has asked for. That of a backend is in its Reply.
	RetryAfter time.Duration
	// Neighbours is how many of the [Call]'s were in the request that failed.
	Neighbours int

	// afterReply says that the message had been replaced by a reply, whose size is not the caller's doing.
	afterReply bool
	// debt is the fault's entry in its flow's ledger, once it has one.
	debt *debt
}

// Faultf returns a fault with a code and a message.
func Faultf(code int, format string, args ...any) *Fault {
	return &Fault{Code: code, Err: fmt.Errorf(format, args...)}
}

// Unreachablef is [Faultf] for an endpoint that cannot be reached.
func Unreachablef(code int, format string, args ...any) *Fault {
	f := Faultf(code, format, args...)
	f.Unreachable = true
	return f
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
// caller as ERROR_MESSAGE. A throwError's text is its author's own, but for secrets.
func (f *Fault) Error() string {
	if f.Raised != "" {
		return credential.MaskSecrets(f.Err.Error())
	}
	return credential.Mask(f.Err.Error())
}

func (f *Fault) Unwrap() error { return f.Err }

// Status is what a caller gets if nobody handles the fault.
func (f *Fault) Status() int {
	if errors.Is(f, sdk.ErrFull) || errors.Is(f, sdk.ErrUnavailable) || errors.Is(f, budget.ErrBusy) {
		return http.StatusServiceUnavailable
	}
	if _, tooLarge := errors.AsType[*sdk.TooLargeError](f); tooLarge {
		return http.StatusRequestEntityTooLarge
	}
	if errors.Is(f, budget.ErrTooLarge) && !f.afterReply {
		return http.StatusRequestEntityTooLarge
	}
	return http.StatusInternalServerError
}

// IsDown reports whether the fault says that the endpoint is down, and so nothing of the message.
func (f *Fault) IsDown() bool {
	if f.Reply != nil {
		return f.Reply.Status >= http.StatusBadGateway && f.Reply.Status <= http.StatusGatewayTimeout
	}
	return f.Unreachable && !f.isShortage()
}

func (f *Fault) isShortage() bool { return errors.Is(f, budget.ErrBusy) }

// SetError puts a fault into a message's ERROR_* properties.
func SetError(m *message.Message, f *Fault) {
	// As in Synapse, a configuration raises an error of its own by setting these and then failing.
	_, set := m.Property(message.Default, message.ErrorCode)
	isStores := f.debt != nil && f.debt.cause == storeFailed
	if !set || f.Code != CodeGeneral || isStores || f.Raised != "" {
		m.SetText(message.Default, message.ErrorCode, cmp.Or(f.Raised, strconv.Itoa(f.Code)))
		m.SetText(message.Default, message.ErrorMessage, f.Error())
		m.SetText(message.Default, message.ErrorDetail, f.Error())
		m.SetText(message.Default, message.ErrorException, f.Error())
	}
	switch {
	case f.Reply != nil && IsSuccess(f.Reply.Status):
		// The reply was a SOAP fault.
		m.SetStatus(f.Status())
	case f.Reply != nil:
		m.SetStatus(f.Reply.Status)
	}
}
