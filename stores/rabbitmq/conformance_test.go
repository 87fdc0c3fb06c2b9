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
	q := queueOn(t, brokertest.SharedRabbitMQ(t))
	channel := q.channel()
	sdktest.TestStore(t, rabbitmq.Plugin(), sdktest.StoreOptions{Params: func(name string) map[string]string {
		// This is the queue that esb would declare, without the wait before its first write.
		if _, err := channel.QueueDeclare(name, true, false, false, false, unlimited); err != nil {
			t.Error(err)
		}
		return storeParams(q.broker)
	}})
}
