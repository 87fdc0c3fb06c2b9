package delivery

import (
	"context"
	"iter"
	"slices"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

// SendBatch sends the first message, and offers the endpoint the others to put in the same request.
func (a *FlowActions) SendBatch(ctx context.Context, attempts []Attempt) (int, Result) {
	d := attempts[0].Decision
	env, leave := a.Enter()
	defer leave()
	start := a.startOf(env, attempts[0], nil)
	name := endpointName(d, start.Message)
	if err := checkEndpoint(env, name); err != nil {
		return 1, stuckResult(d.Action, err)
	}

	call := attemptCall(d)
	call.Discard = true
	call.Neighbours = a.neighbours(ctx, env, name, attempts[1:])
	var reply *flow.Reply
	start.Sequence = flow.MediatorFunc(func(ctx context.Context, mc *flow.Context) (goOn bool, err error) {
		reply, err = mc.Send(ctx, endpoint.Named(name), mc.Message, call)
		return false, err
	})
	outcome := env.Run(ctx, start)
	defer outcome.Release()
	if outcome.Fault == nil {
		return 1 + reply.Neighbours, Result{Status: reply.Status}
	}

	sent := attempts[:1+outcome.Fault.Neighbours]
	result := failedResult(d.Action, outcome)
	if len(sent) > 1 && mayBeAboutOne(d, result.Failure.Status) {
		result.Failure.Singly = true
	} else {
		a.reportFailure(ctx, env, outcome, sent...)
	}
	return len(sent), result
}

// mayBeAboutOne reports whether the status of a batch may speak of only one of its messages. A 409
// that counts as delivered says that one is a repeat, and nothing of the others.
func mayBeAboutOne(d sdk.Decision, status int) bool {
	return scheduler.BlamesMessage(status) || !flow.IsSuccess(status) && slices.Contains(d.Accepted, status)
}

// neighbours yields the messages up to the first that is for another endpoint. Each is in a flow of
// its own while the endpoint looks at it, so that whatever is wrong with it only ends the batch.
func (a *FlowActions) neighbours(ctx context.Context, env *flow.Env, name string, attempts []Attempt) iter.Seq[*flow.Context] {
	return func(yield func(*flow.Context) bool) {
		for _, attempt := range attempts {
			joined := false
			start := a.startOf(env, attempt, flow.MediatorFunc(func(_ context.Context, mc *flow.Context) (bool, error) {
				joined = endpointName(attempt.Decision, mc.Message) == name && yield(mc)
				return false, nil
			}))
			start.Reserve = 0 // the first message's flow has set aside what the batch needs
			env.Run(ctx, start).Release()
			if !joined {
				return
			}
		}
	}
}
