package delivery

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/core/internal/tracing"
	"github.com/esb/esb/sdk"
)

// This file carries out a processor's decisions: it sends, injects and moves stored messages,
// and runs the reply, fault and deactivate sequences.

const (
	paramDeactivateSequence = "message.processor.deactivate.sequence"
)

// FlowActions is [Actions] for one processor.
type FlowActions struct {
	Processor, Store string
	// Params are the core's own parameters of the processor.
	Params sdk.Params
	Enter  store.Enter
	Stores *store.Set
}

// Perform carries out one decision.
func (a *FlowActions) Perform(ctx context.Context, attempt Attempt) Result {
	d := attempt.Decision
	env, leave := a.Enter()
	defer leave()
	var outcome flow.Outcome
	var status int
	var missing error
	switch d.Action {
	case sdk.ActionSend:
		outcome, status, missing = a.send(ctx, env, attempt)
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
		return stuckResult(d.Action, missing)
	case outcome.Fault == nil:
		return Result{Dropped: outcome.Dropped != "", Reason: outcome.Dropped, Status: status, StoredAgain: outcome.StoredAgain}
	}
	a.reportFailure(ctx, env, outcome, attempt)
	return failedResult(d.Action, outcome)
}

// reportFailure runs the fault sequence, if there is one, for each of the attempts that have failed together.
func (a *FlowActions) reportFailure(ctx context.Context, env *flow.Env, outcome flow.Outcome, attempts ...Attempt) {
	if attempts[0].Decision.FaultSequence == "" || outcome.Shortage != nil {
		return
	}
	done := setAside(env, outcome, outcome.Fault.Reply)
	defer done()
	for i, attempt := range attempts {
		if ctx.Err() != nil {
			return
		}
		inTrace := ctx
		if i > 0 {
			inTrace = env.Tracer.Resume(ctx, attempt.Record)
		}
		a.runFaultSequence(inTrace, env, attempt, outcome.Fault)
	}
}

// setAside releases the claim of a flow whose reply, which may be nil, goes on to a sequence of its
// own. That may pause when esb is busy, so until done is called the reply counts as a stored message.
func setAside(env *flow.Env, outcome flow.Outcome, reply *flow.Reply) (done func()) {
	var size int64
	if reply != nil {
		size = int64(cap(reply.Body))
	}
	env.Memory.AddStored(size)
	outcome.Release()
	return func() { env.Memory.AddStored(-size) }
}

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

func (a *FlowActions) startOf(env *flow.Env, attempt Attempt, sequence flow.Mediator) flow.Start {
	start := startOf(env, attempt.Record, attempt.Number, sequence)
	start.Store = a.Store
	start.Failure = attempt.Failure
	start.Reserve = attempt.Reserve
	return start
}

// send, inject and move return an error if the decision names something that does not exist.
// status is that of the backend's answer to a send that worked.
func (a *FlowActions) send(ctx context.Context, env *flow.Env, attempt Attempt) (outcome flow.Outcome, status int, err error) {
	d := attempt.Decision
	start := a.startOf(env, attempt, nil)
	name := endpointName(d, start.Message)
	if err := checkEndpoint(env, name); err != nil {
		return flow.Outcome{}, 0, err
	}
	call := attemptCall(d)
	call.Discard = start.Message.OneWay() || d.ReplySequence == ""
	var reply *flow.Reply
	start.Sequence = flow.MediatorFunc(func(ctx context.Context, mc *flow.Context) (goOn bool, err error) {
		reply, err = mc.Send(ctx, endpoint.Named(name), mc.Message, call)
		return false, err
	})
	outcome = env.Run(ctx, start)
	if outcome.Fault != nil {
		return outcome, 0, nil
	}
	if !call.Discard {
		done := setAside(env, outcome, reply)
		defer done()
		a.runReplySequence(ctx, env, start, d.ReplySequence, reply)
	}
	return outcome, reply.Status, nil
}

func endpointName(d sdk.Decision, m *message.Message) string {
	return cmp.Or(d.Target, m.Text(message.Default, message.TargetEndpoint))
}

