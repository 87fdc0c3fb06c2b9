// Command stamp is a mediator for esb. It stamps each message with a header.
package main

import (
	"context"

	"github.com/esb/esb/sdk"
)

func main() { sdk.Serve(plugin) }

var plugin = sdk.Plugin{
	Description: sdk.Description{
		Name:    "stamp",
		Kind:    sdk.KindMediator,
		Version: "0.1.0",
		Summary: "Stamps each message with a header",
		Params: []sdk.Param{
			{Name: "header", Default: "X-Stamp", Help: "the header to set"},
			{Name: "text", Required: true, Help: "its value"},
		},
	},
	NewMediator: func(p sdk.Params) (sdk.Mediator, error) {
		return mediator{header: p["header"], text: p["text"]}, nil
	},
}

type mediator struct{ header, text string }

// Mediate returns nil to let the flow go on. An error is a fault, and undoes the call's changes.
func (s mediator) Mediate(_ context.Context, m sdk.Message) error {
	m.SetHeader(s.header, s.text)
	return nil
}
