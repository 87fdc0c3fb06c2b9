package listener

import (
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/esb/esb/core/internal/handler"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
)

// This file runs a service's handlers, and answers the callers that they refuse.

// checked is what a service's handlers have made of a request.
type checked struct {
	// caller is the name that a handler has found, even if a later one has refused the request.
	caller string
	// refused says that the request has been answered.
	refused bool
	// bodyRead says that a handler has asked for the body, with the result body and bodyErr.
	bodyRead bool
	body     []byte
	bodyErr  error
}

// check runs the handlers of a service. If they let the request in, its message has the caller's name.
func (h *Handler) check(of front, w *recording, r *http.Request, m *message.Message, memory *budget.Claim) checked {
	var c checked
	request := &handler.Request{Request: r, Env: h.Env, Message: m, Memory: memory}
	request.ReadBody = func() ([]byte, error) {
		if !c.bodyRead {
			c.bodyRead = true
			c.body, c.bodyErr = readBody(w, r, memory)
		}
		return c.body, c.bodyErr
	}
	refusal := of.handlers.Check(request)
	c.caller = request.Caller
	c.refused = refusal != nil || c.bodyErr != nil
	switch {
	case c.bodyErr != nil:
		h.refuseUnread(w, r, memory, c.bodyErr)
	case refusal != nil:
		memory.Release() // now, since the caller may be slow to take its answer
		h.logRefusal(of, request, refusal)
		if !c.bodyRead {
			skipBody(w, r)
		}
		keepOut(w, refusal)
	case c.caller != "":
		m.SetText(message.Default, message.Caller, c.caller)
	}
	return c
}

// logRefusal names the handler's place as "at", so the server's logger limits the lines of each handler.
func (h *Handler) logRefusal(of front, r *handler.Request, why *handler.Refusal) {
	attrs := []any{"service", of.name, "handler", why.Class, "status", why.Status, "reason", why.Reason, "address", r.RemoteAddr, "at", why.At}
	if r.Caller != "" {
		attrs = append(attrs, "caller", r.Caller)
	}
	if why.Status >= http.StatusInternalServerError {
		h.Env.Logger.Error("a handler failed, and its caller was not let in", attrs...)
		return
	}
	h.Env.Logger.Warn("a caller was refused", attrs...)
}

// keepOut answers with no more than the status, so a caller cannot tell which part was wrong.
func keepOut(w http.ResponseWriter, why *handler.Refusal) {
	if why.Challenge != "" {
		w.Header().Set("WWW-Authenticate", why.Challenge)
	}
	if why.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.FormatFloat(math.Ceil(why.RetryAfter.Seconds()), 'f', 0, 64))
	}
	if why.Reconnect {
		w.Header().Set("Connection", "close") // which ends an HTTP/2 connection too, after its other requests
	}
	answer := &refusal{status: why.Status}
	if !why.NoBody {
		answer.reason = strings.ToLower(http.StatusText(why.Status))
	}
	refuse(w, answer)
}

func readBody(w *recording, r *http.Request, memory *budget.Claim) ([]byte, error) {
	paced := &pacedBody{body: r.Body, control: http.NewResponseController(w)}
	body, err := memory.ReadRequest(r.Context(), paced, r.ContentLength)
	w.BytesIn = paced.read
	return body, err
}

func (h *Handler) refuseUnread(w http.ResponseWriter, r *http.Request, memory *budget.Claim, err error) {
	memory.Release() // now, since the rest of the body may be slow to drain
	closeAfter(w, r)
	skipBody(w, r)
	refuse(w, h.unread(err))
}
