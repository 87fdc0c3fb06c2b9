package rabbitmq_test

import (
	"net"
	"testing"

	"github.com/esb/esb/sdk/sdktest"
	"github.com/esb/esb/stores/rabbitmq"
	"github.com/esb/esb/test/broker/brokertest"
)

func storeParams(b *brokertest.Broker) map[string]string {
	host, port, _ := net.SplitHostPort(b.Addr)
	return map[string]string{"store.rabbitmq.host.name": host, "store.rabbitmq.host.port": port}
}

func TestConformance(t *testing.T) {
	params := storeParams(brokertest.SharedRabbitMQ(t))
	sdktest.TestStore(t, rabbitmq.Plugin(), sdktest.StoreOptions{Params: func(string) map[string]string { return params }})
}
