package tracing

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// This file has the spans of messages, and http.go those of requests. A span's name holds only what the
// configuration has named. Every other text passes through shown.

// The attributes that no semantic convention has.
const (
	serviceKey   = attribute.Key("esb.service")
	endpointKey  = attribute.Key("esb.endpoint")
	taskKey      = attribute.Key("esb.task")
	processorKey = attribute.Key("esb.processor")
	actionKey    = attribute.Key("esb.action")
	targetKey    = attribute.Key("esb.target")
	attemptKey   = attribute.Key("esb.attempt")
	outcomeKey   = attribute.Key("esb.outcome")
	repeatKey    = attribute.Key("esb.repeat")
	parkedKey    = attribute.Key("esb.parked")
)

var ownSystem = semconv.MessagingSystemKey.String("esb")

// Span is work in progress. It is nil if tracing is off, or the trace is not sampled.
type Span struct {
	span   trace.Span
	failed bool
	// unknownStore marks a write to a name that may have come from the message.
	unknownStore bool
}

func (t *Tracer) start(ctx context.Context, name string, kind trace.SpanKind, options ...trace.SpanStartOption) (context.Context, *Span) {
	ctx, span := t.tracer.Start(ctx, validText(name), append(options, trace.WithSpanKind(kind))...)
	if !span.IsRecording() {
		return ctx, nil
	}
	return ctx, &Span{span: span}
}

// End ends a span. Call it once.
func (s *Span) End() {
	if s != nil {
		s.span.End()
	}
}

// Fail marks a span as failed. kind is one of few values, such as an error's code.
func (s *Span) Fail(kind, text string) {
	if s == nil {
		return
	}
	s.failed = true
	s.span.SetAttributes(semconv.ErrorTypeKey.String(shown(kind)))
	s.span.SetStatus(codes.Error, shown(text))
}

// FailFlow is Fail for a flow's fault, and its place in the configuration. The fault's text may quote
// the message, so only the log has that.
func (s *Span) FailFlow(code int, at string) {
	if s != nil {
		s.Fail(strconv.Itoa(code), "the flow failed at "+at+"; esb's log has the cause")
	}
}

func messageID(id string) attribute.KeyValue { return semconv.MessagingMessageID(shown(id)) }

// StartTask starts a trace for one run of a task.
func (t *Tracer) StartTask(ctx context.Context, task, id string) (context.Context, *Span) {
	if t == nil {
		return ctx, nil
	}
	ctx, s := t.start(ctx, "task "+task, trace.SpanKindInternal)
	if s != nil {
		s.span.SetAttributes(taskKey.String(shown(task)), messageID(id))
	}
	return ctx, s
}

// StartWrite starts the span of a write to a store, and returns a copy of the record that names it.
// The span's parent is the context's span, or else the record's. store is "" if there is no such store.
func (t *Tracer) StartWrite(ctx context.Context, store string, r *sdk.Record) (context.Context, *Span, *sdk.Record) {
	if t == nil {
		return ctx, nil, r
	}
	if !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = t.Resume(ctx, r)
	}
	ctx, s := t.startProducer(ctx, "esb", store, r)
	if s != nil {
		s.unknownStore = store == ""
	}
	if s != nil && r.Failure != nil {
		s.span.SetAttributes(parkedKey.String(shown(string(message.FailureCode(r)))))
	}
	// A trace that is not sampled is stored too, or each attempt would be sampled anew.
	parent, state := format(ctx)
	return ctx, s, message.WithTrace(r, parent, state)
}

// StartPublish starts the span of a send to a broker's address, and names it in the record's headers.
func (t *Tracer) StartPublish(ctx context.Context, address string, r *sdk.Record) *Span {
	if t == nil {
		return nil
	}
	system, destination, _ := strings.Cut(address, ":/")
	ctx, s := t.startProducer(ctx, strings.ToLower(system), shown(destination), r)
	t.toBrokerMessage(ctx, r)
	return s
}

