// Package sampling is the processor that runs a sequence on stored messages, a batch at each tick.
// A message leaves its store only when the sequence has ended without an unhandled fault.
package sampling

import (
	"github.com/esb/esb/processors/internal/policy"
	"github.com/esb/esb/sdk"
)

const (
	sequence    = "sequence"
	concurrency = "concurrency"
)

// Plugin returns the processor of class "sampling".
func Plugin() sdk.Plugin {
	return policy.Class{
		Name:    "sampling",
		Summary: "Runs a sequence on stored messages, a batch at each tick",
		Classes: []string{
			"org.apache.synapse.message.processor.impl.sampler.SamplingProcessor",
			"org.apache.synapse.message.processors.sampler.SamplingProcessor",
		},
		Params: []sdk.Param{
			{Name: sequence, Type: sdk.SequenceName, Required: true, Help: "the sequence that gets each message"},
			{Name: concurrency, Type: sdk.Int, Default: "1", Help: "how many messages each member takes at a tick; above 1, order is not kept"},
			policy.FailStore,
			policy.FailCodes,
		},
		Attempts: 4,
		Read: func(r *policy.Reader) (sdk.Plan, sdk.Decision) {
			plan := r.Pace()
			plan.Workers *= r.Count(concurrency)
			if plan.Cron != "" {
				r.IgnoreChanged(policy.Interval, "each firing of the cron takes one batch")
			}
			return plan, sdk.Inject(r.Params[sequence])
		},
	}.Plugin()
}