func checkEndpoint(env *flow.Env, name string) error {
	if name == "" {
		return fmt.Errorf("no endpoint: the processor has no targetEndpoint, and the message no %s property", message.TargetEndpoint)
	}
	if env.Endpoints[name] == nil {
		return fmt.Errorf("no endpoint %q", name)
	}
	return nil
}

// attemptCall is how a decision to send is carried out.
func attemptCall(d sdk.Decision) flow.Call {
	return flow.Call{
		Accept:   func(status int) bool { return flow.IsSuccess(status) || slices.Contains(d.Accepted, status) },
		Blocking: true, Attempt: true,
	}
}

func (a *FlowActions) inject(ctx context.Context, env *flow.Env, attempt Attempt) (flow.Outcome, error) {
	sequence := env.Sequences[attempt.Decision.Target]
	if sequence == nil {
		return flow.Outcome{}, fmt.Errorf("no sequence %q", attempt.Decision.Target)
	}
	return env.Run(ctx, a.startOf(env, attempt, sequence)), nil
}

func (a *FlowActions) move(ctx context.Context, attempt Attempt) (flow.Outcome, error) {
	target := attempt.Decision.Target
	if !a.Stores.Has(target) {
		return flow.Outcome{}, fmt.Errorf("no message store %q", target)
	}
	err := a.Stores.Move(ctx, target, attempt.Record)
	if err != nil {
		return outcomeOf(err), nil
	}
	return flow.Outcome{}, nil
}

// runFaultSequence tells the configuration of a failed attempt, which has failed whatever it does.
func (a *FlowActions) runFaultSequence(ctx context.Context, env *flow.Env, attempt Attempt, fault *flow.Fault) {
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
	runAside(ctx, env, start, a.Processor, "fault sequence failed")
}

// runAside runs a sequence that is told of a failure, and logs its fault. Its outcome changes nothing.
func runAside(ctx context.Context, env *flow.Env, start flow.Start, processor, failed string) {
	start.Reports = true
	outcome := env.RunPatiently(ctx, start)
	defer outcome.Release()
	if outcome.Fault != nil {
		logFault(ctx, env, processor, failed, start.Message.ID, outcome.Fault)
	}
}

// Park keeps a record that could not be read.
func (a *FlowActions) Park(ctx context.Context, r *sdk.Record) error {
	return a.Stores.Park(ctx, a.Store+store.FailedSuffix, a.Store, r)
}

// Deactivated runs the deactivate sequence, if there is one.
func (a *FlowActions) Deactivated(ctx context.Context, r *sdk.Record, reason string) {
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
	runAside(env.Tracer.Resume(ctx, r), env, start, a.Processor, "deactivate sequence failed")
}

func logFault(ctx context.Context, env *flow.Env, processor, what, id string, f *flow.Fault) {
	env.Logger.Error(what, "processor", processor, "id", id, "at", f.At, "code", f.Code, "error", f.Err, tracing.LogAttr(ctx))
}

// outcomeOf stands for a write that has failed outside any flow.
func outcomeOf(err error) flow.Outcome {
	return flow.Outcome{Fault: flow.AsFault(err), Shortage: flow.ShortageOf(err)}
}

// stuckResult is the result of a decision that names something that does not exist.
func stuckResult(action sdk.Action, missing error) Result {
	return Result{Failure: &Failure{Outcome: sdk.Outcome{Action: action, Error: missing.Error()}, Stuck: true}}
}

// failedResult is the result of an outcome that has a fault.
func failedResult(action sdk.Action, outcome flow.Outcome) Result {
	fault := outcome.Fault
	failure := &Failure{
		Outcome: sdk.Outcome{Action: action, Error: fault.Error(), RetryAfter: fault.RetryAfter},
		Down:    fault.IsDown(), Unanswered: fault.Unanswered, Shortage: outcome.Shortage,
	}
	if reply := fault.Reply; reply != nil {
		failure.Status = reply.Status
		failure.RetryAfter = reply.RetryAfter()
		failure.Reply = outcome.Excerpt()
		failure.Header = reply.ShownHeader()
	}
	return Result{Failure: failure}
}
