// Package kafka keeps a message store in a Kafka topic, and feeds inbound endpoints from topics.
//
// A write counts once all in-sync replicas have it. Nodes share partitions as a consumer group,
// and commit only the finished prefix of each. A position is checked against the log before
// it is used, so no record is passed over without an error in the log.
//
// Writes go through sarama's producer. Reading and group membership use its protocol requests
// directly, since its consumer hides the result of a commit, the end of a partition, and how long
// ago the group last answered.
package kafka

import (
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/pemfiles"
)

// Plugin returns the Kafka store.
func Plugin() sdk.Plugin {
	return sdk.Plugin{
		Description: sdk.Description{
			Name:         "kafka",
			Kind:         sdk.KindStore,
			Version:      "1.0.0",
			Summary:      "Keeps messages in a Kafka topic that several nodes can share.",
			Capabilities: []sdk.Capability{sdk.Durable, sdk.CanCount, sdk.CanBrowse, sdk.KeepsState},
			Params: append([]sdk.Param{
				{Name: "brokers", Required: true, Help: "host:port of one or more brokers, separated by commas"},
				{Name: "topic", Help: "the topic; by default the store's name"},
				{Name: "group", Help: "the consumer group; by default esb.TOPIC"},
				{Name: "partitions", Type: sdk.Int, Default: "1", Help: "the partitions of a topic that esb creates"},
				{Name: "key", Type: sdk.Expression, Help: "gives the record's key, which picks its partition"},
				{Name: "replication.factor", Type: sdk.Int, Help: "the replicas of a topic that esb creates; by default 3 or the cluster's default, whichever is more"},
				{Name: "session.timeout", Type: sdk.Duration, Default: "10s", Help: "how long a silent node keeps its partitions"},
				{Name: "truncate.after", Type: sdk.Duration, Default: "1h", Help: "how long delivered records stay in a topic that esb created"},
				{Name: ignoreHiddenParam, Type: sdk.Bool, Help: "delete delivered records although groups that esb cannot see may not have read them"},
				{Name: "tls", Type: sdk.Bool, Help: "connect with TLS; any tls.*.file implies it"},
				{Name: "sasl.username", Help: "the user for SASL"},
				{Name: "sasl.password", Secret: true, Help: "the password for SASL"},
			}, connectionParams...),
			Inbound: &sdk.Inbound{
				Protocol: "kafka",
				Classes:  []string{"org.wso2.carbon.inbound.kafka.KafkaMessageConsumer"},
				Params:   inboundParams(),
			},
		},
		Check:        func(p sdk.Params) []sdk.Finding { return storeSettings(p).findings },
		CheckInbound: func(p sdk.Params) []sdk.Finding { return inboundSettings(p).findings },
		OpenStore:    open,
		OpenSource:   openSource,
	}
}

// connectionParams are the same for a store and an inbound endpoint.
var connectionParams = append([]sdk.Param{
	{Name: "version", Default: "2.8.0", Help: "the newest Kafka protocol to speak, 2.1.0 or later"},
	{Name: "sasl.mechanism", Help: "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"},
}, pemfiles.Params...)
