package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/IBM/sarama"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/internal/harness"
)

const (
	kafkaConsumer = "org.wso2.carbon.inbound.kafka.KafkaMessageConsumer"
	sendToShop    = `<property name="OUT_ONLY" value="true"/><send><endpoint key="shop"/></send>`
	rollBack      = `<property name="SET_ROLLBACK_ONLY" value="true" scope="axis2"/>`
)

// inbound is an inbound endpoint with the topic's name, its two sequences and the endpoint "shop".
func (k *topic) inbound(shop *backend, mediators, onError string, params ...string) string {
	params = append([]string{
		"bootstrap.servers=" + k.broker.Addr, "group.id=" + k.name, "topic.name=" + k.name,
		"contentType=application/json", "auto.offset.reset=earliest", "session.timeout.ms=6000",
	}, params...)
	return fmt.Sprintf(`<inboundEndpoint name=%q sequence="take" onError="failed" class=%q><parameters>%s</parameters></inboundEndpoint>
		<sequence name="take">%s</sequence><sequence name="failed">%s</sequence>%s`,
		k.name, kafkaConsumer, parameters(params...), mediators, onError, endpoint("shop", shop.URL()))
}

func TestARolledBackKafkaRecordIsCommittedOnlyAfterItSucceeds(t *testing.T) {
	t.Parallel()
	topic, gate := newTopic(t, brokertest.SharedKafka(t)), newGate(t)
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		if r.N == 1 {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		gate.wait()
	})
	topic.create()
	topic.produce(`{"n":1}`)
	topic.produce(`{"n":2}`)
	b := startWith(t, "kafka", topic.inbound(shop, sendToShop, rollBack, "failure.retry.count=-1", "failure.retry.interval=20"))
	shop.awaitBodies(`{"n":1}`, `{"n":1}`)
	shop.staysAt(2)
	if at := topic.committed(); at > 0 {
		t.Fatalf("offset %d was committed before any success", at)
	}
	b.awaitState(topic.name, "active")

	gate.open()
	shop.awaitBodies(`{"n":1}`, `{"n":1}`, `{"n":2}`)
	topic.awaitCommitted(2)
}

func TestASkippedKafkaRecordStaysSkipped(t *testing.T) {
	t.Parallel()
	topic, shop := newTopic(t, brokertest.SharedKafka(t)), upBackend(t, nil)
	topic.create()
	topic.produce(`{"n":1}`)
	topic.produce(`{"n":`)
	b := startWith(t, "kafka", topic.inbound(shop, `<property name="n" expression="json-eval($.n)"/>`+sendToShop,
		`<log level="custom"><property name="note"
			expression="concat('skipping/', $ctx:ERROR_CODE, '/', $ctx:topic, '/', $ctx:partitionNo, '/', $ctx:offset, '/')"/></log><drop/>`))
	b.awaitLog("skipping/601000/" + topic.name + "/0/1/")
	b.stop()
	if n := strings.Count(b.Log(), "skipping/"); n != 1 {
		t.Errorf("onError ran %d times", n)
	}

	b.start()
	topic.produce(`{"n":3}`)
	shop.awaitBodies(`{"n":1}`, `{"n":3}`)
	if strings.Contains(b.Log(), "skipping/") {
		t.Error("onError ran again after the restart")
	}
}

func TestAKafkaRecordWhoseFaultIsNotHandledIsParked(t *testing.T) {
	t.Parallel()
	topic, shop := newTopic(t, brokertest.SharedKafka(t)), upBackend(t, refusing(`"B"`))
	topic.create()
	const trace, producersSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	for _, body := range []string{`"A"`, `"B"`, `"C"`} {
		topic.produce(body, sarama.RecordHeader{Key: []byte("traceparent"), Value: []byte("00-" + trace + "-" + producersSpan + "-01")})
	}
	b := startTraced(t, "kafka", topic.inbound(shop, sendToShop, "<log/>"))
	for _, parent := range header(shop.awaitBodies(`"A"`, `"B"`, `"C"`), "traceparent") {
		if !strings.Contains(parent, trace) || strings.Contains(parent, producersSpan) {
			t.Errorf("the backend got the parent %q, which is no span of esb's in the producer's trace", parent)
		}
	}
	if m := b.awaitStored(topic.name+".failed", `"B"`)[0]; m.Failure == nil || !strings.Contains(m.Failure.Error, "500") {
		t.Errorf("parked with the failure %+v", m.Failure)
	}
	topic.awaitCommitted(3)
}

// It keeps a CPU busy, so it does not run beside others.
func TestEndlessRedeliveryFromKafkaGrowsNothing(t *testing.T) {
	needLinux(t)
	const rounds, each = 10, 400
	topic, shop := newTopic(t, brokertest.SharedKafka(t)), upBackend(t, statuses(http.StatusInternalServerError))
	topic.create()
	for n := range 10 {
		// Large enough that keeping a copy for each redelivery would show.
		topic.produce(fmt.Sprintf(`{"n":%d,"pad":%q}`, n, strings.Repeat("x", 16<<10)))
	}
	b := newBus(t, proxy("Echo", "<respond/>"),
		topic.inbound(shop, sendToShop, rollBack, "failure.retry.count=-1", "failure.retry.interval=1"))
	// Heaps that are still filling up to their first collections would look like a leak.
	b.Env = []string{"GOGC=25"}
	b.installStore("kafka")
	b.start()

	// The least of several readings leaves out garbage that is only waiting to be collected.
	var memory []int64
	var files []int
	for round := range rounds {
		awaitProgress(t, "redeliveries", (round+1)*each, func() int { return len(shop.Requests()) })
		b.request(http.StatusOK, http.MethodPost, "/services/Echo", "x")
		bytes, err := b.AnonymousMemory()
		check(t, err)
		open, err := b.OpenFiles()
		check(t, err)
		memory, files = append(memory, bytes), append(files, open)
	}
	t.Logf("memory %v, open files %v", memory, files)
	if early, late := min(memory[2], memory[3], memory[4]), min(memory[7], memory[8], memory[9]); late > early+early/4 {
		t.Errorf("memory grew: %v", memory)
	}
	if min(files[8], files[9]) > files[2]+4 {
		t.Errorf("connections grew: %v", files)
	}
	if at := topic.committed(); at > 0 {
		t.Errorf("offset %d was committed", at)
	}

	// Go answers SIGQUIT with a list of its goroutines.
	check(t, endWithPlugins(b.ESB, func() error { return syscall.Kill(b.PID(), syscall.SIGQUIT) }))
	await(t, "esb to end", b.Exited)
	if n := strings.Count(b.Log(), "\ngoroutine "); n == 0 || n > 300 {
		t.Errorf("%d goroutines after %d redeliveries", n, rounds*each)
	}
}

func TestTheZooKeeperFormOfAKafkaInboundIsRefusedWithTheFormToUse(t *testing.T) {
	t.Parallel()
	b := newBus(t, `<sequence name="take"><drop/></sequence>`,
		`<inboundEndpoint name="old" sequence="take" protocol="kafka"><parameters>`+
			parameters("zookeeper.connect=127.0.0.1:2181", "group.id=g", "topics=t", "consumer.type=highlevel")+`</parameters></inboundEndpoint>`)
	b.installStore("kafka")
	r := b.run(2, "validate")
	contains(t, r.Stdout+r.Stderr, "esb.xml:3:", "bootstrap.servers")
}
