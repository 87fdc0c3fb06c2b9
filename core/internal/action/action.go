// Package action carries out a processor's decisions: it sends, injects and moves stored messages,
// and runs the reply, fault and deactivate sequences.
package action

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

const (
	paramDeactivateSequence = "message.processor.deactivate.sequence"
)

// Actions is delivery.Actions for one processor.
type Actions struct {
	Processor, Store string
	// Params are the core's own parameters of the processor.
	Params sdk.Params
	// Inbound is zero unless the processor is an inbound endpoint.
	Inbound Inbound
	Enter   store.Enter
	Stores  *store.Set
}

// Perform carries out one decision.
func (a *Actions) Perform(ctx context.Context, attempt delivery.Attempt) delivery.Result {
	d := attempt.Decision
	env, leave := a.Enter()
	defer leave()
	var outcome flow.Outcome
	var missing error
	switch d.Action {
	case sdk.ActionSend:
		outcome, missing = a.send(ctx, env, attempt)
	case sdk.ActionInject:
		outcome, missing = a.inject(ctx, env, attempt)
	case sdk.ActionMove:
		outcome, missing = a.move(ctx, attempt)
	default:
		missing = fmt.Errorf("no action %q", d.Action)
	}
	defer outcome.Release()
	switch {
	case missing != nil:
		return delivery.Result{Failure: &delivery.Failure{Outcome: sdk.Outcome{Action: d.Action, Error: missing.Error()}, Stuck: true}}
	case a.isInbound() && outcome.RolledBack:
		return delivery.Result{Failure: &delivery.Failure{Outcome: sdk.Outcome{Action: d.Action, Code: sdk.RolledBack, Error: errRolledBack.Error()}}}
	case outcome.Fault == nil:
		return delivery.Result{Dropped: outcome.Dropped != "", Reason: outcome.Dropped}
	case d.FaultSequence != "" && ctx.Err() == nil:
		a.runFaultSequence(ctx, env, attempt, outcome.Fault)
	}
	return delivery.Result{Failure: failureOf(d.Action, outcome.Fault)}
}

func (a *Actions) isInbound() bool { return a.Inbound.Name != "" }

// startOf returns the start of a flow for a stored message. As in Synapse, replies to its sends go to main.
func startOf(env *flow.Env, r *sdk.Record, attempt int, sequence flow.Mediator) flow.Start {
	start := flow.Start{
		Origin: flow.FromStore, Message: env.FromRecord(r), Size: r.Size(), Attempt: attempt,
		Sequence: sequence, Out: env.Optional(flow.MainSequence),
	}
	if attempt > 0 {
		start.Message.SetProperty(message.Default, message.AttemptProperty, message.Integer(attempt))
	}
	return start
}

func (a *Actions) startOf(env *flow.Env, attempt delivery.Attempt, sequence flow.Mediator) flow.Start {
	start := startOf(env, attempt.Record, attempt.Number, sequence)
	start.Store = a.Store
	start.Failure = attempt.Failure
	return start
}

// send, inject and move return an error if the decision names something that does not exist.
func (a *Actions) send(ctx context.Context, env *flow.Env, attempt delivery.Attempt) (flow.Outcome, error) {
	d := attempt.Decision
	start := a.startOf(env, attempt, nil)
	name := cmp.Or(d.Target, start.Message.Text(message.Default, message.TargetEndpoint))
	if name == "" {
		return flow.Outcome{}, fmt.Errorf("no endpoint: the processor has no targetEndpoint, and the message no %s property", message.TargetEndpoint)
	}
	if env.Endpoints[name] == nil {
		return flow.Outcome{}, fmt.Errorf("no endpoint %q", name)
	}
	call := flow.Call{
		Accept:   func(status int) bool { return flow.IsSuccess(status) || slices.Contains(d.Accepted, status) },
		Blocking: true, Attempt: true, Discard: start.Message.OneWay() || d.ReplySequence == "",
	}
	var reply *flow.Reply
	start.Sequence = flow.MediatorFunc(func(ctx context.Context, mc *flow.Context) (goOn bool, err error) {
		reply, err = mc.Send(ctx, endpoint.Named(name), mc.Message, call)
		return false, err
	})
	outcome := env.Run(ctx, start)
	if outcome.Fault == nil && !call.Discard {
		a.runReplySequence(ctx, env, start, d.ReplySequence, reply)
	}
	return outcome, nil
}

