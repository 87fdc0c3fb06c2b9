// Command discard is a plugin to install and describe.
package main

import "github.com/esb/esb/sdk"

func main() { sdk.Serve(discard) }

type discarder struct{ sdk.Processor }

func (discarder) Plan() sdk.Plan { return sdk.Plan{First: sdk.Drop("as asked")} }

var discard = sdk.Plugin{
	Description: sdk.Description{
		Name: "discard", Kind: sdk.KindProcessor, Version: "1.2.3", Summary: "Drops \x1b[1mall.", Classes: []string{"org.example.Discard"},
		Params: []sdk.Param{
			{Name: "pace", Aliases: []string{"speed"}, Type: sdk.Duration, Default: "1s", Help: "The time between drops."},
			{Name: "pin", Required: true, Secret: true, Help: "Proves that you mean it."},
			{Name: "legacy", Ignored: true, Help: "Nothing needs it."},
		},
	},
	NewProcessor: func(sdk.Params) (sdk.Processor, error) { return discarder{}, nil },
}
