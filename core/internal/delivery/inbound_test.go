package delivery

import (
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

func TestAnInboundEndpointRedeliversOnRequestAndParksAllElse(t *testing.T) {
	in := InboundPolicy{Name: "in", Redeliveries: 2, Pause: time.Minute}
	again, park := sdk.Outcome{Action: sdk.ActionInject, Code: sdk.RolledBack}, sdk.MoveTo("in.failed")
	for _, c := range []struct {
		failures int
		last     sdk.Outcome
		want     sdk.Decision
	}{
		{2, again, sdk.Inject("in").After(time.Minute)},
		{3, again, park},
		{1, sdk.Outcome{Action: sdk.ActionInject, Error: "refused"}, park},
		{1000, sdk.Outcome{Action: sdk.ActionMove}, park.After(parkAgainAfter)},
	} {
		got, err := in.Decide(t.Context(), sdk.Delivery{Failures: c.failures, Last: c.last})
		if err != nil || got.Action != c.want.Action || got.Target != c.want.Target || got.Delay != c.want.Delay {
			t.Errorf("after %d failures, the last %+v: got %+v, %v", c.failures, c.last, got, err)
		}
	}
}
