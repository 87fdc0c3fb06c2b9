// Package failover is the processor that moves messages from a failover store back to the store
// that they were meant for. Unless told otherwise, it tries for as long as that store is away.
package failover

import (
	"github.com/esb/esb/processors/internal/policy"
	"github.com/esb/esb/sdk"
)

const targetStore = "message.target.store.name"

// Plugin returns the processor of class "failover".
func Plugin() sdk.Plugin {
	return policy.Class{
		Name:    "failover",
		Summary: "Moves each stored message to another store, with retries",
		Classes: []string{
			"org.apache.synapse.message.processor.impl.failover.FailoverScheduledMessageForwardingProcessor",
		},
		Params: []sdk.Param{
			{Name: targetStore, Type: sdk.StoreName, Required: true, Help: "the store that messages are moved to"},
		},
		Read: func(r *policy.Reader) (sdk.Plan, sdk.Decision) {
			plan := r.Pace()
			if plan.Cron != "" {
				plan = r.Drain(plan)
			}
			return plan, sdk.MoveTo(r.Params[targetStore])
		},
	}.Plugin()
}
