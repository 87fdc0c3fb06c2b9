// Command esb-store-rabbitmq is the RabbitMQ message store, inbound endpoint and transport, as a plugin to install.
package main

import (
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/rabbitmq"
)

func main() { sdk.Serve(rabbitmq.Plugin()) }
