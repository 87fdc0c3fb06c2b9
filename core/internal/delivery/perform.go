package delivery

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/tracing"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/internal/logging"
	"github.com/esb/esb/sdk"
)

// The results of an action on one message that need no more said.
var (
	handedOff = scheduler.Result{Count: 1}
	cutShort  = scheduler.Result{Cut: true}
)

// perform carries out a decision, and logs and counts what came of it.
func (c *connection) perform(p *scheduler.Perform) event {
	result := c.resultOf(p)
	c.noteResult(p, result)
	return func(now time.Time) { c.scheduler.Performed(now, p, result) }
}

func (c *connection) resultOf(p *scheduler.Perform) scheduler.Result {
	m := p.Messages[0]
	switch {
	case !c.mayAct():
		return cutShort
	case p.Park != scheduler.Fit:
		return c.park(m, p.Park)
	case p.Decision.Action == sdk.ActionDrop:
		c.drop(m, p.Decision.Reason)
		c.traceDrop(c.nextAttempt(m, p.Decision))
		return handedOff
	case p.Decision.Action == sdk.ActionDeactivate:
		c.giveUpOn(m.Lease.Record, m.Attempts, cmp.Or(p.Decision.Reason, "the processor chose to deactivate"))
		return cutShort
	}
	return c.attempt(p)
}

// attempt pauses after a shortage. The worker is kept meanwhile, so that no other message is tried
// for the same resources.
func (c *connection) attempt(p *scheduler.Perform) scheduler.Result {
	attempts := make([]Attempt, len(p.Messages))
	for i, m := range p.Messages {
		attempts[i] = c.nextAttempt(m, p.Decision)
	}
	began := time.Now()
	ctx, span := c.config.Tracer.StartAttempt(c.attempts, c.traced(attempts[0], began))
	count, result := c.act(ctx, attempts, p.Batch)
	c.endSpans(ctx, span, attempts[:count], result, began)
	first := p.Messages[0]
	pause, free := first.Shortages.After(result.shortage())
	if !free {
		return c.judge(ctx, p.Messages[:count], attempts[:count], result, began)
	}
	c.busy(c.waits, first.Lease.Record, result.Failure.Error, pause)
	return scheduler.Result{Again: true}
}

// nextAttempt returns the action that carries out a decision. A message that may end up parked takes
// its history along.
func (c *connection) nextAttempt(m *scheduler.Message, d sdk.Decision) Attempt {
	past := m.Attempts
	a := Attempt{Decision: d, Record: m.Lease.Record, Number: past.Tries() + 1, Reserve: m.Shortages.Reserve}
	switch {
	case d.Action == sdk.ActionMove:
		a.Number = past.Of(sdk.ActionMove).Count + 1
		if past.Tries() > 0 {
			a.Record = message.WithFailure(withHistory(m), past.LastTry().Code, c.storyOf(past, past.LastTry()))
		} else if a.Record.Failure != nil {
			a.Record = withHistory(m)
		}
	case d.Action == sdk.ActionInject && past.Of(sdk.ActionSend).Count > 0:
		a.Failure = c.storyOf(past, past.Of(sdk.ActionSend))
		a.Failure.Attempts = past.Of(sdk.ActionSend).Count
		a.Record = withHistory(m)
	}
	return a
}

func withHistory(m *scheduler.Message) *sdk.Record {
	return m.Lease.Record.WithAttempts(m.Attempts.EncodeHistory())
}

