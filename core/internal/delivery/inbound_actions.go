package delivery

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// codeUnreadable is WSO2's code for a message that an inbound endpoint could not build.
const codeUnreadable = 600001

var errRolledBack = errors.New("the flow set SET_ROLLBACK_ONLY")

// InboundActions is [Actions] for an inbound endpoint, whose [InboundPolicy] only mediates and parks.
type InboundActions struct {
	Policy InboundPolicy
	Enter  store.Enter
	Stores *store.Set
}

// Perform runs the endpoint's flow, or parks the message.
func (a *InboundActions) Perform(ctx context.Context, attempt Attempt) Result {
	action := attempt.Decision.Action
	if action == sdk.ActionMove {
		err := a.Stores.ParkInbound(ctx, a.Policy.Name, attempt.Record)
		if err != nil {
			return failedResult(action, outcomeOf(err))
		}
		return Result{}
	}
	env, leave := a.Enter()
	defer leave()
	start := a.start(env, attempt.Record, attempt.Number)
	start.Origin = flow.FromSource
	start.Failure = attempt.Failure
	start.Reserve = attempt.Reserve
	outcome := env.Run(ctx, start)
	defer outcome.Release()
	switch {
	case outcome.RolledBack && outcome.Shortage == nil:
		return Result{Failure: &Failure{Outcome: sdk.Outcome{Action: action, Code: sdk.RolledBack, Error: errRolledBack.Error()}}}
	case outcome.Fault != nil:
		return failedResult(action, outcome)
	}
	return Result{Dropped: outcome.Dropped != "", Reason: outcome.Dropped, StoredAgain: outcome.StoredAgain}
}

// SendBatch sends no batch, since the policy asks for none.
func (a *InboundActions) SendBatch(ctx context.Context, attempts []Attempt) (int, Result) {
	return 1, a.Perform(ctx, attempts[0])
}

// start returns the start of the endpoint's flow, with a message that knows of its redeliveries.
func (a *InboundActions) start(env *flow.Env, r *sdk.Record, attempt int) flow.Start {
	inbound := env.Inbounds[a.Policy.Name]
	start := startOf(env, r, attempt, inbound.Sequence)
	start.OnFault = inbound.OnFault
	if attempt == 1 {
		return start
	}
	m := start.Message
	if property := a.Policy.DeliveryCount; property != "" {
		first, _ := strconv.Atoi(m.Text(message.Default, property))
		m.SetProperty(message.Default, property, message.Integer(max(first, 1)+attempt-1))
	}
	if header := a.Policy.Redelivered; header != "" {
		m.SetHeader(header, "true")
	}
	return start
}

// Park tells the fault handler of an unreadable record once that is safe, whatever the handler then does.
func (a *InboundActions) Park(ctx context.Context, r *sdk.Record) error {
	if err := a.Stores.ParkInbound(ctx, a.Policy.Name, r); err != nil {
		return err
	}
	env, leave := a.Enter()
	defer leave()
	start := startOf(env, r, 1, env.Inbounds[a.Policy.Name].OnFault)
	flow.SetError(start.Message, flow.Faultf(codeUnreadable, "%s", r.Failure.Error))
	runAside(env.Tracer.Resume(ctx, r), env, start, a.Policy.Name, "onError sequence failed")
	return nil
}

// Deactivated does nothing, since an inbound endpoint has no sequence for that.
func (a *InboundActions) Deactivated(context.Context, *sdk.Record, string) {}

// Replay mediates a parked message again.
func (a *InboundActions) Replay(ctx context.Context, r *sdk.Record) (Result, error) {
	env, leave := a.Enter()
	defer leave()
	if _, runs := env.Inbounds[a.Policy.Name]; !runs {
		return Result{}, fmt.Errorf("the inbound endpoint %q has been removed", a.Policy.Name)
	}
	outcome := runReplay(ctx, env, a.Policy.Name, r, a.start(env, r, 1))
	defer outcome.Release()
	if outcome.RolledBack {
		return Result{}, fmt.Errorf("its sequence failed again: %w", errRolledBack)
	}
	return replayed(env, r, outcome)
}
