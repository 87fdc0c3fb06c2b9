package jms_test

import (
	"testing"

	"github.com/esb/esb/sdk/sdktest"
	"github.com/esb/esb/stores/jms"
	"github.com/esb/esb/test/broker/brokertest"
)

func conform(t *testing.T, params map[string]string) {
	sdktest.TestStore(t, jms.Plugin(), sdktest.StoreOptions{Params: func(string) map[string]string { return params }})
}

func TestConformanceOnActiveMQ(t *testing.T) {
	conform(t, map[string]string{"java.naming.provider.url": "tcp://" + brokertest.SharedActiveMQ(t).Addr})
}

func TestConformanceOnActiveMQ6(t *testing.T) {
	conform(t, map[string]string{"java.naming.provider.url": "failover:(tcp://" + brokertest.ActiveMQ6(t).Addr + ")"})
}

func TestConformanceWithMessageBrokersURL(t *testing.T) {
	conform(t, map[string]string{"connectionfactory.QueueConnectionFactory": messageBrokerURL(brokertest.SharedRabbitMQ(t))})
}

func messageBrokerURL(b *brokertest.Broker) string {
	return "amqp://admin:admin@clientID/carbon?brokerlist='tcp://" + b.Addr + "'"
}
