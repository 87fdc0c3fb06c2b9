// Command esb-store-kafka is the Kafka message store and inbound endpoint, as a plugin to install.
package main

import (
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/kafka"
)

func main() { sdk.Serve(kafka.Plugin()) }
