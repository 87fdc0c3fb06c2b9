package action

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

const (
	// codeUnreadable is WSO2's code for a message that an inbound endpoint could not build.
	codeUnreadable = 600001
	parkAgainAfter = time.Second
)

var errRolledBack = errors.New("the flow set SET_ROLLBACK_ONLY")

// Inbound is the policy of an inbound endpoint: mediate, again on request, and park what faults.
type Inbound struct {
	Name, Sequence, OnError string
	// Redeliveries is how often a flow may ask for its message again; negative is no limit.
	Redeliveries int
	Pause        time.Duration
	// After every RestAfter rollbacks in a row, the pause is Rest.
	RestAfter int
	Rest      time.Duration
	Workers   int
	// DeliveryCount and Redelivered are those of [sdk.Inbound].
	DeliveryCount, Redelivered string
}

func (in Inbound) failedStore() string { return in.Name + store.FailedSuffix }

// Plan takes messages as they come.
func (in Inbound) Plan() sdk.Plan {
	return sdk.Plan{Workers: in.Workers, First: sdk.Inject(in.Sequence)}
}

// Decide never gives a message up: one that cannot be parked holds its place until it can.
func (in Inbound) Decide(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
	switch {
	case d.Last.Action == sdk.ActionMove:
		return sdk.MoveTo(in.failedStore()).After(parkAgainAfter), nil
	case d.Last.Code == sdk.RolledBack && (in.Redeliveries < 0 || d.Failures <= in.Redeliveries):
		if in.RestAfter > 0 && d.Failures%in.RestAfter == 0 {
			return sdk.Inject(in.Sequence).After(in.Rest), nil
		}
		return sdk.Inject(in.Sequence).After(in.Pause), nil
	}
	return sdk.MoveTo(in.failedStore()), nil
}

func (in Inbound) handler() flow.Mediator {
	if in.OnError == "" {
		return flow.Named(flow.FaultSequence)
	}
	return flow.Named(in.OnError)
}

// prepare gives a flow the inbound endpoint's fault handler, and tells its message of redeliveries.
func (in Inbound) prepare(start *flow.Start) {
	start.OnFault = in.handler()
	if start.Attempt == 1 {
		return
	}
	m := start.Message
	if in.DeliveryCount != "" {
		first, _ := strconv.Atoi(m.Text(message.Default, in.DeliveryCount))
		m.SetProperty(message.Default, in.DeliveryCount, message.Integer(max(first, 1)+start.Attempt-1))
	}
	if in.Redelivered != "" {
		m.SetHeader(in.Redelivered, "true")
	}
}

// parkUnreadable tells onError of a record once that is safe, whatever the sequence then does.
func (a *Actions) parkUnreadable(ctx context.Context, r *sdk.Record) error {
	if err := a.Stores.Park(ctx, a.Inbound.failedStore(), a.Store, r); err != nil {
		return err
	}
	env, leave := a.Enter()
	defer leave()
	start := startOf(env, r, 1, a.Inbound.handler())
	flow.SetError(start.Message, flow.Faultf(codeUnreadable, "%s", r.Failure.Error))
	a.runAside(ctx, env, start, "onError sequence failed")
	return nil
}
