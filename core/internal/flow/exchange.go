package flow

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/esb/esb/core/internal/budget"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// Exchange is one run of a flow, shared by all the copies of its message.
type Exchange struct {
	*Env
	// Waiting is true if a caller waits for the answer.
	Waiting bool
	// Attempt counts a processor's attempts from 1. It is 0 for a message that comes from no store.
	Attempt int
	// Failure, if set, is stored with the message: a processor has given up on sending it.
	Failure *sdk.Failure
	// Out receives the replies to send. If it is nil, they go to the caller.
	Out Mediator

	// Early is offered an answer while other branches of the flow may still run. It reports whether the
	// caller has been given it, and may be nil.
	Early func(*Answer) bool

	answeredEarly                         atomic.Bool
	branchCount, parallel, failedBranches atomic.Int64

	mu     sync.Mutex
	answer *Answer
	holds  []*budget.Hold
}

// Answer is what a caller gets.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// Run takes a message through a flow, and returns its unhandled fault once all its branches have
// ended. onFault may be nil.
func (m *Context) Run(ctx context.Context, start, onFault Mediator) *Fault {
	if onFault != nil {
		m.handlers = &handlers{Mediator: onFault}
	}
	return m.run(ctx, start)
}

func (m *Context) run(ctx context.Context, start Mediator) (fault *Fault) {
	defer func() {
		if cause := recover(); cause != nil {
			m.Logger.Error("mediation panicked", "id", m.ID, "cause", cause, "stack", string(debug.Stack()))
			fault = Faultf(CodeGeneral, "internal error: %v", cause)
		}
		fault = cmp.Or(fault, m.join())
	}()
	_, err := start.Mediate(ctx, m)
	for h := m.handlers; err != nil && h != nil; h = h.outer {
		m.handlers = h.outer
		err = m.Handle(ctx, h, err)
	}
	if err != nil {
		return AsFault(err)
	}
	return m.unseenFailure()
}

// unseenFailure is the fault of a flow that ends holding a backend's failure that no caller will
// see. No handler runs for it, since a handler would store the reply and take it for the request.
func (m *Context) unseenFailure() *Fault {
	status := m.backendStatus
	if status == 0 || IsSuccess(status) || m.Status() != status {
		return nil
	}
	if !isFailure(status) {
		m.Logger.Warn("the flow ended holding a backend's refusal, which nobody will see; set OUT_ONLY to make that a fault", "id", m.ID, "status", status)
		return nil
	}
	f := Faultf(status, "the flow ended holding the backend's status %d", status)
	f.Reply = &Reply{Status: status, Header: http.Header{"Retry-After": {m.retryAfter}}}
	f.Reply.Body, _ = m.Payload.Raw()
	f.Settled = true
	return f
}

// isFailure reports whether a status says that the backend could not, rather than would not.
func isFailure(status int) bool {
	return status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}

// Respond makes the message the caller's answer, unless nobody waits or another came first.
func (m *Context) Respond() error {
	if status := m.Text(message.Axis2, message.HTTPStatus); status != "" && (m.Status() < 200 || m.Status() > 599) {
		return fmt.Errorf("HTTP_SC is %q, which is no status from 200 to 599", status)
	}
	switch {
	case !m.Waiting:
		return nil
	case m.late && m.Flag(message.Axis2, message.ForceAccepted):
		// Synapse has answered 202 by the time that the backend replies.
		return nil
	case m.unstored() && (m.Status() == http.StatusAccepted || IsSuccess(m.Status()) && m.Status() == m.backendStatus):
		// Neither a 202 nor the success of some other call answers for a message that is nowhere.
		return nil
	}
	answer, err := m.toAnswer()
	if err != nil {
		return err
	}
	m.mu.Lock()
	first := m.answer == nil
	if first {
		m.answer = answer
	}
	m.mu.Unlock()
	if !first {
		return nil
	}
	m.backendStatus = 0
	for r := m.rescue; r != nil; r = r.outer {
		r.excused.Store(true)
	}
	if m.Early != nil && m.branchCount.Load() > 0 && m.failedBranches.Load() == 0 {
		m.answeredEarly.Store(m.Early(answer))
	}
	return nil
}

func (m *Context) toAnswer() (*Answer, error) {
	// The caller gets back its own SOAP version, and its own kind of XML if an endpoint changed that.
	var contentType string
	if kind := m.Payload.Kind(); m.Text(message.Axis2, message.MessageType) == "" && kind != m.ArrivedAs && kind.IsXML() && m.ArrivedAs.IsXML() &&
		(m.converted || kind.IsSOAP() && m.ArrivedAs.IsSOAP()) {
		contentType = m.ArrivedAs.MediaType()
	}
	out, body, err := m.Outgoing(contentType)
	if err != nil {
		return nil, err
	}
	a := &Answer{Status: m.Status(), Header: make(http.Header, len(out.Header)), Body: body}
	out.WriteHeaders(a.Header)
	switch {
	case m.IsFault && m.Flag(message.Axis2, message.FaultsAs200), a.Status == 0 && !m.IsFault:
		a.Status = http.StatusOK
	case a.Status == 0:
		a.Status = http.StatusInternalServerError
	}
	if m.Flag(message.Axis2, message.NoEntityBody) || a.Status == http.StatusNoContent || a.Status == http.StatusNotModified {
		a.Body = nil
	}
	if m.Method == http.MethodHead && len(a.Body) == 0 {
		a.Header["Content-Length"] = m.Header["Content-Length"]
	}
	return a, nil
}

// Answer is what the flow responded with, or nil.
func (e *Exchange) Answer() *Answer {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.answer
}

// HoldsReply reports whether the message is a reply that this flow has got from a backend.
func (m *Context) HoldsReply() bool { return m.backendStatus != 0 }

// TakeReply makes a backend's reply the message.
func (m *Context) TakeReply(r *Reply, call Call) {
	m.SetHeaders(r.Header)
	m.Response = true
	m.SetBody(r.Body)
	m.SetStatus(r.Status)
	for _, ofRequest := range [...]string{message.NoEntityBody, message.MessageType, message.ContentType} {
		m.RemoveProperty(message.Axis2, ofRequest)
	}
	m.converted = m.converted || r.Converted
	if !call.Attempt {
		m.backendStatus, m.retryAfter = r.Status, r.Header.Get("Retry-After")
		if !call.Blocking {
			m.late = true
			m.replies++
		}
	}
}

// ReplyHold returns where to count the bytes of the message's next reply, in place of its last.
func (m *Context) ReplyHold() *budget.Hold {
	if m.replyHold == nil {
		m.replyHold = &budget.Hold{}
		m.mu.Lock()
		m.holds = append(m.holds, m.replyHold)
		m.mu.Unlock()
	}
	m.replyHold.Release()
	return m.replyHold
}

// Close gives back the memory that the exchange's replies were counted for.
func (e *Exchange) Close() {
	for _, hold := range e.holds {
		hold.Release()
	}
}
