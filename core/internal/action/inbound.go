package action

import (
	"context"
	"strconv"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

const (
	// rolledBack is the error of an attempt whose flow asked for the message again.
	rolledBack = "the flow set SET_ROLLBACK_ONLY"
	// codeUnreadable is WSO2's code for a message that an inbound endpoint could not build.
	codeUnreadable = 600001
	parkAgainAfter = time.Second
)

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
	case d.Last.Error == rolledBack && (in.Redeliveries < 0 || d.Failures <= in.Redeliveries):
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

func (in Inbound) mediate(ctx context.Context, m *flow.Context, sequence flow.Mediator) *flow.Fault {
	if in.DeliveryCount != "" && m.Attempt > 1 {
		first, _ := strconv.Atoi(m.Text(message.Default, in.DeliveryCount))
		m.SetProperty(message.Default, in.DeliveryCount, message.Value{Type: "INTEGER", Text: strconv.Itoa(max(first, 1) + m.Attempt - 1)})
	}
	if in.Redelivered != "" && m.Attempt > 1 {
		m.SetHeader(in.Redelivered, "true")
	}
	fault := m.Run(ctx, sequence, in.handler())
	if m.RolledBack() {
		return flow.Faultf(flow.CodeGeneral, rolledBack)
	}
	return fault
}

// parkUnreadable tells onError of a record once that is safe, whatever the sequence then does.
func (a *Actions) parkUnreadable(ctx context.Context, r *sdk.Record) error {
	if err := a.Stores.Park(ctx, a.Inbound.failedStore(), a.Store, r); err != nil {
		return err
	}
	env, leave := a.Enter()
	defer leave()
	exchange := newExchange(env, 1)
	defer exchange.Close()
	m := exchange.FromRecord(r)
	m.SetError(flow.Faultf(codeUnreadable, "%s", r.Failure.Error))
	if f := m.Run(ctx, a.Inbound.handler(), nil); f != nil {
		a.logFault("onError sequence failed", m, f)
	}
	return nil
}
