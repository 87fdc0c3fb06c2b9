package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/esb/esb/test/broker/brokertest"
)

const (
	trackedKey   = "order-4711"
	trackedOrder = `{"order": "` + trackedKey + `"}`
)

func TestABusinessKeySurvivesAQueue(t *testing.T) {
	onEachBroker(t, false, func(t *testing.T, q queue) {
		businessKeySurvives(t, q.plugin, q.store("orders", byOrder))
	})
}

func TestABusinessKeySurvivesKafka(t *testing.T) {
	t.Parallel()
	businessKeySurvives(t, "kafka", newTopic(t, brokertest.SharedKafka(t)).store("orders", "partitions=1", byOrder))
}

// businessKeySurvives parks an order in a store with no track.key, so its key has come through the broker.
// So has its trace.
func businessKeySurvives(t *testing.T, plugin, orders string) {
	shop := upBackend(t, refusing(trackedOrder))
	b := startTraced(t, plugin, orders, store("failed", "memory"), intake,
		forwarder(shop, "max.delivery.attempts=1", "message.processor.failMessagesStore=failed"))
	b.postOrder("Orders", trackedOrder)
	found := b.awaitStories(trackedKey, "parked: stored orders, failed orders 500, parked failed 500")
	contains(t, found.Partial, "only its own events")
	listed, err := b.API(http.MethodGet, "/stores/failed/messages?key="+trackedKey)
	check(t, err)
	contains(t, string(listed), found.Messages[0].ID)
	b.awaitCallerInTraceOf(shop.Requests()[0])
	if strings.Contains(strings.ToLower(string(listed)), "traceparent") {
		t.Errorf("an operator is shown the trace in %s", listed)
	}
	if headers := fmt.Sprint(shop.Requests()[0].Header); strings.Contains(headers, trackedKey) || strings.Contains(strings.ToLower(headers), "record") {
		t.Errorf("the backend got the headers %s", headers)
	}
}

func TestAMessageThatIsSentToAQueueLeavesItsBusinessKeyBehind(t *testing.T) {
	t.Parallel()
	q := newQueue("jms", brokertest.SharedActiveMQ(t))
	b := startTraced(t, "jms", store("orders", "memory", byOrder), intake,
		processor("deliver", "sampling", "orders", "interval=0", "sequence=out"), `<sequence name="out">`+q.send()+`</sequence>`)
	b.postOrder("Orders", trackedOrder)
	b.awaitStories(trackedKey, "delivered: stored orders, delivered orders")
	got := q.Java().Receive("queue://"+q.name, 1)[0]
	// A record in esbRecord would hold the key in Base64.
	if got.Text != trackedOrder || got.Properties["esbRecord"] != nil || strings.Contains(fmt.Sprint(got.Properties), trackedKey) {
		t.Errorf("Java got %+v", got)
	}
	if got.Properties["traceparent"] == nil {
		t.Errorf("Java got no traceparent in %+v", got)
	}
}
