// Package echo is a processor that sets every field of a plan and a decision, and repeats what it is told.
package echo

import (
	"context"
	"fmt"

	"github.com/esb/esb/sdk"
)

// Plugin's parameter "to" is the target of its decisions. Without one, it sets no field but an action.
var Plugin = sdk.Plugin{
	Description:  sdk.Description{Name: "echo", Kind: sdk.KindProcessor},
	NewProcessor: func(p sdk.Params) (sdk.Processor, error) { return processor{to: p["to"]}, nil },
}

type processor struct{ to string }

func (p processor) Plan() sdk.Plan {
	if p.to == "" {
		return sdk.Plan{}
	}
	return sdk.Plan{Workers: 3, Interval: 4, Cron: "* * * * * ?", Drain: true, Pause: 5, Batch: 6, BatchWait: 1 << 41, First: p.decision("first")}
}

func (p processor) Decide(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
	if p.to == "" {
		return sdk.Send(""), nil
	}
	// Go syntax shows every field and every byte, and tells nil from empty.
	d.Message = nil
	return p.decision(fmt.Sprintf("%#v", d)), nil
}

func (p processor) decision(reason string) sdk.Decision {
	decision := sdk.MoveTo(p.to).Defer(1<<40).Accept(404, 409).OnReply("reply").OnFault("fault")
	decision.Reason = reason
	decision.Exhausted = true
	return decision
}
