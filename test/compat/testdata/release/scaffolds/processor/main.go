// Command stamp is a message processor for esb. It forwards, and waits twice as long after each failure.
package main

import (
	"context"
	"time"

	"github.com/esb/esb/sdk"
)

func main() { sdk.Serve(plugin) }

var plugin = sdk.Plugin{
	Description: sdk.Description{
		Name:    "stamp",
		Kind:    sdk.KindProcessor,
		Version: "0.1.0",
		Summary: "Forwards each message, with a wait that doubles after each failure",
		Params: []sdk.Param{
			{Name: "target.endpoint", Type: sdk.EndpointName, Required: true, Help: "where messages go"},
			{Name: "attempts", Type: sdk.Int, Default: "5", Help: "attempts for a message, counting the first"},
			{Name: "wait", Type: sdk.Duration, Default: "1s", Help: "the wait after the first failure"},
		},
	},
	Check: func(p sdk.Params) []sdk.Finding {
		if n := p.Int("attempts"); n < 1 || n > 20 {
			bad := sdk.Finding{Param: "attempts", Code: sdk.Invalid, Message: "attempts must be from 1 to 20"}
			return []sdk.Finding{bad}
		}
		return nil
	},
	NewProcessor: func(p sdk.Params) (sdk.Processor, error) {
		return processor{send: sdk.Send(p["target.endpoint"]), attempts: p.Int("attempts"), wait: p.Duration("wait")}, nil
	},
}

type processor struct {
	send     sdk.Decision
	attempts int
	wait     time.Duration
}

// Plan gives every message's first decision, so that Decide is asked about failures only.
func (p processor) Plan() sdk.Plan { return sdk.Plan{First: p.send} }

// Decide only chooses. esb performs the action, and removes the message once that succeeds.
func (p processor) Decide(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
	if d.Failures >= p.attempts {
		return sdk.Deactivate("attempts ran out"), nil
	}
	return p.send.After(max(p.wait<<d.Failures/2, d.Last.RetryAfter)), nil
}
