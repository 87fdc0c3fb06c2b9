package delivery

import (
	"context"
	"fmt"
	"time"

	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

const parkAgainAfter = time.Second

// InboundPolicy is the policy of an inbound endpoint: mediate, again on request, and park what faults.
type InboundPolicy struct {
	Name string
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

func (in InboundPolicy) failedStore() string { return in.Name + store.FailedSuffix }

// Plan takes messages as they come.
func (in InboundPolicy) Plan() sdk.Plan {
	return sdk.Plan{Workers: in.Workers, First: sdk.Inject(in.Name)}
}

// OnFailure makes the policy an [sdk.Explainer].
func (in InboundPolicy) OnFailure() string {
	parked := fmt.Sprintf("A message whose flow faults is parked in %q", in.failedStore())
	switch {
	case in.Redeliveries < 0:
		return parked + "; one that is rolled back is tried again until it succeeds."
	case in.Redeliveries == 0:
		return parked + ", and so is one that is rolled back."
	}
	return fmt.Sprintf("%s, and so is one that is rolled back %d times.", parked, in.Redeliveries+1)
}

// Decide never gives a message up: one that cannot be parked holds its place until it can.
func (in InboundPolicy) Decide(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
	switch {
	case d.Last.Action == sdk.ActionMove:
		return sdk.MoveTo(in.failedStore()).After(parkAgainAfter), nil
	case d.Last.Code == sdk.RolledBack && (in.Redeliveries < 0 || d.Failures <= in.Redeliveries):
		if in.RestAfter > 0 && d.Failures%in.RestAfter == 0 {
			return sdk.Inject(in.Name).After(in.Rest), nil
		}
		return sdk.Inject(in.Name).After(in.Pause), nil
	}
	return sdk.MoveTo(in.failedStore()), nil
}
