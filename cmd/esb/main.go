// Command esb is a service bus for guaranteed delivery that runs Synapse XML.
//
// It is the only program that links the bundled plugins, and it starts itself again to run one.
package main

import (
	"os"

	"github.com/esb/esb/cmd/esb/internal/command"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/processors/failover"
	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/processors/sampling"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger"
	"github.com/esb/esb/stores/memory"
)

func main() {
	bundled := []sdk.Plugin{badger.Plugin(), memory.Plugin(), forwarding.Plugin(), sampling.Plugin(), failover.Plugin()}
	host.ServeBundled(bundled...)
	os.Exit(command.Run(os.Args[1:], os.Stdout, os.Stderr, bundled))
}
