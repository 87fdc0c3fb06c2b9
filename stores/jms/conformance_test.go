package jms_test

import (
	"log/slog"
	"strconv"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/sdk"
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

func TestConformanceOnArtemis(t *testing.T) {
	conform(t, map[string]string{"java.naming.provider.url": "tcp://" + brokertest.SharedArtemis(t).Addr})
}

func TestConformanceWithMessageBrokersURL(t *testing.T) {
	conform(t, map[string]string{"connectionfactory.QueueConnectionFactory": messageBrokerURL(brokertest.SharedRabbitMQ(t))})
}

func messageBrokerURL(b *brokertest.Broker) string {
	return "amqp://admin:admin@clientID/carbon?brokerlist='tcp://" + b.Addr + "'"
}

func TestOrderSurvivesConsumersThatEachGiveBackLess(t *testing.T) {
	plugin := jms.Plugin()
	params, _ := plugin.Resolve(map[string]string{"java.naming.provider.url": "tcp://" + brokertest.SharedActiveMQ(t).Addr})
	store, err := plugin.OpenStore(t.Context(), sdk.StoreConfig{Name: t.Name(), Params: params, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	defer store.Close()
	for i := range 300 {
		must(t, store.Append(t.Context(), []*sdk.Record{{ID: strconv.Itoa(i)}})[0])
	}
	for _, wanted := range []int{150, 40, 1, 90, 3, 300} {
		consumer, err := store.Consume(t.Context(), sdk.ConsumerConfig{Ordered: true})
		must(t, err)
		for n := 0; n < wanted; {
			leases, err := consumer.Receive(t.Context(), wanted-n)
			must(t, err)
			for _, lease := range leases {
				if lease.Record.ID != strconv.Itoa(n) {
					t.Fatalf("the consumer that wants %d got %s in place %d", wanted, lease.Record.ID, n)
				}
				n++
			}
		}
		must(t, consumer.Close())
	}
	if depth, err := store.(sdk.Counter).Count(t.Context()); err != nil || !depth.AtLeast || depth.Messages < 200 || depth.Messages > 300 {
		t.Errorf("the depth of 300 is %+v, %v; want a floor that says so", depth, err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAMessageThatRabbitMQRejectsIsNotAccepted(t *testing.T) {
	broker, plugin := brokertest.SharedRabbitMQ(t), jms.Plugin()
	conn, err := amqp091.Dial("amqp://" + broker.Addr + "/carbon")
	must(t, err)
	defer conn.Close()
	channel, err := conn.Channel()
	must(t, err)
	_, err = channel.QueueDeclare("short_Queue", true, false, false, false, amqp091.Table{"x-queue-type": "quorum", "x-max-length": 5, "x-overflow": "reject-publish"})
	must(t, err)
	params, _ := plugin.Resolve(map[string]string{"java.naming.provider.url": messageBrokerURL(broker)})
	store, err := plugin.OpenStore(t.Context(), sdk.StoreConfig{Name: "short", Params: params, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	defer store.Close()
	var accepted int64
	for range 20 {
		if store.Append(t.Context(), []*sdk.Record{{ID: "a"}})[0] == nil {
			accepted++
		}
	}
	if depth, err := store.(sdk.Counter).Count(t.Context()); err != nil || accepted == 20 || depth.Messages < accepted {
		t.Errorf("%d were accepted, and the queue holds %d (%v)", accepted, depth.Messages, err)
	}
}
