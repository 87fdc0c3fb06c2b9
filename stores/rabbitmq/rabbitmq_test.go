package rabbitmq_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/rabbitmq"
	"github.com/esb/esb/test/broker/brokertest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns a store with the test's name, and another client's channel to its broker.
func open(t *testing.T) (sdk.Store, *amqp091.Channel) {
	broker, plugin := brokertest.SharedRabbitMQ(t), rabbitmq.Plugin()
	conn, err := amqp091.Dial("amqp://" + broker.Addr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	must(t, err)
	params, _ := plugin.Resolve(storeParams(broker))
	store, err := plugin.OpenStore(t.Context(), sdk.StoreConfig{Name: t.Name(), Params: params, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store, channel
}

// take leases the oldest record and gives it back.
func take(t *testing.T, store sdk.Store) *sdk.Record {
	t.Helper()
	consumer, err := store.Consume(t.Context(), sdk.ConsumerConfig{Ordered: true})
	must(t, err)
	defer consumer.Close()
	leases, err := consumer.Receive(t.Context(), 1)
	must(t, err)
	return leases[0].Record
}

func TestAQuorumQueueDoesNotDropAMessageThatIsOftenGivenBack(t *testing.T) {
	store, channel := open(t)
	_, err := channel.QueueDeclare(t.Name(), true, false, false, false, amqp091.Table{"x-queue-type": "quorum"})
	must(t, err)
	must(t, store.Append(t.Context(), []*sdk.Record{{ID: "stuck"}})[0])
	for range 30 {
		if got := take(t, store); got.ID != "stuck" {
			t.Fatalf("got %q", got.ID)
		}
		_, err = store.(sdk.Browser).Browse(t.Context(), "", 10)
	}
	if err == nil || !strings.Contains(err.Error(), "quorum") {
		t.Errorf("browsing gave %v; want it refused", err)
	}
}

func TestAWriteToADeletedQueueIsNotLost(t *testing.T) {
	store, channel := open(t)
	must(t, store.Append(t.Context(), []*sdk.Record{{ID: "before"}})[0])
	_, err := channel.QueueDelete(t.Name(), false, false, false)
	must(t, err)
	must(t, store.Append(t.Context(), []*sdk.Record{{ID: "after"}})[0])
	if got := take(t, store); got.ID != "after" {
		t.Errorf("got %q", got.ID)
	}
}

func TestAMessageThatTheBrokerRefusesFailsAlone(t *testing.T) {
	store, _ := open(t)
	results := store.Append(t.Context(), []*sdk.Record{{ID: "a"}, {ID: "huge", Body: make([]byte, 17<<20)}, {ID: "b"}})
	if results[0] != nil || results[1] == nil || errors.Is(results[1], sdk.ErrUnavailable) || results[2] != nil {
		t.Errorf("got %v", results)
	}
}

func TestTwoAlikeMessagesWithNoIDAreNotTakenForARepeat(t *testing.T) {
	store, channel := open(t)
	_, err := store.(sdk.Counter).Count(t.Context())
	must(t, err)
	for range 2 {
		must(t, channel.Publish("", t.Name(), false, false, amqp091.Publishing{Body: []byte("one teapot")}))
	}
	consumer, err := store.Consume(t.Context(), sdk.ConsumerConfig{})
	must(t, err)
	var ids []string
	for len(ids) < 2 {
		leases, err := consumer.Receive(t.Context(), 1)
		must(t, err)
		ids = append(ids, leases[0].Record.ID)
	}
	if ids[0] == ids[1] {
		t.Errorf("both have the ID %q", ids[0])
	}
}
