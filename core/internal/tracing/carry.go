package tracing

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// This file carries a span's context to the next span: in headers to and from other programs, and in
// the record through a store. A record's own headers stay as the caller sent them.

const (
	parentHeader = "traceparent"
	stateHeader  = "tracestate"
	// maxHeader is the length of a tracestate that W3C Trace Context asks to be passed on.
	maxHeader = 512
)

// parse returns an invalid context for a bad traceparent, and leaves out a bad tracestate.
func parse(parent, state string) trace.SpanContext {
	if parent == "" || len(parent) > maxHeader {
		return trace.SpanContext{}
	}
	carrier := propagation.MapCarrier{parentHeader: parent}
	if len(state) <= maxHeader {
		carrier[stateHeader] = strings.Clone(state) // A span keeps pieces of it.
	}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

func format(ctx context.Context) (parent, state string) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[parentHeader], carrier[stateHeader]
}

// fromHeaders takes a function that returns all the values of a header.
func (t *Tracer) fromHeaders(values func(name string) []string) trace.SpanContext {
	parents := values(parentHeader)
	if !t.propagates || len(parents) != 1 {
		return trace.SpanContext{}
	}
	return parse(parents[0], strings.Join(values(stateHeader), ","))
}

// fromRecord returns the span that stored a record, or else the one that its sender has named.
func (t *Tracer) fromRecord(r *sdk.Record) trace.SpanContext {
	if stored := parse(message.Trace(r)); stored.IsValid() {
		return stored
	}
	return t.fromHeaders(func(name string) (values []string) {
		for _, h := range r.Headers {
			if strings.EqualFold(h.Name, name) {
				values = append(values, h.Value)
			}
		}
		return values
	})
}

// Resume returns a context in a stored message's trace, whatever trace ctx is in.
func (t *Tracer) Resume(ctx context.Context, r *sdk.Record) context.Context {
	if t == nil {
		return ctx
	}
	parent := t.fromRecord(r)
	if !parent.IsValid() {
		// Its attempts and its parking still belong together.
		sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", r.StoredAt.UnixNano(), r.ID))
		ctx = context.WithValue(ctx, chosenTraceID{}, trace.TraceID(sum[:16]))
	}
	return trace.ContextWithSpanContext(ctx, parent)
}

func (t *Tracer) toRequest(ctx context.Context, header http.Header) {
	if !t.propagates {
		return
	}
	parent, state := format(ctx)
	header.Set(parentHeader, parent)
	header.Del(stateHeader)
	if state != "" {
		header.Set(stateHeader, state)
	}
}

func (t *Tracer) toBrokerMessage(ctx context.Context, r *sdk.Record) {
	if !t.propagates {
		return
	}
	r.Headers = slices.DeleteFunc(r.Headers, func(h sdk.Header) bool {
		return strings.EqualFold(h.Name, parentHeader) || strings.EqualFold(h.Name, stateHeader)
	})
	parent, state := format(ctx)
	r.Headers = append(r.Headers, sdk.Header{Name: parentHeader, Value: parent})
	if state != "" {
		r.Headers = append(r.Headers, sdk.Header{Name: stateHeader, Value: state})
	}
}

// chosenTraceID is the key of a context's value: the trace that a span with no parent is put in.
type chosenTraceID struct{}

// idGenerator makes random IDs, as the SDK's does, unless a trace's has been chosen.
type idGenerator struct{}

func (g idGenerator) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	id, _ := ctx.Value(chosenTraceID{}).(trace.TraceID)
	for !id.IsValid() {
		binary.BigEndian.PutUint64(id[:8], rand.Uint64())
		binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	}
	return id, g.NewSpanID(ctx, id)
}

func (idGenerator) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	for !id.IsValid() {
		binary.BigEndian.PutUint64(id[:], rand.Uint64())
	}
	return id
}
