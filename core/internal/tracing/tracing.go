// Package tracing makes the OpenTelemetry spans that follow a message from its caller, through the
// store, to each attempt. Within a flow the current span travels in the context.Context, and through
// a store in the record (carry.go).
//
// A nil *Tracer is tracing that is off. Its methods return their arguments and a nil *Span, whose own
// methods do nothing, so callers need no checks and nothing is allocated.
//
// The package sets no global provider or propagator. Start at [Open], then read spans.go.
package tracing

import (
	"context"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"
)

// flushTimeout is the longest that a collector can hold up a stop.
const flushTimeout = 3 * time.Second

// Tracer starts spans, and exports them in the background.
type Tracer struct {
	tracer   trace.Tracer
	provider *sdktrace.TracerProvider
	queue    *queue
	// propagates says that traceparent is read from callers and sent to backends.
	propagates bool
}

// Open returns a tracer that sends to the collector of the settings. It waits for no connection.
func Open(ctx context.Context, s *Settings, logger *slog.Logger) (*Tracer, error) {
	// The SDK reads the environment again, and would complain outside esb's log of values that are not used.
	otel.SetLogger(logr.Discard())
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	exporter, err := s.collector.exporter(ctx)
	if err != nil {
		return nil, err
	}
	return New(s, exporter, logger), nil
}

// New is [Open] with the exporter given.
func New(s *Settings, exporter sdktrace.SpanExporter, logger *slog.Logger) *Tracer {
	q := newQueue(exporter, s.batch, logger)
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithSpanProcessor(q),
		sdktrace.WithSampler(s.sampler),
		sdktrace.WithIDGenerator(idGenerator{}),
		sdktrace.WithRawSpanLimits(s.limits),
		sdktrace.WithResource(resource.NewWithAttributes(semconv.SchemaURL, s.resource...)),
	)
	return &Tracer{
		tracer:     provider.Tracer("esb", trace.WithSchemaURL(semconv.SchemaURL)),
		provider:   provider,
		queue:      q,
		propagates: s.propagates,
	}
}

// Close exports the spans that wait, for a few seconds at most. It logs how many it had to give up.
func (t *Tracer) Close() {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	_ = t.provider.Shutdown(ctx) // The queue has logged what went wrong.
}

// Exported counts the spans that the collector has taken.
func (t *Tracer) Exported() int64 { return t.queue.exported.Load() }

// Lost counts the spans that found the queue full, or that the collector did not take.
func (t *Tracer) Lost() int64 { return t.queue.lost.Load() }

// ID returns the ID of the trace that a context is in, or "".
func ID(ctx context.Context) string {
	current := trace.SpanContextFromContext(ctx)
	if !current.IsValid() {
		return ""
	}
	return current.TraceID().String()
}

// LogAttr is [ID] for a log line. Outside a trace it is the empty attribute, which a log leaves out.
func LogAttr(ctx context.Context) slog.Attr {
	id := ID(ctx)
	if id == "" {
		return slog.Attr{}
	}
	return slog.String("trace_id", id)
}