func (a *Actions) inject(ctx context.Context, env *flow.Env, attempt delivery.Attempt) (flow.Outcome, error) {
	sequence := env.Sequences[attempt.Decision.Target]
	if sequence == nil {
		return flow.Outcome{}, fmt.Errorf("no sequence %q", attempt.Decision.Target)
	}
	start := a.startOf(env, attempt, sequence)
	if a.isInbound() {
		start.Origin = flow.FromSource
		a.Inbound.prepare(&start)
	}
	return env.Run(ctx, start), nil
}

func (a *Actions) move(ctx context.Context, attempt delivery.Attempt) (flow.Outcome, error) {
	target := attempt.Decision.Target
	var err error
	switch {
	case a.isInbound():
		err = a.Stores.Park(ctx, target, a.Store, attempt.Record)
	case a.Stores.Get(target) == nil:
		return flow.Outcome{}, fmt.Errorf("no message store %q", target)
	default:
		err = a.Stores.Move(ctx, target, attempt.Record)
	}
	if err != nil {
		return flow.Outcome{Fault: flow.AsFault(err)}, nil
	}
	return flow.Outcome{}, nil
}

// runFaultSequence tells the configuration of a failed attempt, which has failed whatever it does.
func (a *Actions) runFaultSequence(ctx context.Context, env *flow.Env, attempt delivery.Attempt, fault *flow.Fault) {
	start := a.startOf(env, attempt, flow.Named(attempt.Decision.FaultSequence))
	m := start.Message
	// These are the replies that Synapse shows to the sequence. After any other it sees the request.
	if r := fault.Reply; r != nil && !r.Shortened && !m.OneWay() && flow.IsBlockingReply(r.Status) {
		m.BecomeReply(r.Status, r.Header, r.Body)
		// The reply to a later attempt is no repeat of this one.
		start.HandOffID = flow.DeriveID(m.ID, "refusal")
	}
	m.ForgetStatus()
	flow.SetError(m, fault)
	m.SetText(message.Default, "blocking.sender.error", "true")
	a.runAside(ctx, env, start, "fault sequence failed")
}

// runAside runs a sequence that is told of a failure, and logs its fault. Its outcome changes nothing.
func (a *Actions) runAside(ctx context.Context, env *flow.Env, start flow.Start, failed string) {
	start.Reports = true
	outcome := env.Run(ctx, start)
	defer outcome.Release()
	if outcome.Fault != nil {
		a.logFault(env, failed, start.Message.ID, outcome.Fault)
	}
}

// Park keeps a record that could not be read.
func (a *Actions) Park(ctx context.Context, r *sdk.Record) error {
	if a.isInbound() {
		return a.parkUnreadable(ctx, r)
	}
	return a.Stores.Park(ctx, a.Store+store.FailedSuffix, a.Store, r)
}

// Deactivated runs the deactivate sequence, if there is one.
func (a *Actions) Deactivated(ctx context.Context, r *sdk.Record, reason string) {
	sequence := a.Params[paramDeactivateSequence]
	if sequence == "" {
		return
	}
	env, leave := a.Enter()
	defer leave()
	if r == nil {
		r = &sdk.Record{ID: uuid.NewString()}
	}
	start := startOf(env, r, 0, flow.Named(sequence))
	start.Message.SetText(message.Default, message.ErrorMessage, reason)
	a.runAside(ctx, env, start, "deactivate sequence failed")
}

func (a *Actions) logFault(env *flow.Env, what, id string, f *flow.Fault) {
	env.Logger.Error(what, "processor", a.Processor, "id", id, "at", f.At, "code", f.Code, "error", f.Err)
}

func failureOf(action sdk.Action, f *flow.Fault) *delivery.Failure {
	out := &delivery.Failure{Outcome: sdk.Outcome{Action: action, Error: f.Error()}}
	if r := f.Reply; r != nil {
		out.Status, out.RetryAfter = r.Status, retryAfter(r.Header.Get("Retry-After"))
		out.Reply = slices.Clone(r.Body[:min(len(r.Body), flow.ReplyStart)])
	}
	return out
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}
