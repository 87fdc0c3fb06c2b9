package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/build"
)

func TestWhatTheReleasesKafkaPluginLeftIsDelivered(t *testing.T) {
	t.Parallel()
	needTool(t, "to get the release's source", "git", "-C", checkout(t, "."), "cat-file", "-e", build.Release)
	released, err := build.Released(t.TempDir(), "cmd/esb-store-kafka")
	check(t, err)
	for _, offsets := range []string{"committed", "expired"} {
		t.Run(offsets, func(t *testing.T) {
			topic, shop := newTopic(t, brokertest.SharedKafka(t)), upBackend(t, nil)
			b := newBus(t, topic.store("orders"), intake, forwarder(shop))
			b.run(0, "plugin", "install", released)
			b.start()
			b.awaitDepth("orders", 0)
			b.post("A", "B")
			topic.awaitCommitted(2)
			b.control("deliver", "deactivate")
			b.awaitState("deliver", "deactivated")
			b.request(http.StatusAccepted, http.MethodPut, ordersPath, "C", "X-Trace", "t1")
			b.post("D")
			left := b.awaitStored("orders", "C", "D")
			b.stop()
			if offsets == "expired" {
				await(t, "the group to be deleted", func() bool { return topic.admin.DeleteConsumerGroup(topic.name) == nil })
			}

			// A node with no data of its own has only what is in Kafka.
			b = startWith(t, "kafka", topic.store("orders"), forwarder(shop))
			b.awaitState("deliver", "deactivated")
			b.awaitDepth("orders", 2)
			b.control("deliver", "activate")
			r := shop.awaitBodies("A", "B", "C", "D")[2]
			same(t, "the first request", []string{r.Method, r.Header.Get("X-Trace"), r.Header.Get("ESB-Message-Id")}, []string{http.MethodPut, "t1", left[0].ID})
			topic.awaitCommitted(4)
			if strings.Contains(b.Log(), "may be lost") {
				t.Error("a loss is reported")
			}
		})
	}
}
