// Command stamp is a message store for esb. It keeps each message in a synced file of its own.
package main

import "github.com/esb/esb/sdk"

func main() { sdk.Serve(plugin) }

var plugin = sdk.Plugin{
	Description: sdk.Description{
		Name:         "stamp",
		Kind:         sdk.KindStore,
		Version:      "0.1.0",
		Summary:      "Keeps each message in a file",
		Capabilities: []sdk.Capability{sdk.Durable, sdk.CanCount},
	},
	OpenStore: open,
}