// judge takes the result of one request, and the messages that were in it.
func (c *connection) judge(ctx context.Context, messages []*scheduler.Message, attempts []Attempt, result Result, began time.Time) scheduler.Result {
	f := result.Failure
	judged := scheduler.Result{Count: len(messages)}
	if f == nil {
		c.countRetries(attempts)
		for i, m := range messages {
			c.succeeded(m, attempts[i], result, began)
		}
		return judged
	}
	if c.isRevoked() || c.attempts.Err() != nil {
		c.fates.noteCutOff(attempts)
		return cutShort
	}

	first := attempts[0]
	outcome := outcomeAsTold(first.Decision.Action, f)
	judged.Failure = &outcome
	judged.Down = f.Down
	judged.Unanswered = f.Unanswered
	if f.Singly && len(messages) > 1 {
		c.log.Warn("batch refused, so its messages go singly", "messages", len(messages), "error", outcome.Error)
		judged.Singly = true
		return judged
	}
	if len(messages) > 1 {
		outcome.Error = fmt.Sprintf("in a batch of %d: %s", len(messages), outcome.Error)
	}
	c.countRetries(attempts)
	c.trackFailures(attempts, outcome)
	c.setLastError(outcome.Error)
	c.log.Warn("attempt failed",
		"id", first.Record.ID, "action", outcome.Action, "target", first.Decision.Target, "attempt", first.Number, "error", outcome.Error,
		tracing.LogAttr(ctx))
	if f.Stuck {
		// It is not saved as a failure: once the configuration is mended, the message has all its attempts.
		c.giveUpOn(messages[0].Lease.Record, messages[0].Attempts.With(time.Now(), outcome), "no retry can help")
		return scheduler.Result{Cut: true, Stuck: true}
	}
	return judged
}

// outcomeAsTold fills in what a failure may leave out.
func outcomeAsTold(action sdk.Action, f *Failure) sdk.Outcome {
	outcome := f.Outcome
	outcome.Action = action
	outcome.Code = cmp.Or(f.Code, sdk.FailedAttempt)
	outcome.Error = clip(f.Error)
	if f.Error == "" && f.Status != 0 {
		outcome.Error = fmt.Sprintf("the backend answered %d", f.Status)
	}
	return outcome
}

func (c *connection) countRetries(attempts []Attempt) {
	for i := range attempts {
		if attempts[i].Number > 1 {
			c.retried.Add(1)
		}
	}
}

func (c *connection) succeeded(m *scheduler.Message, a Attempt, result Result, began time.Time) {
	r := m.Lease.Record
	d := a.Decision
	switch {
	case result.Dropped:
		c.drop(m, result.Reason)
	case d.Action == sdk.ActionMove && m.Attempts.Tries() > 0:
		c.log.Warn("message parked", "id", r.ID, "store", d.Target, "attempts", m.Attempts.Tries(), "error", m.Attempts.LastTry().Error)
		c.trackMove(a.Record, track.Parked, d.Target, began)
		c.parked.Add(1)
	default:
		if d.Action == sdk.ActionMove {
			c.trackMove(r, track.Moved, d.Target, began)
		} else if !result.StoredAgain { // The store has recorded where that went.
			c.track(r, track.Event{Kind: track.Delivered, Attempt: a.Number, Status: result.Status})
		}
		c.delivered.Add(1)
		if c.config.Observe != nil && !r.StoredAt.IsZero() {
			c.config.Observe(time.Since(r.StoredAt))
		}
	}
}

// drop logs and counts a message that leaves its store without a hand-off. No limit applies, since
// the line is all that remains of the message.
func (c *connection) drop(m *scheduler.Message, reason string) {
	c.log.WarnContext(logging.Unlimited, "message dropped",
		"id", m.Lease.Record.ID, "reason", clip(reason), "attempts", m.Attempts.Count(), "error", m.Attempts.Last().Error)
	c.track(m.Lease.Record, track.Event{Kind: track.Dropped, Error: reason})
	c.countDrop(reason, m.Attempts.Last().Error)
}

// storyOf tells of a failed send or inject, as a parked message shows it.
func (c *connection) storyOf(past message.Attempts, f message.FailedAction) *sdk.Failure {
	return f.Story(c.config.Store, c.config.Name, past.Tries())
}

// giveUpOn deactivates the processor for a message's sake, and tells an operator why.
func (c *connection) giveUpOn(r *sdk.Record, past message.Attempts, why string) {
	var story *sdk.Failure
	if past.Tries() > 0 {
		story = c.storyOf(past, past.LastTry())
	}
	reason := fmt.Sprintf("message %q, after %s: %s", clip(r.ID), count(past.Count(), "attempt"), clip(why))
	switch last := past.Last(); {
	case story != nil && last.Action == sdk.ActionMove:
		reason += fmt.Sprintf("; last error: %s; moving it failed: %s", story.Error, last.Error)
	case past.Failures() > 0:
		reason += "; last error: " + last.Error
	}
	c.giveUp(c, r, story, reason)
}
