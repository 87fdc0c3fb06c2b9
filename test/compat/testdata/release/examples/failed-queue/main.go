// Command failed-queue is a message processor that forwards, and sets a message aside when its
// attempts run out.
package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/sdk"
)

const store, sequence, failStore, drop = "failed.store", "exhausted.sequence", "message.processor.failMessagesStore", "max.delivery.drop"

func main() { sdk.Serve(plugin()) }

func plugin() sdk.Plugin {
	base := forwarding.Plugin()
	return sdk.Plugin{
		Description: sdk.Description{
			Name: "failed-queue", Kind: sdk.KindProcessor, Version: "1.0.0",
			Summary: "Forwards each message, and sets it aside when its attempts run out",
			Params: append(base.Params,
				sdk.Param{Name: store, Type: sdk.StoreName, Help: "takes a message whose attempts have run out"},
				sdk.Param{Name: sequence, Type: sdk.SequenceName, Help: "runs on such a message instead"}),
		},
		Check: func(p sdk.Params) []sdk.Finding {
			findings := slices.DeleteFunc(base.Check(withFailStore(p)), func(f sdk.Finding) bool { return f.Param == failStore })
			return append(findings, check(p)...)
		},
		NewProcessor: func(p sdk.Params) (sdk.Processor, error) {
			inner, err := base.NewProcessor(withFailStore(p))
			return processor{inner, p[sequence]}, err
		},
	}
}

// withFailStore makes forwarding count and pace the tries to hand a message over.
func withFailStore(p sdk.Params) sdk.Params {
	p = maps.Clone(p)
	p[failStore] = cmp.Or(p[store], p[sequence])
	return p
}

type processor struct {
	sdk.Processor
	sequence string
}

func (p processor) Decide(ctx context.Context, delivery sdk.Delivery) (sdk.Decision, error) {
	d, err := p.Processor.Decide(ctx, delivery)
	switch {
	case !d.Exhausted || p.sequence == "":
	case d.Action == sdk.ActionMove:
		d.Action = sdk.ActionInject
	default:
		d.Reason = "attempts ran out, and the sequence " + p.sequence + " kept failing"
	}
	return d, err
}

func check(p sdk.Params) (findings []sdk.Finding) {
	report := func(wrong bool, param string, code sdk.Code, message string) {
		if wrong {
			findings = append(findings, sdk.Finding{Param: param, Code: code, Message: message})
		}
	}
	limit := cmp.Or(p["max.delivery.attempts"], p["max.deliver.attempts"])
	report((p[store] == "") == (p[sequence] == ""), "", sdk.Invalid, "failed-queue needs exactly one of "+store+" and "+sequence)
	report(p[failStore] != "", failStore, sdk.Invalid, "failed-queue takes "+store+" in place of "+failStore)
	report(p.Bool(drop) || strings.EqualFold(p[drop], "Enabled"), drop, sdk.Invalid, "failed-queue never drops a message; remove "+drop)
	report(limit != "" && sdk.Params{"n": limit}.Int("n") < 1 && p["fail.status.codes"] == "", "", sdk.Ignored, "nothing is set aside unless the limit of attempts is 1 or more")
	return findings
}
