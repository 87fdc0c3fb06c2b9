package listener

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/tracing"
	"github.com/esb/esb/core/internal/traffic"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/sdk"
)

// Handler serves a configuration's proxies and APIs.
type Handler struct {
	Services *Services
	Env      *flow.Env
	// Flows ends the flows in progress. A caller who hangs up ends only one that has stored nothing.
	Flows context.Context
	// Recorder may be nil.
	Recorder *traffic.Recorder
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.serve(h.Services.dispatch, w, r)
}

// ServeInbound serves a request to the port of an HTTP inbound endpoint.
func (h *Handler) ServeInbound(port int, w http.ResponseWriter, r *http.Request) {
	h.serve(func(r *http.Request, m *message.Message) (service, *refusal) {
		return h.Services.dispatchInbound(port, r, m)
	}, w, r)
}

func (h *Handler) serve(dispatch func(*http.Request, *message.Message) (service, *refusal), w http.ResponseWriter, r *http.Request) {
	rec := startRecording(h.Recorder, w, r)
	defer rec.end()
	w = rec
	ctx, span := h.Env.Tracer.StartRequest(h.Flows, r)
	defer endSpan(span, rec)
	rec.TraceID = tracing.ID(ctx)
	if endpoint.HasDotSegment(r.URL.Path) {
		skipBody(w, r)
		refuse(w, &refusal{status: http.StatusBadRequest, reason: `the path has a "." or ".." segment`})
		return
	}
	m := h.Env.NewMessage()
	s, refused := dispatch(r, m)
	rec.Service = s.front.counts
	nameSpan(span, r, s, m)
	memory := h.Env.Memory.NewClaim()
	defer memory.Release()
	// s.front names the service that the request has reached, and c.caller its caller.
	var c checked
	if s.front.handlers != nil {
		c = h.check(s.front, rec, r, m, memory)
		rec.Caller = c.caller
	}
	if c.refused {
		return
	}
	if refused != nil && s.in == nil {
		if !c.bodyRead {
			skipBody(w, r)
		}
		refuse(w, refused)
		return
	}
	body := c.body
	if !c.bodyRead {
		var err error
		body, err = readBody(rec, r, memory)
		if err != nil {
			h.refuseUnread(w, r, memory, err)
			return
		}
	}
	message.RemoveConnectionHeaders(r.Header)
	m.Method, m.To, m.Header = r.Method, r.RequestURI, r.Header
	m.Header["Host"] = []string{r.Host}
	m.Arrive(body)
	rec.ID = m.ID

	start := h.Services.start(s, flow.FromCaller, m)
	start.Caller = r.Context()
	start.WholeReplies = m.Header["Range"] != nil && h.Services.reads(s)
	start.Memory = memory
	answered := false
	// A closure that used s itself would move it to the heap.
	kind := s.kind
	name := s.name
	hasFaultSequence := s.fault != nil
	start.Early = func(answer *flow.Answer) bool {
		// An answer vouches for a store in any branch, and a 202 for all of them.
		if answer.Status == http.StatusAccepted || h.Services.stores(kind, name, hasFaultSequence) {
			return false
		}
		// The connection would keep the caller's next request waiting for the branches.
		closeAfter(w, r)
		respond(w, answer)
		rec.answered()
		sendNow(rec.ResponseWriter)
		answered = true
		return true
	}
	outcome := h.Env.Run(ctx, start)

	if f := outcome.Fault; f != nil {
		span.FailFlow(f.Code, f.At.String())
		h.Env.Logger.Error("request failed", "id", m.ID, "path", r.URL.Path, "at", f.At, "code", f.Code, "error", f.Err, tracing.LogAttr(ctx))
	}
	switch {
	case answered:
	case outcome.Answer != nil:
		respond(w, outcome.Answer)
	case outcome.Fault != nil:
		refuse(w, failure(outcome, m.ID))
	case refused != nil:
		refuse(w, refused)
	default:
		rec.ID = outcome.ID
		allowWrite(w, 0)
		w.Header()[message.Spell(flow.IDHeader)] = []string{outcome.ID}
		w.WriteHeader(outcome.Status)
	}
}

