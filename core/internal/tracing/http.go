package tracing

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strconv"

	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"
)

// methodOf returns a method for a span's name and for its attribute. A caller can make up any number of them.
func methodOf(r *http.Request) (name, value string) {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete, http.MethodConnect, http.MethodOptions, http.MethodTrace:
		return r.Method, r.Method
	}
	return "HTTP", "_OTHER"
}

// StartRequest starts the span of a caller's request, as a child of the span that its traceparent names.
func (t *Tracer) StartRequest(ctx context.Context, r *http.Request) (context.Context, *Span) {
	if t == nil {
		return ctx, nil
	}
	name, method := methodOf(r)
	ctx, s := t.start(trace.ContextWithSpanContext(ctx, t.fromHeaders(r.Header.Values)), name, trace.SpanKindServer)
	if s == nil {
		return ctx, nil
	}
	scheme := "http"
	if r.TLS != nil {
		scheme = "https"
	}
	client, _, _ := net.SplitHostPort(r.RemoteAddr)
	path := shownURL(&url.URL{Path: r.URL.Path, RawPath: r.URL.RawPath})
	s.span.SetAttributes(
		semconv.HTTPRequestMethodKey.String(method), semconv.URLScheme(scheme), semconv.URLPath(path), semconv.ClientAddress(client),
	)
	return ctx, s
}

// Route names a request's span after what serves it. route is a pattern from the configuration, or "".
func (s *Span) Route(r *http.Request, service, route string) {
	if s == nil {
		return
	}
	s.span.SetAttributes(serviceKey.String(validText(service)))
	if route != "" {
		route = shown(route)
		method, _ := methodOf(r)
		s.span.SetName(method + " " + route)
		s.span.SetAttributes(semconv.HTTPRoute(route))
	}
}

// EndRequest ends the span of a request. id is its message's, or "" if no flow ran.
func (s *Span) EndRequest(status int, id string) {
	if s != nil && id != "" {
		s.span.SetAttributes(messageID(id))
	}
	// A 4xx is the caller's error, and not esb's.
	s.endWithStatus(status, http.StatusInternalServerError)
}

// StartSend starts the span of a request to a backend, and names it in the request's traceparent.
// endpoint is "" for one that has no name.
func (t *Tracer) StartSend(ctx context.Context, endpoint, id string, r *http.Request) *Span {
	if t == nil {
		return nil
	}
	name, method := methodOf(r)
	ctx, s := t.start(ctx, name, trace.SpanKindClient)
	t.toRequest(ctx, r.Header)
	if s == nil {
		return nil
	}
	s.span.SetAttributes(
		semconv.HTTPRequestMethodKey.String(method), semconv.URLFull(shownURL(r.URL)),
		semconv.ServerAddress(shown(r.URL.Hostname())), semconv.ServerPort(portOf(r.URL)), messageID(id),
	)
	if endpoint != "" {
		s.span.SetAttributes(endpointKey.String(shown(endpoint)))
	}
	return s
}

func portOf(u *url.URL) int {
	port, err := strconv.Atoi(u.Port())
	switch {
	case err == nil:
		return port
	case u.Scheme == "https":
		return 443
	}
	return 80
}

// EndSend ends the span of a request to a backend. The status is 0 if there was no answer.
func (s *Span) EndSend(status int) { s.endWithStatus(status, http.StatusBadRequest) }

func (s *Span) endWithStatus(status, firstError int) {
	if s == nil {
		return
	}
	if status != 0 {
		s.span.SetAttributes(semconv.HTTPResponseStatusCode(status))
	}
	if status >= firstError && !s.failed {
		s.Fail(strconv.Itoa(status), "")
	}
	s.End()
}
