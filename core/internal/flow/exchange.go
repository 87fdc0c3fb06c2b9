package flow

import (
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"

	"github.com/esb/esb/core/internal/budget"
)

// Exchange is one run of a flow, shared by all the copies of its message.
type Exchange struct {
	*Env
	// Waiting is true if a caller waits for the answer.
	Waiting bool
	// Attempt counts a processor's attempts from 1. It is 0 for a message that comes from no store.
	Attempt int
	// Out receives the replies to send. If it is nil, they go to the caller.
	Out Mediator

	mu     sync.Mutex
	answer *Message
	holds  []*budget.Hold
}

// Run takes a message through a flow, and returns its unhandled fault. onFault may be nil.
func (m *Message) Run(ctx context.Context, start, onFault Mediator) (fault *Fault) {
	defer func() {
		if cause := recover(); cause != nil {
			m.Logger.Error("mediation panicked", "id", m.ID, "cause", cause, "stack", string(debug.Stack()))
			fault = Faultf(CodeGeneral, "internal error: %v", cause)
		}
	}()
	_, err := start.Mediate(ctx, m)
	if err != nil && onFault != nil {
		err = m.Handle(ctx, onFault, err)
	}
	if err != nil {
		return AsFault(err)
	}
	return m.unseenFailure()
}

// unseenFailure is the fault of a flow that ends holding a backend's failure that no caller will
// see. No handler runs for it, since a handler would store the reply and take it for the request.
func (m *Message) unseenFailure() *Fault {
	status := m.backendStatus
	failed := status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
	if !failed || m.Status() != status {
		return nil
	}
	f := Faultf(status, "the flow ended holding the backend's status %d", status)
	f.Reply = &Reply{Status: status, Header: http.Header{"Retry-After": {m.retryAfter}}, Body: m.Body()}
	f.Settled = true
	return f
}

// Respond makes the message the caller's answer, unless nobody waits or another came first.
func (m *Message) Respond() error {
	if status := m.Text(Axis2, HTTPStatus); status != "" && (m.Status() < 200 || m.Status() > 599) {
		return fmt.Errorf("HTTP_SC is %q, which is no status from 200 to 599", status)
	}
	switch {
	case !m.Waiting:
		return nil
	case m.late && m.Flag(Axis2, ForceAccepted):
		// Synapse has answered 202 by the time that the backend replies.
		return nil
	case m.Status() == http.StatusAccepted && m.unstored():
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.answer == nil {
		answer := *m
		answer.Header = m.Header.Clone()
		m.answer, m.backendStatus = &answer, 0
		for r := m.rescue; r != nil; r = r.outer {
			r.excused.Store(true)
		}
	}
	return nil
}

// Answer is the message that the flow responded with, or nil.
func (e *Exchange) Answer() *Message {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.answer
}

// TakeReply makes a backend's reply the message.
func (m *Message) TakeReply(r *Reply, call Call) {
	m.Header, m.Response = r.Header, true
	m.SetBody(r.Body)
	m.SetStatus(r.Status)
	m.RemoveProperty(Axis2, NoEntityBody)
	if !call.Attempt {
		m.backendStatus, m.retryAfter = r.Status, r.Header.Get("Retry-After")
		m.late = m.late || !call.Blocking
	}
}

// ReplyHold returns where to count the bytes of the message's next reply, in place of its last.
func (m *Message) ReplyHold() *budget.Hold {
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
