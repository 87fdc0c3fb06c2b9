// Command cmd serves the probe.
package main

import (
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest/testdata/probe"
)

func main() { sdk.Serve(probe.Plugin) }
