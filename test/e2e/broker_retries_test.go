package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/internal/harness"
)

func TestRetriesOnABrokerSurviveAKill(t *testing.T) {
	onEachBroker(t, false, func(t *testing.T, q queue) {
		retriesSurviveAKill(t, q.plugin, q.store("orders"))
	})
}

func TestRetriesOnKafkaSurviveAKill(t *testing.T) {
	t.Parallel()
	retriesSurviveAKill(t, "kafka", newTopic(t, brokertest.SharedKafka(t)).store("orders", "partitions=1", "session.timeout=3s"))
}

func retriesSurviveAKill(t *testing.T, plugin, orders string) {
	var mended atomic.Bool
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		if r.Body == "bad" || r.Body == "a1" && !mended.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	b := startWith(t, plugin, orders, intake, store("parked", "badger"), endpoint("shop", shop.URL()),
		processor("deliver", "forwarding", "orders", "target.endpoint=shop", "interval=0", "retry.schedule=20ms, 3s", "message.processor.failMessagesStore=parked"))
	b.awaitDepth("orders", 0)
	b.post("bad")
	await(t, "the second attempt to be saved with its wait", func() bool {
		files, _ := filepath.Glob(filepath.Join(b.Dir, ".esb/data/attempts/*"))
		return slices.ContainsFunc(files, func(file string) bool {
			content, _ := os.ReadFile(file)
			return strings.Contains(string(content), `\"count\":2`) && strings.Contains(string(content), `\"until\"`)
		})
	})
	b.kill()
	b.start()
	if failure := b.awaitStored("parked", "bad")[0].Failure; failure.Attempts != 3 {
		t.Errorf("the failure is %+v", failure)
	}
	same(t, "the attempts", header(shop.Requests(), "ESB-Attempt"), []string{"1", "2", "3"})
	b.awaitDepth("orders", 0)
	b.stop()

	b.configure(orders, intake, forwarder(shop, unlimited, "retry.mode=deferred", "client.retry.interval=200", "ordering.key=$trp:Key"))
	b.start()
	for _, body := range []string{"a1", "a2", "b1", "a3", "b2"} {
		b.request(http.StatusAccepted, http.MethodPost, ordersPath, body, "Key", body[:1])
	}
	await(t, "the healthy key", func() bool { return slices.Contains(shop.Bodies(), "b2") })
	b.awaitDepth("orders", 0)
	b.awaitStored("orders.deferred", "a1", "a2", "a3")
	b.kill()
	b.start()
	b.request(http.StatusAccepted, http.MethodPost, ordersPath, "a4", "Key", "a")
	b.awaitDepth("orders.deferred", 4)
	b.awaitDepth("orders", 0)
	check(t, b.KillPlugin("badger"))
	mended.Store(true)
	b.awaitDepth("orders.deferred", 0)
	ofA := slices.DeleteFunc(shop.Bodies(), func(body string) bool { return body[0] != 'a' })
	same(t, fmt.Sprint("the order of ", ofA), slices.Compact(ofA), []string{"a1", "a2", "a3", "a4"})
}
