package forwarding_test

import (
	"fmt"

	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
)

func ExampleVariant() {
	plugin := forwarding.Variant{
		Name:     "open-ticket",
		Version:  "1.0.0",
		Summary:  "Forwards each message, and opens a ticket for one that cannot be delivered",
		Params:   []sdk.Param{{Name: "ticket.sequence", Type: sdk.SequenceName, Required: true}},
		SetAside: func(p sdk.Params) sdk.Decision { return sdk.Inject(p["ticket.sequence"]) },
	}.Plugin()

	params := map[string]string{"target.endpoint": "shop", "retry.schedule": "5m", "ticket.sequence": "helpdesk"}
	refused := sdk.Outcome{Status: 500}
	decisions, err := sdktest.Decide(plugin, params, sdk.Record{}, refused, refused)
	for _, d := range decisions {
		fmt.Println(d.Action, d.Target, "after", d.Delay)
	}
	fmt.Println(err)
	// Output:
	// send shop after 0s
	// send shop after 5m0s
	// inject helpdesk after 0s
	// <nil>
}
