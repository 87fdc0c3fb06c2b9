package store

import (
	"context"

	"github.com/esb/esb/core/internal/tracing"
	"github.com/esb/esb/sdk"
)

// startWrite starts the span of a write, and returns the record to write.
func (s *Set) startWrite(ctx context.Context, name string, r *sdk.Record) (context.Context, *tracing.Span, *sdk.Record) {
	if s.Tracer != nil && !s.Has(name) {
		name = "" // An expression may have taken it from the message.
	}
	return s.Tracer.StartWrite(ctx, name, r)
}

// MoveAllTraced is [Set.MoveAll] with a span in each message's trace. It is for messages that go to
// another store, and not for those that only go to the end of their own.
func (s *Set) MoveAllTraced(ctx context.Context, name string, records []*sdk.Record) []error {
	if s.Tracer == nil {
		return s.MoveAll(ctx, name, records)
	}
	spans := make([]*tracing.Span, len(records))
	traced := make([]*sdk.Record, len(records))
	for i, r := range records {
		_, spans[i], traced[i] = s.startWrite(ctx, name, r)
	}
	results := s.MoveAll(ctx, name, traced)
	for i, span := range spans {
		span.EndWrite(results[i])
	}
	return results
}
