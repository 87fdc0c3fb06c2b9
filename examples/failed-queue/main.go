// Command failed-queue is a message processor that forwards, and sets a message aside when its
// attempts run out.
package main

import (
	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/sdk"
)

func main() { sdk.Serve(plugin) }

// The pace, the retries and their parameters are forwarding's.
var plugin = forwarding.Variant{
	Name:    "failed-queue",
	Version: "1.1.0",
	Summary: "Forwards each message, and sets it aside when its attempts run out",
	Params: []sdk.Param{
		{Name: "failed.store", Type: sdk.StoreName, Help: "takes a message whose attempts have run out"},
		{Name: "exhausted.sequence", Type: sdk.SequenceName, Help: "runs on such a message instead"},
	},
	Check:    check,
	SetAside: setAside,
}.Plugin()

// setAside only chooses. esb does it, and removes the message from its store once that has worked.
func setAside(params sdk.Params) sdk.Decision {
	if sequence := params["exhausted.sequence"]; sequence != "" {
		return sdk.Inject(sequence)
	}
	return sdk.MoveTo(params["failed.store"])
}

// check runs when the configuration is loaded, and in `esb validate`.
func check(params sdk.Params) []sdk.Finding {
	hasStore := params["failed.store"] != ""
	hasSequence := params["exhausted.sequence"] != ""
	if hasStore == hasSequence {
		const message = "failed-queue needs exactly one of failed.store and exhausted.sequence"
		return []sdk.Finding{{Code: sdk.Invalid, Message: message}}
	}
	return nil
}
