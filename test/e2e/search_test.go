package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/internal/harness"
)

// browse returns what esb store browse prints as JSON.
func (b *bus) browse(args ...string) (page adminapi.Page) {
	b.t.Helper()
	check(b.t, json.Unmarshal([]byte(b.ask(append([]string{"store", "browse", "--json"}, args...)...)), &page))
	return page
}

func TestAnOperatorFindsAnOrderAndTheCausesOfFailures(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		if strings.Contains(r.Body, "4711") {
			http.Error(w, "no such customer", http.StatusUnprocessableEntity)
		} else {
			http.Error(w, "out of stock", http.StatusInternalServerError)
		}
	})
	b := startBus(t, badgerStore, intake, store("failed", "badger"),
		forwarder(shop, "max.delivery.attempts=1", "message.processor.failMessagesStore=failed"))
	b.post("Order 1", "Order 4711", "Order 2")
	b.awaitDepth("failed", 3)

	found := b.run(0, "store", "browse", "failed", "--text", "order 4711", "--since", "1h", "--admin", b.Admin)
	contains(t, found.String(), "PREVIEW", "Order 4711", "Found 1 in 3 messages")
	causes := b.run(0, "store", "failures", "failed", "--text", "order", "--admin", b.Admin)
	contains(t, causes.Stderr, "Found 3 failures in 3 messages")
	advice := regexp.MustCompile(`esb store replay (failed --cause \w+ --text order) --admin ` + b.Admin).FindStringSubmatch(causes.Stderr)
	if advice == nil {
		t.Fatalf("no command to replay: %v", causes)
	}
	var previews []string
	for _, m := range b.browse(strings.Fields(advice[1])...).Messages {
		previews = append(previews, m.Preview)
	}
	same(t, "the first cause's messages", previews, []string{"Order 1", "Order 2"})
	contains(t, b.run(2, "store", "browse", "failed", "--status", "42", "--admin", b.Admin).Stderr, "from 100 to 999")
}

func TestARetriedMessageShowsItsAttemptsAndKeepsThemWhenItIsParked(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, refusing("A"))
	b := startBus(t, badgerStore, intake, forwarder(shop, unlimited, "client.retry.interval=3600000"))
	b.post("A")
	var page adminapi.Page
	await(t, "the failed attempt", func() bool {
		page = b.browse("orders", "--status", "500")
		return len(page.Messages) == 1
	})
	id := page.Messages[0].ID
	contains(t, b.ask("store", "show", "orders", id), "Failed attempts:", "Last reply:  not this one")
	contains(t, b.run(0, "store", "failures", "orders", "--admin", b.Admin).Stderr, "esb store browse orders --cause")

	b.ask("store", "move", "orders", "--to", "orders.failed", id)
	f := b.browse("orders.failed").Messages[0].Failure
	if f.Attempts != 1 || f.Status != http.StatusInternalServerError || !strings.Contains(f.Reply, "not this one") {
		t.Errorf("it is parked with %+v", f)
	}
}

func TestALookAtABrokerSeesAllOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, plugin string
		broker       func(testing.TB) *brokertest.Broker
		// depths are those at which it looks, and showsUpTo the last at which it has to see all.
		depths    []int
		showsUpTo int
	}{
		{"Classic", "jms", brokertest.SharedActiveMQ, []int{150, 600, 1201}, 150},
		{"Artemis", "jms", brokertest.SharedArtemis, []int{1201}, 1201},
		{"RabbitMQ", "rabbitmq", brokertest.SharedRabbitMQ, []int{1201, 4500}, 1201},
		{"Kafka", "kafka", brokertest.SharedKafka, []int{1201}, 1201},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			var orders string
			if c.plugin == "kafka" {
				orders = newTopic(t, c.broker(t)).store("orders", "partitions=3")
			} else {
				orders = newQueue(c.plugin, c.broker(t)).store("orders")
			}
			b := startWith(t, c.plugin, orders, intake)
			held := 0
			for _, depth := range c.depths {
				b.postOrders(held, depth)
				held = depth
				seen, partial := b.searchInPages("orders", "order")
				t.Logf("of %d it shows %d: %s", depth, seen, partial)
				if seen == 0 || seen < depth && partial == "" || depth <= c.showsUpTo && (seen != depth || partial != "") {
					t.Errorf("of %d it shows %d, and says %q", depth, seen, partial)
				}
				failures := b.run(0, "store", "failures", "orders", "--admin", b.Admin)
				if says := strings.Contains(failures.Stderr, "There may be others"); says != (partial != "") {
					t.Errorf("with %d: %v", depth, failures)
				}
			}
		})
	}
}

// postOrders sends the orders from one number up to another, in no order.
func (b *bus) postOrders(from, to int) {
	const senders = 16
	var sending sync.WaitGroup
	for first := range senders {
		sending.Go(func() {
			for n := from + first; n < to; n += senders {
				if !b.offer(fmt.Sprint("order ", n)) {
					b.t.Errorf("order %d was refused", n)
				}
			}
		})
	}
	sending.Wait()
}

// searchInPages counts the matches, and fails if one comes twice.
func (b *bus) searchInPages(store, text string) (matches int, partial string) {
	b.t.Helper()
	seen := map[string]bool{}
	for page := b.browse(store, "--text", text, "--limit", "500"); ; page = b.browse(store, "--text", text, "--limit", "500", "--after", page.Next) {
		for _, m := range page.Messages {
			if seen[m.ID] {
				b.t.Fatalf("%s comes twice", m.Preview)
			}
			seen[m.ID] = true
		}
		if page.Next == "" {
			return len(seen), page.Partial
		}
	}
}
