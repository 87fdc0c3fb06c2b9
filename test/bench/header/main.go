// Command header is the benchmark's Wasm mediator, which sets one header.
package main

import (
	"context"

	"github.com/esb/esb/sdk"
)

func main() {
	sdk.Serve(sdk.Plugin{
		Description: sdk.Description{Name: "header", Kind: sdk.KindMediator, Version: "1.0.0"},
		NewMediator: func(sdk.Params) (sdk.Mediator, error) {
			return sdk.MediatorFunc(func(_ context.Context, m sdk.Message) error {
				m.SetHeader("X-Mediated", "yes")
				return nil
			}), nil
		},
	})
}