func (h *Handler) unread(err error) *refusal {
	switch {
	case errors.Is(err, budget.ErrLongBody):
		return &refusal{status: http.StatusRequestEntityTooLarge, reason: "the body is larger than --max-body, " + units.Size(h.Env.Memory.MaxBody())}
	case errors.Is(err, budget.ErrBusy):
		return &refusal{status: http.StatusServiceUnavailable, reason: err.Error() + "; try again"}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &refusal{status: http.StatusRequestTimeout, reason: "the body came too slowly"}
	}
	return &refusal{status: http.StatusBadRequest, reason: "the body did not arrive whole"}
}

// failure tells the caller no more than where to look: a fault's text may name what lies behind esb.
func failure(outcome flow.Outcome, id string) *refusal {
	f := outcome.Fault
	r := &refusal{status: outcome.Status, reason: "the message was not accepted"}
	tooLarge, isTooLarge := errors.AsType[*sdk.TooLargeError](f)
	limit, isLimit := errors.AsType[*budget.LimitError](f)
	switch {
	case isLimit:
		r.reason += ": " + limit.Error()
	case outcome.Shortage != nil:
		r.reason += ": esb is short of open files or Wasm instances; try again"
	case f.Status() == http.StatusServiceUnavailable:
		r.reason += ": a message store is full or away; try again"
	case isTooLarge:
		r.reason += ": " + tooLarge.Error()
	}
	r.reason += " (error " + strconv.Itoa(f.Code) + "; esb's log has the cause under id " + id + ")"
	return r
}

const retryAfter = "1"

func refuse(w http.ResponseWriter, r *refusal) {
	allowWrite(w, 0)
	if r.allow != "" {
		w.Header().Set("Allow", r.allow)
	}
	if r.status == http.StatusServiceUnavailable && w.Header().Get("Retry-After") == "" {
		w.Header().Set("Retry-After", retryAfter)
	}
	if r.reason == "" {
		w.WriteHeader(r.status)
		return
	}
	http.Error(w, r.reason, r.status)
}

func respond(w http.ResponseWriter, answer *flow.Answer) {
	header := w.Header()
	maps.Copy(header, answer.Header)
	joinLines(header)
	endpoint.TrimValues(header)
	if answer.Status == http.StatusServiceUnavailable && header["Retry-After"] == nil {
		header.Set("Retry-After", retryAfter)
	}
	if _, ofHead := header["Content-Length"]; !ofHead {
		header["Content-Length"] = []string{strconv.Itoa(len(answer.Body))}
	}
	if header["Content-Type"] == nil {
		header["Content-Type"] = nil // or net/http guesses one, which could make text a page
	}
	allowWrite(w, len(answer.Body))
	w.WriteHeader(answer.Status)
	_, _ = w.Write(answer.Body) // a caller who has gone can be told nothing
}

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// joinLines makes each value one line, as net/http does in HTTP/1. In HTTP/2 it would leave the header out.
func joinLines(header http.Header) {
	for name, values := range header {
		for i, value := range values {
			if strings.ContainsAny(value, "\r\n") {
				header[name] = slices.Clone(header[name]) // The message shares the list.
				header[name][i] = lineBreaks.Replace(value)
			}
		}
	}
}

// A caller has Patience, and another second for each minRate bytes, to send a body or take an answer.
const (
	Patience = 30 * time.Second
	minRate  = 16 << 10
)

func timeFor(bytes int) time.Duration { return Patience + time.Duration(bytes)*(time.Second/minRate) }

func allowWrite(w http.ResponseWriter, bytes int) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeFor(bytes))) // fails only on a closed connection
}

// pacedBody times out a body that stalls or trickles.
type pacedBody struct {
	body    io.Reader
	control *http.ResponseController
	start   time.Time
	read    int
}

func (p *pacedBody) Read(b []byte) (int, error) {
	now := time.Now()
	if p.start.IsZero() {
		p.start = now
	}
	left := min(Patience, timeFor(p.read)-now.Sub(p.start))
	_ = p.control.SetReadDeadline(now.Add(left)) // fails only on a closed connection, as the read then does
	n, err := p.body.Read(b)
	p.read += n
	return n, err
}
