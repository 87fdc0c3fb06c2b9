package brokertest

import (
	"context"
	"testing"

	"github.com/esb/esb/test/broker/launch"
)

var sharedQpid shared

// SharedQpid is like [SharedKafka]. See [launch.Qpid] for its user and virtual host.
// Its limit on a message's size is RabbitMQ's, 16 MiB.
func SharedQpid(t testing.TB) *Broker {
	t.Helper()
	return sharedQpid.get(t, qpid("qpid.max_message_size=16777216"))
}

func qpid(settings ...string) prepare {
	return func(dir string) (*launch.Broker, error) {
		return launch.Qpid(context.Background(), dir, 0, settings...)
	}
}

// MessageBrokerURL is WSO2 Message Broker's form of the address of a Qpid or a RabbitMQ.
func (b *Broker) MessageBrokerURL() string {
	return "amqp://admin:admin@clientID/carbon?brokerlist='tcp://" + b.Addr + "'"
}

// RestartRabbitMQ stops a RabbitMQ, and starts it on the same data with more lines of rabbitmq.conf.
func (b *Broker) RestartRabbitMQ(confLines ...string) {
	b.t.Helper()
	b.Stop()
	require(b.t, launch.AddRabbitMQSettings(b.server, confLines...))
	b.Start()
}
