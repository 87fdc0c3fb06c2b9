package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/internal/harness"
)

// topic is a name that no other test uses, for a topic and its group, and another client's view of them.
type topic struct {
	t      *testing.T
	broker *brokertest.Broker
	name   string
	client sarama.Client
	admin  sarama.ClusterAdmin
}

var topics atomic.Int64

func newTopic(t *testing.T, broker *brokertest.Broker) *topic {
	return &topic{t: t, broker: broker, name: fmt.Sprint("topic", topics.Add(1))}
}

func (k *topic) store(name string, params ...string) string {
	return store(name, "kafka", append([]string{"brokers=" + k.broker.Addr, "topic=" + k.name, "group=" + k.name}, params...)...)
}

func (k *topic) connect() {
	k.t.Helper()
	if k.client != nil {
		return
	}
	config := sarama.NewConfig()
	config.Producer.Return.Successes, config.Producer.Retry.Max = true, 100
	config.Metadata.AllowAutoTopicCreation, config.Metadata.Retry.Max = false, 40
	config.Admin.Timeout = harness.Patience / 3
	client, err := sarama.NewClient([]string{k.broker.Addr}, config)
	check(k.t, err)
	k.t.Cleanup(func() { _ = client.Close() })
	k.client = client
	k.admin, err = sarama.NewClusterAdminFromClient(client)
	check(k.t, err)
}

// create makes the topic, with one partition.
func (k *topic) create() {
	k.t.Helper()
	k.connect()
	check(k.t, k.admin.CreateTopic(k.name, &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1}, false))
}

func (k *topic) produce(value string, headers ...sarama.RecordHeader) {
	k.t.Helper()
	k.connect()
	producer, err := sarama.NewSyncProducerFromClient(k.client)
	check(k.t, err)
	defer producer.Close()
	_, _, err = producer.SendMessage(&sarama.ProducerMessage{Topic: k.name, Value: sarama.StringEncoder(value), Headers: headers})
	check(k.t, err)
}

// committed is the group's offset in partition 0, or -1.
func (k *topic) committed() (offset int64) {
	k.t.Helper()
	k.connect()
	await(k.t, "the group's offsets", func() bool {
		r, err := k.admin.ListConsumerGroupOffsets(k.name, map[string][]int32{k.name: {0}})
		if err != nil {
			return false
		}
		block := r.GetBlock(k.name, 0)
		if block == nil || block.Err != sarama.ErrNoError {
			return false
		}
		offset = block.Offset
		return true
	})
	return offset
}

func (k *topic) awaitCommitted(offset int64) {
	k.t.Helper()
	await(k.t, fmt.Sprint("the commit of offset ", offset), func() bool { return k.committed() == offset })
}

func (k *topic) awaitMembers(n int) {
	k.t.Helper()
	k.connect()
	await(k.t, fmt.Sprint("a settled group of ", n), func() bool {
		groups, err := k.admin.DescribeConsumerGroups([]string{k.name})
		return err == nil && len(groups) == 1 && groups[0].State == "Stable" && len(groups[0].Members) == n
	})
}

func TestFailedQueueRunsOnKafkaStores(t *testing.T) {
	t.Parallel()
	const queue, failed = "stock_message_queue", "failed_stock_message_queue"
	broker, shop := brokertest.SharedKafka(t), upBackend(t, refusing("B"))
	xml := replace(t, readFile(t, checkout(t, "examples/failed-queue/esb.xml")), "127.0.0.1:9000", shop.Addr)
	for _, name := range []string{queue, failed} {
		xml = replace(t, xml, `<messageStore name="`+name+`" class="badger"/>`, newTopic(t, broker).store(name, "partitions=1"))
	}
	b := newWasmBus(t)
	b.write("esb.xml", replace(t, xml, ">500<", ">20<"), 0o600)
	b.installStore("kafka")
	b.installSource(0, "--wasm", checkout(t, "examples/failed-queue"))
	b.start()
	b.awaitDepth(queue, 0)
	for _, body := range []string{"A", "B", "C"} {
		b.request(http.StatusAccepted, http.MethodPost, "/services/Stock", body)
	}
	requests := shop.awaitBodies("A", "B", "B", "B", "C")
	m := b.awaitStored(failed, "B")[0]
	if f := m.Failure; f == nil || f.Attempts != 3 || f.Status != 500 || f.Store != queue || m.ID != requests[1].Header.Get("ESB-Message-Id") {
		t.Fatalf("parked %+v with %+v", m, f)
	}
	b.awaitDepth(queue, 0)
	b.awaitState("forward_stock", "active")
}

func TestOneKafkaNodeOnlyAcceptsAndAnotherOnlyDelivers(t *testing.T) {
	t.Parallel()
	topic, shop := newTopic(t, brokertest.SharedKafka(t)), upBackend(t, nil)
	orders := topic.store("orders", "partitions=1")
	front := startWith(t, "kafka", orders, intake)
	front.awaitDepth("orders", 0)
	front.request(http.StatusAccepted, http.MethodPut, ordersPath+"/7?mode=a%20b", `{"zip":"01234"}`, "Content-Type", "application/json", "X-Trace", "t1")
	front.post("B")
	stored := front.awaitStored("orders", `{"zip":"01234"}`, "B")

	back := startWith(t, "kafka", orders, forwarder(shop))
	front.post("C")
	r := shop.awaitBodies(`{"zip":"01234"}`, "B", "C")[0]
	same(t, "the first request", []string{r.Method, r.Header.Get("Content-Type"), r.Header.Get("X-Trace"), r.Header.Get("ESB-Message-Id")},
		[]string{http.MethodPut, "application/json", "t1", stored[0].ID})
	back.request(http.StatusNotFound, http.MethodPost, ordersPath, "D")
	front.awaitDepth("orders", 0)
	// A member that only accepted would sit on partitions.
	topic.awaitMembers(1)
}

func TestAForeignKafkaRecordIsDeliveredAndADamagedOneIsParked(t *testing.T) {
	t.Parallel()
	topic, shop := newTopic(t, brokertest.SharedKafka(t)), upBackend(t, nil)
	topic.create()
	topic.produce("foreign")
	topic.produce("damaged", sarama.RecordHeader{Key: []byte("esb:record"), Value: []byte("\xff\x00 not ours")})
	topic.produce("behind it")
	b := startWith(t, "kafka", topic.store("orders"), forwarder(shop))
	if ids := header(shop.awaitBodies("foreign", "behind it"), "ESB-Message-Id"); ids[0] == "" || ids[0] == ids[1] {
		t.Errorf("the IDs are %q", ids)
	}
	if m := b.awaitStored("orders.failed", "damaged")[0]; m.Failure == nil || !strings.Contains(m.Failure.Error, "offset 1 ") {
		t.Errorf("parked with the failure %+v", m.Failure)
	}
	b.awaitDepth("orders", 0)
	b.awaitState("deliver", "active")
}
