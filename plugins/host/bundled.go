package host

import (
	"fmt"
	"os"
	"sync"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

// linked maps the class of each plugin that this executable can serve to whether it has a Check.
var linked sync.Map

// ServeBundled is the first call in main, or in a TestMain. If a [Plugins] started this process as a
// bundled plugin, it serves that plugin and exits. Otherwise it returns.
//
// An executable with exactly one bundled plugin is also a plugin binary that [Open] accepts.
func ServeBundled(bundled ...sdk.Plugin) {
	for _, p := range bundled {
		linked.Store(classOf(p.Kind, p.Name), p.Check != nil)
	}
	args := os.Args[1:]
	if os.Getenv(protocol.CookieKey) != protocol.CookieValue || len(args) == 0 {
		return
	}
	switch args[0] {
	case protocol.DescribeCommand:
		if len(bundled) == 1 {
			sdk.Serve(bundled[0])
		}
		fmt.Fprintln(os.Stderr, "this is a host of plugins, such as esb itself")
		os.Exit(2)
	case protocol.ServeCommand:
		for _, p := range bundled {
			if len(args) == 3 && args[1] == p.Name && args[2] == string(p.Kind) {
				nameProcess("esb-" + p.Name)
				sdk.Serve(p)
			}
		}
		fmt.Fprintf(os.Stderr, "no bundled plugin is %q\n", args[1:])
		os.Exit(2)
	}
}

func bundledManifest(d sdk.Description) manifest {
	check, _ := linked.Load(classOf(d.Kind, d.Name))
	return manifest{Description: d, Check: check == true}
}

func isLinked(d sdk.Description) bool {
	_, ok := linked.Load(classOf(d.Kind, d.Name))
	return ok
}
