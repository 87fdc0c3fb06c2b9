package flow

import (
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/sdk"
)

type destinationNeed struct {
	at  config.Pos
	why string
}

// NeedDestination notes a place that can send only to the hosts that --allow-destination names.
func (n *Names) NeedDestination(at config.Pos, why string) {
	n.destinations = append(n.destinations, destinationNeed{at, why})
}

// WarnOfNoDestinations reports those places, for a server that has no --allow-destination.
func (n *Names) WarnOfNoDestinations() {
	for _, need := range n.destinations {
		need.at.Report(sdk.Risk, "%s, and esb runs without --allow-destination, so every send will fail; "+
			"start it with --allow-destination HOST, or write the host out, for which $SYSTEM:NAME and $FILE:name serve too", need.why)
	}
}
