// Command esb-store-jms is the JMS message store, inbound endpoint and transport, as a plugin to install.
package main

import (
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/jms"
)

func main() { sdk.Serve(jms.Plugin()) }
