package jms_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
	"github.com/esb/esb/stores/jms"
	"github.com/esb/esb/test/broker/brokertest"
)

func TestConformanceOnQpid(t *testing.T) {
	params := map[string]string{"connectionfactory.QueueConnectionFactory": brokertest.SharedQpid(t).MessageBrokerURL()}
	sdktest.TestStore(t, jms.Plugin(), sdktest.StoreOptions{Params: func(string) map[string]string { return params }})
}

// withDestination adds the destination that has the test's name.
func withDestination(t *testing.T, more params) params {
	all := params{"transport.jms.Destination": t.Name()}
	maps.Copy(all, more)
	return all
}

func amqpChannel(t *testing.T, b *brokertest.Broker) *amqp091.Channel {
	t.Helper()
	conn, err := amqp091.Dial("amqp://admin:admin@" + b.Addr + "/carbon")
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	must(t, err)
	return channel
}

func firstLease(t *testing.T, consumer sdk.Consumer) sdk.Lease {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	leases, err := consumer.Receive(ctx, 1)
	must(t, err)
	return leases[0]
}

func TestQpidKeepsAMessageForItsTimeToLive(t *testing.T) {
	qpid := brokertest.SharedQpid(t)
	living := &sdk.Record{Body: []byte("for an hour"), Headers: []sdk.Header{{Name: "JMS_TIME_TO_LIVE", Value: "3600000"}}}
	must(t, errors.Join(openSink(t, qpid.MessageBrokerURL(), withDestination(t, nil)).Append(t.Context(), []*sdk.Record{living, {Body: []byte("for good")}})...))
	consumer, err := openSource(t, qpid.MessageBrokerURL(), withDestination(t, nil)).Consume(t.Context(), sdk.ConsumerConfig{})
	must(t, err)
	r := firstLease(t, consumer).Record
	if string(r.Body) != "for an hour" || time.Since(r.StoredAt).Abs() > time.Hour {
		t.Errorf("got %q, of %v", r.Body, r.StoredAt)
	}
}

func TestQpidHonoursASelector(t *testing.T) {
	for name, params := range map[string]map[string]string{
		"queue": {},
		"topic": {"transport.jms.DestinationType": "topic"},
		"subscription": {
			"transport.jms.DestinationType": "topic", "transport.jms.SubscriptionDurable": "true", "transport.jms.DurableSubscriberName": "selective",
		},
	} {
		t.Run(name, func(t *testing.T) {
			qpid := brokertest.SharedQpid(t)
			sender := openSink(t, qpid.MessageBrokerURL(), withDestination(t, params))
			params["transport.jms.MessageSelector"] = "size > 1"
			consumer, err := openSource(t, qpid.MessageBrokerURL(), withDestination(t, params)).Consume(t.Context(), sdk.ConsumerConfig{})
			must(t, err)
			for _, size := range []string{"1", "2"} {
				property := sdk.Property{Name: "JMS_MSG_P_size", Type: "INTEGER", Value: size}
				must(t, sender.Append(t.Context(), []*sdk.Record{{Body: []byte(size), Properties: []sdk.Property{property}}})[0])
			}
			if got := firstLease(t, consumer).Record.Body; string(got) != "2" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestAFullQueueOnQpidRefusesWritesAndHasAllThatItAccepted(t *testing.T) {
	for _, policy := range []string{"reject", "producer_flow_control"} {
		t.Run(policy, func(t *testing.T) {
			qpid := brokertest.SharedQpid(t)
			channel := amqpChannel(t, qpid)
			_, err := channel.QueueDeclare(t.Name(), true, false, false, false, amqp091.Table{"qpid.max_count": int32(3), "qpid.policy_type": policy})
			must(t, err)
			sender := openSink(t, qpid.MessageBrokerURL(), withDestination(t, nil))
			accepted := 0
			// A producer may go on for a while after it has been asked to stop.
			for ; accepted < 100; accepted++ {
				err = sender.Append(t.Context(), []*sdk.Record{{Body: []byte("a")}})[0]
				if err != nil {
					break
				}
				time.Sleep(100 * time.Millisecond)
			}
			q, declareErr := channel.QueueDeclarePassive(t.Name(), false, false, false, false, nil)
			must(t, declareErr)
			if !errors.Is(err, sdk.ErrFull) || q.Messages != accepted {
				t.Errorf("%d were accepted before %v, and the queue holds %d", accepted, err, q.Messages)
			}
		})
	}
}

func TestAStoreOnRabbitMQHasAQuorumQueueUnderMessageBrokersURL(t *testing.T) {
	rabbitMQ := brokertest.SharedRabbitMQ(t)
	plugin := jms.Plugin()
	params, _ := plugin.Resolve(map[string]string{"java.naming.provider.url": rabbitMQ.MessageBrokerURL()})
	store, err := plugin.OpenStore(t.Context(), sdk.StoreConfig{Name: t.Name(), Params: params, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	defer store.Close()
	must(t, store.Append(t.Context(), []*sdk.Record{{ID: "a"}})[0])
	// The broker refuses a declaration that differs.
	_, err = amqpChannel(t, rabbitMQ).QueueDeclare(t.Name()+"_Queue", true, false, false, false,
		amqp091.Table{"x-queue-type": "quorum", "x-delivery-limit": -1, "x-consumer-timeout": int64(31536000000)})
	must(t, err)
}