func (t *Tracer) startProducer(ctx context.Context, system, destination string, r *sdk.Record) (context.Context, *Span) {
	ctx, s := t.start(ctx, strings.TrimSpace("send "+destination), trace.SpanKindProducer)
	if s != nil {
		s.span.SetAttributes(
			semconv.MessagingSystemKey.String(system), semconv.MessagingOperationName("send"), semconv.MessagingOperationTypeSend,
			semconv.MessagingDestinationName(validText(destination)), messageID(r.ID), semconv.MessagingMessageBodySize(len(r.Body)),
		)
	}
	return ctx, s
}

// MarkRepeat says that a store did not take a message, because an earlier request had its key.
func (s *Span) MarkRepeat() {
	if s != nil {
		s.span.SetAttributes(repeatKey.Bool(true))
	}
}

// FailWrite marks a write as failed, unless err is nil. It keeps only the texts that are about the
// store, since any other may quote the message.
func (s *Span) FailWrite(err error) {
	switch {
	case s == nil || err == nil:
	case s.unknownStore:
		s.Fail("unknown_store", "no store has that name")
	case errors.Is(err, sdk.ErrFull):
		s.Fail("full", err.Error())
	case errors.Is(err, sdk.ErrUnavailable):
		s.Fail("unavailable", err.Error())
	default:
		s.Fail("_OTHER", "the write failed; esb's log has the cause")
	}
}

// EndWrite ends the span of a write to a store or a broker.
func (s *Span) EndWrite(err error) {
	s.FailWrite(err)
	s.End()
}

// Attempt is one action on a message from a store or a broker.
type Attempt struct {
	Record *sdk.Record
	// Processor is a message processor or an inbound endpoint. The latter has no Store.
	Processor, Store string
	// Action is a decision's, or "replay". Target is the endpoint, sequence or store that it names.
	Action, Target string
	Number         int
	Began          time.Time
}

// StartAttempt starts the span of an attempt, as a child of the write that stored the message.
func (t *Tracer) StartAttempt(ctx context.Context, a Attempt) (context.Context, *Span) {
	if t == nil {
		return ctx, nil
	}
	source := a.Store
	if source == "" {
		source = a.Processor
	}
	ctx, s := t.start(t.Resume(ctx, a.Record), strings.TrimSpace("process "+source), trace.SpanKindConsumer, trace.WithTimestamp(a.Began))
	if s == nil {
		return ctx, nil
	}
	s.span.SetAttributes(
		ownSystem, semconv.MessagingOperationName("process"), semconv.MessagingOperationTypeProcess, messageID(a.Record.ID),
		semconv.MessagingDestinationName(validText(source)), processorKey.String(validText(a.Processor)),
		actionKey.String(a.Action), attemptKey.Int(a.Number),
	)
	if a.Target != "" {
		s.span.SetAttributes(targetKey.String(shown(a.Target)))
	}
	return ctx, s
}

// JoinBatch returns a span for each of the attempts that have shared a request. The first one's is in
// ctx and has the request under it. That span links to all the messages, and the others link to it.
func (t *Tracer) JoinBatch(ctx context.Context, first *Span, attempts []Attempt) []*Span {
	spans := make([]*Span, len(attempts))
	for i, a := range attempts {
		spans[i] = first
		stored := t.fromRecord(a.Record)
		if i > 0 {
			var own context.Context
			own, spans[i] = t.StartAttempt(ctx, a)
			spans[i].link(trace.SpanContextFromContext(ctx))
			if !stored.IsValid() {
				stored = trace.SpanContextFromContext(own)
			}
		}
		first.link(stored)
		if spans[i] != nil {
			spans[i].span.SetAttributes(semconv.MessagingBatchMessageCount(len(attempts)))
		}
	}
	return spans
}

func (s *Span) link(to trace.SpanContext) {
	if s != nil && to.IsValid() {
		// Without their states, the links of a large batch stay small.
		s.span.AddLink(trace.Link{SpanContext: to.WithTraceState(trace.TraceState{})})
	}
}

// EndAttempt ends the span of an attempt with its outcome, such as "delivered".
func (s *Span) EndAttempt(outcome string) {
	if s != nil {
		s.span.SetAttributes(outcomeKey.String(outcome))
		s.End()
	}
}
