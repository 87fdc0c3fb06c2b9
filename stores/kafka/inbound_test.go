package kafka

import (
	"fmt"
	"strings"
	"testing"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
)

func TestInboundSkipsNothingAfterItsFirstStart(t *testing.T) {
	c := shared(t)
	c.create(c.topic)
	c.produce(text(c.topic, "old"))
	n := c.openInbound("topic.name", c.topic)
	n.consume(0)
	n.awaitLog("joined")
	must(t, n.Close())

	keyed := text(c.topic, "new")
	keyed.Key = sarama.StringEncoder("k")
	c.produce(&sarama.ProducerMessage{Topic: c.topic}, keyed, text(c.topic, ""), &sarama.ProducerMessage{Topic: c.topic})
	n = c.openInbound("topic.names", c.topic, "contentType", "text/plain")
	consumer := n.consume(0)
	leases := n.expect(consumer, "new", "")
	r := leases[0].Record
	want := fmt.Sprintf("[{Content-Type text/plain}] [{ topic  %s} { partitionNo INTEGER 0} { offset LONG 2} { key  k} { timestamp LONG %d}]", c.topic, r.StoredAt.UnixMilli())
	if got := fmt.Sprint(r.Headers, r.Properties); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	must(t, consumer.Ack(t.Context(), receipts(leases...)))
	n.awaitDepth(0)
}

func TestAPatternFindsNewTopicsButNotWhatItParks(t *testing.T) {
	c := shared(t)
	parked := openNode(t, sdk.StoreConfig{Name: c.topic + ".failed", Inbound: true, Derived: true},
		"bootstrap.servers", c.addr, "group.id", c.topic, "topic.pattern", c.topic+".*")
	parked.add("parked")
	n := c.openInbound("topic.pattern", c.topic+".*")
	consumer := n.consume(0)
	n.awaitLog("partitions=[]")
	c.create(c.topic + "-new")
	c.produce(text(c.topic+"-new", "first"))
	n.expect(consumer, "first")
	n.awaitLog("partitions=[" + c.topic + "-new/0]")
	parked.deliver("parked")
}

func TestInboundWaitsForAMissingTopic(t *testing.T) {
	c := shared(t)
	n := c.openInbound("topic.name", c.topic)
	consumer := n.consume(0)
	n.awaitLog("does not exist")
	c.create(c.topic)
	c.produce(text(c.topic, "first"))
	n.expect(consumer, "first")
}

func TestWhatCannotBeHonouredIsRefused(t *testing.T) {
	for _, c := range []struct {
		inbound           bool
		name, value, want string
	}{
		{false, "brokers", "localhost", "host:port"},
		{false, "topic", "a b", "cannot name a topic"},
		{false, "partitions", "0", "from 1"},
		{false, "replication.factor", "2", "can lose messages"},
		{false, "version", "1.1", "2.1.0"},
		{false, "sasl.password", "secret", "needs all of"},
		{false, "tls.cert.file", "c.pem", "give both"},
		{true, "zookeeper.connect", "localhost:2181", "bootstrap.servers"},
		{true, "ssl.truststore.password", "secret", "PEM"},
		{true, "group.id", "", "group.id"},
		{true, "topic.pattern", "a.*", "not both"},
		{true, "value.deserializer", "io.confluent.Avro", "StringDeserializer"},
		{true, "auto.offset.reset", "none", "earliest"},
		{true, "security.protocol", "SASL_SSL", "Kerberos"},
		{true, "sasl.jaas.config", "secret", "security.protocol"},
	} {
		base := []string{"brokers", "localhost:9092"}
		if c.inbound {
			base = []string{"bootstrap.servers", "localhost:9092", "group.id", "g", "topic.name", "a, b"}
		}
		_, findings := resolve(c.inbound, append(base, c.name, c.value)...)
		if got := fmt.Sprint(findings); !strings.Contains(got, c.want) || strings.Contains(got, "secret") {
			t.Errorf("%s=%s: %s; want %q", c.name, c.value, got, c.want)
		}
	}
}
