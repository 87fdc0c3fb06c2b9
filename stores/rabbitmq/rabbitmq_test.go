package rabbitmq_test

import (
	"errors"
	"fmt"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/rabbitmq"
)

func TestAWriteToADeletedQueueIsNotLost(t *testing.T) {
	q := newQueue(t)
	store := q.open()
	q.write(store, "before")
	_, err := q.channel().QueueDelete(q.name, false, false, false)
	must(t, err)
	q.write(store, "after")
	q.lease(q.consume(store), "after")
}

func TestAMessageThatIsTooLargeFailsAloneAndNamesTheLimit(t *testing.T) {
	q := newQueue(t)
	store := q.open()
	huge := &sdk.Record{ID: "huge", Body: make([]byte, 17<<20)}
	// The broker refuses the first, and the store itself the second.
	for range 2 {
		results := store.Append(t.Context(), []*sdk.Record{{ID: "a"}, {ID: "b"}, huge, {ID: "c"}})
		tooLarge, _ := errors.AsType[*sdk.TooLargeError](results[2])
		if errors.Join(results[0], results[1], results[3]) != nil || tooLarge == nil || tooLarge.Limit != 16<<20 {
			t.Fatalf("got %v", results)
		}
		contains(t, results[2].Error(), "max_message_size")
	}
	q.write(store, "last")
	q.lease(q.consume(store), "a", "b", "c", "a", "b", "c", "last")
}

func TestTwoAlikeMessagesWithNoIDAreNotTakenForARepeat(t *testing.T) {
	q := newQueue(t)
	store := q.open()
	q.depth(store)
	channel := q.channel()
	for range 2 {
		must(t, channel.Publish("", q.name, false, false, amqp091.Publishing{Body: []byte("one teapot")}))
	}
	consumer := q.consume(store)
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

func TestARefusedPermissionIsNamedWithWhatToGrant(t *testing.T) {
	q := newQueue(t)
	as := func(user string) browsable { return q.open("store.rabbitmq.username=" + user) }
	write := func(store sdk.Store) string {
		return fmt.Sprint(store.Append(t.Context(), []*sdk.Record{{ID: "a"}})[0])
	}
	contains(t, write(as("no-configure")), q.name, "grant the user the configure permission")
	contains(t, write(as("no-write")), "amq.default", "grant the user the write permission")

	store := as("no-read")
	_, err := store.Consume(t.Context(), sdk.ConsumerConfig{})
	contains(t, fmt.Sprint(err), q.name, "grant the user the read permission")
	contains(t, q.depth(store).Warning, "grant the user the read permission")
}

func TestEachParameterThatGivesUpDurabilityIsARisk(t *testing.T) {
	plugin := rabbitmq.Plugin()
	inbound := sdk.Description{Params: plugin.Inbound.Params}
	for param, value := range map[string]string{
		"rabbitmq.queue.durable": "false", "rabbitmq.queue.auto.delete": "true", "rabbitmq.queue.exclusive": "true", "rabbitmq.exchange.durable": "false",
	} {
		params, _ := inbound.Resolve(map[string]string{"rabbitmq.queue.name": "orders", param: value})
		if found := plugin.CheckInbound(params); len(found) != 1 || found[0].Code != sdk.Risk || found[0].Param != param {
			t.Errorf("%s=%s gives %+v", param, value, found)
		}
	}
}
