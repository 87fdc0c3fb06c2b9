package e2e

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/IBM/sarama"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
)

func TestAKafkaTopicsLimitAndRisksReachTheCallerAndTheOperator(t *testing.T) {
	t.Parallel()
	topic, shop := newTopic(t, brokertest.SharedKafka(t)), upBackend(t, nil)
	topic.connect()
	check(t, topic.admin.CreateTopic(topic.name, &sarama.TopicDetail{
		NumPartitions: 1, ReplicationFactor: 1, ConfigEntries: map[string]*string{"max.message.bytes": new("10000")},
	}, false))
	b := startWith(t, "kafka", topic.store("orders"), intake, forwarder(shop))
	b.awaitDepth("orders", 0)
	b.post("A")
	r := b.request(http.StatusRequestEntityTooLarge, http.MethodPost, ordersPath, strings.Repeat("x", 20000))
	contains(t, r.body, "10000")
	b.post("B")
	shop.awaitBodies("A", "B")
	for _, risk := range []string{"retention.ms=604800000, and needs -1", "a replication factor of 1, and needs 3"} {
		contains(t, b.ask("store", "ls"), risk)
		b.awaitLog(risk)
	}
}

func TestAFrozenKafkaNodeBeginsNothingOnceAnotherHasTakenOver(t *testing.T) {
	needLinux(t)
	topic := newTopic(t, brokertest.SharedKafka(t))
	frozen := make(chan struct{})
	var first atomic.Bool
	shop := upBackend(t, func(http.ResponseWriter, harness.Request) {
		if first.CompareAndSwap(false, true) {
			<-frozen
		}
	})
	node := func(path string) *bus {
		return startWith(t, "kafka", topic.store("orders", "session.timeout=3s"), intake, replace(t, forwarder(shop, inactive), "/shop", path))
	}
	a := node("/a")
	a.awaitDepth("orders", 0)
	bodies := numbered(20)
	a.post(bodies...)
	a.control("deliver", "activate")
	shop.await(1)
	// The answer then waits in the socket, and the other messages in the node's memory.
	thaw, err := a.Freeze()
	stopped := harness.Until(a.IsFrozen)
	close(frozen)
	t.Cleanup(thaw)
	check(t, err)
	if !stopped {
		t.Fatal("the node did not stop")
	}

	b := node("/b")
	want := slices.Concat(bodies[:1], bodies)
	shop.awaitBodies(want...)
	b.awaitDepth("orders", 0)
	// The core wakes first, so the plugin cannot warn it in time.
	check(t, syscall.Kill(a.PID(), syscall.SIGCONT))
	shop.staysAt(len(want))
	thaw()
	topic.awaitMembers(2)
	a.post("last")
	shop.awaitBodies(append(want, "last")...)
}

func TestAKafkaNodeHoldsFewOfTheLargeMessagesThatWait(t *testing.T) {
	needLinux(t)
	if build.Race {
		t.Skip("the race detector's own memory would hide the bound")
	}
	const small, large, size = 100, 200, 2 << 20
	topic := newTopic(t, brokertest.SharedKafka(t))
	orders := topic.store("orders", "partitions=100")
	front := startWith(t, "kafka", orders, intake)
	front.awaitDepth("orders", 0)
	front.post(numbered(small)...)
	front.post(slices.Repeat([]string{strings.Repeat("x", size)}, large)...)
	front.stop()

	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		if len(r.Body) == size {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	b := startWith(t, "kafka", orders, forwarder(shop, unlimited, "client.retry.interval=200"))
	await(t, "attempts at a large message", func() bool {
		return len(slices.DeleteFunc(shop.Bodies(), func(body string) bool { return len(body) != size })) >= 15
	})
	b.ask("store", "browse", "orders")
	used, err := b.AnonymousMemory()
	check(t, err)
	t.Logf("%d MiB wait, and the node takes %d MiB", large*size>>20, used>>20)
	if used > 300<<20 {
		t.Error("the node takes more than 300 MiB")
	}
}
