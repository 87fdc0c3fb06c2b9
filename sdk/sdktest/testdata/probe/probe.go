// Package probe is a processor that reports all that it sees, and uses every field of a decision.
package probe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/esb/esb/sdk"
)

// Plugin does what its parameter "do" says.
var Plugin = sdk.Plugin{
	Description: sdk.Description{
		Name: "probe", Kind: sdk.KindProcessor,
		Params: []sdk.Param{{Name: "do", Required: true}, {Name: "wait", Type: sdk.Duration, Default: "1500"}},
	},
	Check: func(p sdk.Params) []sdk.Finding {
		if p["do"] == "fail-check" {
			return []sdk.Finding{{Param: "do", Code: sdk.Invalid, Message: "refused by Check"}}
		}
		return nil
	},
	NewProcessor: func(p sdk.Params) (sdk.Processor, error) {
		if p["do"] == "fail-new" {
			return nil, errors.New("refused by NewProcessor")
		}
		return probe{p["do"], p.Duration("wait")}, nil
	},
}

type probe struct {
	do   string
	wait time.Duration
}

func (p probe) full(reason string) sdk.Decision {
	d := sdk.Send("shop").Defer(p.wait).Accept(404, 409).OnReply("reply").OnFault("fault")
	d.Reason, d.Exhausted = reason, true
	return d
}

func (p probe) Plan() sdk.Plan {
	if p.do == "outcomes" {
		return sdk.Plan{First: p.full("first"), Batch: 7, BatchWait: p.wait}
	}
	return sdk.Plan{}
}

func (p probe) Decide(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
	m := d.Message
	switch p.do {
	case "outcomes":
		counts := []int{d.Failures, d.FailedSends, d.FailedInjects, d.FailedMoves}
		return p.full(fmt.Sprint(counts, d.Last)), nil
	case "envelope":
		return sdk.Drop(fmt.Sprintf("%q", []any{
			m.ID(), m.Method(), m.To(), m.HeaderNames(), m.Header("x-tag"), m.Header("absent"),
			m.Property("tier"), m.Property("absent"), m.Axis2Property("tier"), m.Axis2Property("HTTP_METHOD"),
		})), nil
	case "body":
		body, errBody := m.Body()
		text, errText := m.Text()
		return sdk.Deactivate(fmt.Sprintf("%q %q", body, text)), errors.Join(errBody, errText)
	case "xpath":
		target, err := m.XPath("$body/s:order/s:to", map[string]string{"s": "urn:shop"})
		return sdk.Inject(target), err
	case "jsonpath":
		target, err := m.JSONPath("$.to")
		return sdk.MoveTo(target), err
	case "nothing":
		return sdk.Decision{}, nil
	}
	return sdk.Decision{}, errors.New("refused by Decide")
}
