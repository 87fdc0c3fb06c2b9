// Command esb-store-badger is the Badger message store as a plugin to install. esb bundles the same store.
package main

import (
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger"
)

func main() { sdk.Serve(badger.Plugin()) }
