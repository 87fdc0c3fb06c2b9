// Command processor sets every field of a plan and a decision, and echoes what it is told.
package main

import (
	"context"
	"fmt"

	"github.com/esb/esb/sdk"
)

func main() {
	sdk.Serve(sdk.Plugin{
		Description:  sdk.Description{Name: "echo", Kind: sdk.KindProcessor},
		NewProcessor: func(p sdk.Params) (sdk.Processor, error) { return echo(p["to"]), nil },
	})
}

type echo string

func (e echo) Plan() sdk.Plan {
	return sdk.Plan{Workers: 3, Interval: 4, Cron: "* * * * * ?", Drain: true, Pause: 5, First: sdk.Send(string(e))}
}

func (e echo) Decide(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
	decision := sdk.MoveTo(string(e)).After(1<<40).Accept(404, 409).OnReply("r").OnFault("f")
	decision.Reason, decision.Exhausted = fmt.Sprintf("%s %d %v", d.Message.ID(), d.Failures, d.Last), true
	return decision, nil
}
