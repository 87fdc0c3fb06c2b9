package endpoint

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
)

// drainLimit is how much of an unwanted body is read so that its connection can be used again.
const drainLimit = 64 << 10

func (l *leaf) roundTrip(ctx context.Context, mc *flow.Context, request *http.Request, timeout time.Duration, call flow.Call) (reply *flow.Reply, fault *flow.Fault) {
	if err := mc.Memory().Refusal(); err != nil {
		// The request may have been made without something that there was no memory to read.
		return nil, flow.AsFault(err)
	}
	span := mc.Env.Tracer.StartSend(ctx, l.name, call.ID, request)
	defer func() { endSend(span, reply, fault) }()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := l.transport(mc.Env).RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, transportFault(ctx, timeout, err)
	}
	defer response.Body.Close()
	message.RemoveConnectionHeaders(response.Header)
	mc.RemoveEchoedCredentials(request.Header, response.Header, mc.CallerWaits())
	reply = &flow.Reply{Status: response.StatusCode, Header: response.Header, From: request.URL}
	accepted := call.Accept == nil || call.Accept(reply.Status)
	switch {
	case response.Body == http.NoBody:
	case accepted && call.Discard:
		// The status has decided, so a body that never ends must not hold up the next message.
		defer time.AfterFunc(time.Second, cancel).Stop()
		_, _ = io.CopyN(io.Discard, response.Body, drainLimit)
	default:
		reply.Body, reply.Cut = mc.ReadReply(ctx, response.Body, response.ContentLength)
	}
	if !accepted {
		fault = flow.Faultf(reply.Status, "answered %d %s", reply.Status, http.StatusText(reply.Status))
		fault.Reply = reply
		return nil, fault
	}
	if reply.Cut != nil && !call.Attempt {
		if ctx.Err() != nil {
			return nil, transportFault(ctx, timeout, reply.Cut)
		}
		return nil, unanswered(flow.Faultf(flow.CodeReceiveFailed, "reading the reply: %w", reply.Cut))
	}
	return reply, nil
}

func transportFault(ctx context.Context, timeout time.Duration, err error) *flow.Fault {
	op, _ := errors.AsType[*net.OpError](err)
	_, atProxy := errors.AsType[*proxyError](err)
	_, inTLS := errors.AsType[*refusedTLS](err)
	// A socket's deadline may pass a moment before the context's.
	deadline, _ := ctx.Deadline()
	switch {
	case errors.Is(err, budget.ErrBusy):
		return flow.Faultf(flow.CodeConnectFailed, "%w", err)
	case !time.Now().Before(deadline):
		return unanswered(flow.Unreachablef(flow.CodeTimeout, "no answer within %s", timeout))
	case op != nil && op.Op == "dial" && op.Timeout():
		return flow.Unreachablef(flow.CodeConnectTimeout, "%w", err)
	case op != nil && op.Op == "dial", atProxy:
		return flow.Unreachablef(flow.CodeConnectFailed, "%w", err)
	case inTLS:
		return flow.Unreachablef(flow.CodeSendFailed, "%w", err)
	case isHangUp(err):
		return unanswered(flow.Unreachablef(flow.CodeConnectionClosed, "the connection closed before an answer: %w", err))
	}
	return unanswered(flow.Unreachablef(flow.CodeSendFailed, "%w", err))
}

// unanswered marks the fault of a request that the backend may have.
func unanswered(f *flow.Fault) *flow.Fault {
	f.Unanswered = true
	return f
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
