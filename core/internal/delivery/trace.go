package delivery

import (
	"context"
	"strconv"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/tracing"
	"github.com/esb/esb/sdk"
)

func (c *connection) traced(a Attempt, began time.Time) tracing.Attempt {
	return tracing.Attempt{
		Record: a.Record, Processor: c.config.Name, Store: c.config.Store,
		Action: string(a.Decision.Action), Target: a.Decision.Target, Number: a.Number, Began: began,
	}
}

// endSpans ends the span of the first attempt, which is in ctx, and makes one for each that shared its request.
func (c *connection) endSpans(ctx context.Context, first *tracing.Span, attempts []Attempt, result Result, began time.Time) {
	if c.config.Tracer == nil {
		return
	}
	spans := []*tracing.Span{first}
	if len(attempts) > 1 {
		batch := make([]tracing.Attempt, len(attempts))
		for i, a := range attempts {
			batch[i] = c.traced(a, began)
		}
		spans = c.config.Tracer.JoinBatch(ctx, first, batch)
	}
	for i, span := range spans {
		outcome := c.outcomeInTrace(attempts[i], result, len(attempts))
		if outcome == "failed" {
			failSpan(span, result.Failure)
		}
		span.EndAttempt(outcome)
	}
}

func (c *connection) outcomeInTrace(a Attempt, result Result, together int) string {
	f := result.Failure
	isMove := a.Decision.Action == sdk.ActionMove
	switch {
	case f != nil && f.Shortage != nil:
		return "postponed"
	case f != nil && (c.isRevoked() || c.attempts.Err() != nil):
		return "interrupted"
	case f != nil && f.Singly && together > 1:
		return "unbatched"
	case f != nil:
		return "failed"
	case result.Dropped:
		return "dropped"
	case isMove && a.Record.Failure != nil:
		return "parked"
	case isMove:
		return "moved"
	}
	return "delivered"
}

// failSpan leaves out the failure's text, which may quote the message.
func failSpan(span *tracing.Span, f *Failure) {
	if f.Status != 0 {
		status := strconv.Itoa(f.Status)
		span.Fail(status, "the backend answered "+status)
		return
	}
	kind := string(sdk.FailedAttempt)
	switch {
	case f.Down:
		kind = "down"
	case f.Code != "":
		kind = string(f.Code)
	}
	span.Fail(kind, "the attempt failed; esb's log has the cause")
}

// traceDrop shows in a message's trace that its processor has dropped it.
func (c *connection) traceDrop(a Attempt) {
	_, span := c.config.Tracer.StartAttempt(c.attempts, c.traced(a, time.Now()))
	span.EndAttempt("dropped")
}

// runReplay runs the flow of a parked record again, in the record's trace.
func runReplay(ctx context.Context, env *flow.Env, processor string, r *sdk.Record, start flow.Start) flow.Outcome {
	ctx, span := env.Tracer.StartAttempt(ctx, tracing.Attempt{Record: r, Processor: processor, Action: "replay", Number: 1, Began: time.Now()})
	outcome := env.RunPatiently(ctx, start)
	ending := "delivered"
	switch f := outcome.Fault; {
	case f != nil:
		ending = "failed"
		span.FailFlow(f.Code, f.At.String())
	case outcome.RolledBack:
		ending = "failed"
		span.Fail(string(sdk.RolledBack), errRolledBack.Error())
	case outcome.Dropped != "":
		ending = "dropped"
	}
	span.EndAttempt(ending)
	return outcome
}
