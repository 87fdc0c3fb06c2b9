package main

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/esb/esb/test/broker/launch"
)

// storeKind is a durable store. One without a broker or a cluster is bundled.
type storeKind struct {
	class      string
	broker     func(ctx context.Context, dir string) (*launch.Broker, error)
	cluster    bool // of three Kafka nodes
	parameters func(addr, name string) []string
	// onImage puts the broker's data on an image, so that its power can be cut.
	onImage bool
	// forgets is how many acknowledgements the broker may have answered and not stored when it ends.
	forgets int
}

// rabbitMQPrefetch is the most that the store asks for. RabbitMQ answers an acknowledgement before it
// is on disk, but a quorum queue sends a message in its place only afterwards.
const rabbitMQPrefetch = 1024

// bundled stores need no plugin, and defer messages themselves.
func (k storeKind) bundled() bool { return k.broker == nil && !k.cluster }

var stores = map[string]storeKind{
	"badger": {class: "badger", parameters: func(string, string) []string { return nil }},
	"kafka": {
		class: "kafka",
		broker: func(ctx context.Context, dir string) (*launch.Broker, error) {
			return launch.Kafka(ctx, dir, 0, "group.min.session.timeout.ms=1000")
		},
		parameters: func(addr, name string) []string {
			return []string{"brokers=" + addr, "topic=" + name, "partitions=1", "session.timeout=3s"}
		},
	},
	"kafka3": {
		class:   "kafka",
		cluster: true,
		parameters: func(addr, name string) []string {
			return []string{"brokers=" + addr, "topic=" + name, "partitions=1", "session.timeout=3s"}
		},
	},
	"activemq": {
		class: "jms",
		broker: func(ctx context.Context, dir string) (*launch.Broker, error) {
			return launch.ActiveMQ(ctx, dir, launch.ActiveMQConfig{})
		},
		parameters: func(addr, name string) []string {
			return []string{"java.naming.provider.url=tcp://" + addr, "store.jms.destination=" + name}
		},
	},
	"artemis": {
		class:  "jms",
		broker: func(ctx context.Context, dir string) (*launch.Broker, error) { return launch.Artemis(ctx, dir, 0) },
		parameters: func(addr, name string) []string {
			return []string{"java.naming.provider.url=tcp://" + addr, "store.jms.destination=" + name}
		},
	},
	"rabbitmq": {
		class:      "rabbitmq",
		broker:     func(ctx context.Context, dir string) (*launch.Broker, error) { return launch.RabbitMQ(ctx, dir, 0) },
		parameters: rabbitMQParameters,
		forgets:    rabbitMQPrefetch,
	},
	"rabbitmq-power": {class: "rabbitmq", broker: rabbitMQForImage, parameters: rabbitMQParameters, onImage: true, forgets: rabbitMQPrefetch},
}

func rabbitMQParameters(addr, _ string) []string {
	host, port, _ := net.SplitHostPort(addr)
	return []string{"store.rabbitmq.host.name=" + host, "store.rabbitmq.host.port=" + port}
}

const failStore = "parked"

// configuration differs for each edition, in a way that makes a reload restart stores and processors.
// It ends with more artifacts.
func (k storeKind) configuration(lanes []lane, brokerAddr, backendAddr string, edition int, more string) []byte {
	address := fmt.Sprintf(`<address uri="http://%s/"><timeout><duration>%d</duration></timeout></address>`, backendAddr, endpointTimeout.Milliseconds())
	xml := fmt.Appendf(nil, `<definitions><messageStore name="%s" class="badger"/>
<endpoint name="backend">%[2]s</endpoint>
<endpoint name="bulk">%[2]s
<property name="%[3]s" scope="transport" action="remove"/><property name="%[4]s" scope="transport" action="remove"/>
</endpoint>
`, failStore, address, numberHeader, keyHeader)
	for _, lane := range lanes {
		endpoint := "backend"
		if lane.batch > 0 {
			endpoint = "bulk" // Headers that differ would end each batch.
		}
		xml = fmt.Appendf(xml, `<messageStore name="%[1]s" class="%[2]s">%[3]s</messageStore>
<proxy name="%[1]s"><target><inSequence><store messageStore="%[1]s"/></inSequence></target></proxy>
<messageProcessor name="%[1]s" class="forwarding" messageStore="%[1]s" targetEndpoint="%[5]s">%[4]s</messageProcessor>
`, lane.name, k.class,
			parameters(append(k.parameters(brokerAddr, lane.name), fmt.Sprintf("message.ttl=%dh", 1000+edition/2))...),
			parameters(lane.parameters(edition)...), endpoint)
	}
	return append(xml, more+"</definitions>"...)
}

func parameters(settings ...string) (xml string) {
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		xml += `<parameter name="` + name + `">` + value + `</parameter>`
	}
	return xml
}
