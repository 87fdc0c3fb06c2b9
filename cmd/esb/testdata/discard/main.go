// Command discard is a plugin to install and describe.
package main

import (
	"errors"
	"os"

	"github.com/esb/esb/sdk"
)

// A script that wraps the program makes it another version.
func main() {
	switch os.Getenv("VERSION") {
	case "needy":
		discard.Version = "2.0.0"
		discard.Params = append(discard.Params, sdk.Param{Name: "reason", Required: true, Help: "Why it is dropped."})
	case "picky":
		discard.Version = "3.0.0"
		discard.NewProcessor = func(sdk.Params) (sdk.Processor, error) { return nil, errors.New("the pin is too short") }
	case "reworded":
		discard.Version = "3.0.1"
		discard.NewProcessor = func(sdk.Params) (sdk.Processor, error) { return nil, errors.New("use a longer pin") }
	case "stillborn":
		if os.Args[1] == "plugin-serve" {
			os.Exit(3)
		}
	}
	sdk.Serve(discard)
}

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
