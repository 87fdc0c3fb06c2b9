// Command router is a processor written against sdk alone. It sends each message to the endpoint
// that a header names, and parks the empty ones and those that fail.
package main

import (
	"context"

	"github.com/esb/esb/sdk"
)

func main() {
	sdk.Serve(sdk.Plugin{
		Description: sdk.Description{
			Name: "router", Kind: sdk.KindProcessor, Version: "4.5.6", Summary: "Routes by a header.",
			Params: []sdk.Param{
				{Name: "header", Default: "X-Route", Help: "names the endpoint"},
				{Name: "rejects", Type: sdk.StoreName, Required: true, Help: "takes what cannot be delivered"},
			},
		},
		NewProcessor: func(p sdk.Params) (sdk.Processor, error) { return router{p}, nil },
	})
}

type router struct{ params sdk.Params }

func (router) Plan() sdk.Plan { return sdk.Plan{} }

func (r router) Decide(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
	body, err := d.Message.Body()
	if err != nil {
		return sdk.Decision{}, err
	}
	if len(body) == 0 || d.Failures > 0 {
		return sdk.MoveTo(r.params["rejects"]), nil
	}
	return sdk.Send(d.Message.Header(r.params["header"])), nil
}
