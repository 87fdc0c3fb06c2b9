package kafka

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/broker/launch"
)

// The steps share a cluster, since one is slow to start.
func TestThreeBrokers(t *testing.T) {
	t.Parallel()
	nodes := brokertest.KafkaCluster(t)
	must(t, nodes[:2].Start(t.Context()))
	if t.Run("a new topic waits for its replicas", func(t *testing.T) { aNewTopicWaitsForItsReplicas(t, nodes) }) {
		t.Run("a broker loses the tails of its partitions", func(t *testing.T) { aBrokerLosesItsTails(t, nodes) })
	}
}

func (c *cluster) expectReplication(replicas int, minInSync string) {
	c.Helper()
	for _, topic := range []string{c.topic, c.topic + stateSuffix} {
		var got []int32
		eventually(c, "the topic", func() bool {
			got, _ = c.client.Replicas(topic, 0)
			return got != nil
		})
		if gotMin := c.setting(topic, "min.insync.replicas"); len(got) != replicas || gotMin != minInSync {
			c.Errorf("%s has the replicas %v and min.insync.replicas=%s; want %d and %s", topic, got, gotMin, replicas, minInSync)
		}
	}
}

func aNewTopicWaitsForItsReplicas(t *testing.T, nodes launch.Cluster) {
	waiting := map[*cluster]*node{}
	for _, version := range []string{"2.1", "2.8"} {
		c := clusterAt(t, nodes[0].Addr)
		n := c.open("version", version)
		refused(t, n.try("early"), "waiting for more Kafka brokers")
		n.awaitLog("set a lower replication.factor")
		waiting[c] = n
	}
	must(t, nodes[2].Start(t.Context()))
	for c, n := range waiting {
		eventually(t, "a write", func() bool { return n.try("a") == nil })
		c.expectReplication(3, "2")
		if warning := n.warning(); warning != "" {
			t.Error(warning)
		}
		must(t, n.Close())
	}

	c := clusterAt(t, nodes[0].Addr)
	c.createOn(c.topic, []int32{1, 2, 3}, "min.insync.replicas", "1", "unclean.leader.election.enable", "true")
	n := c.open()
	n.awaitWarning("the topic has min.insync.replicas=1, and needs 2")
	n.awaitWarning("the topic has unclean.leader.election.enable=true, and needs false")
}

// cutLog leaves a stopped broker the first batches of a partition, as a power cut might.
func cutLog(t *testing.T, node *launch.Broker, topic string, batches int) {
	path := filepath.Join(node.KafkaData(), topic+"-0", "00000000000000000000.log")
	log, err := os.ReadFile(path)
	must(t, err)
	size := 0
	for range batches {
		// A batch starts with its offset, and the length of the rest.
		size += 12 + int(binary.BigEndian.Uint32(log[size+8:]))
	}
	must(t, os.Truncate(path, int64(size)))
}

func aBrokerLosesItsTails(t *testing.T, nodes launch.Cluster) {
	// The groups' coordinator stays up, so that a node that is reading stays in its group.
	client := clusterAt(t, nodes[0].Addr).client
	coordinator, err := client.Coordinator("any")
	must(t, err)
	victimID, otherID := coordinator.ID()%3+1, (coordinator.ID()+1)%3+1
	victim := nodes[victimID-1]
	old, fresh := series("old", 20), series("new", 15)

	// filled returns a store whose only copy of twenty records is on the victim.
	filled := func(pairs ...string) (*cluster, *node) {
		c := clusterAt(t, coordinator.Addr())
		c.createOn(c.topic, []int32{victimID}, "min.insync.replicas", "1")
		n := c.open(pairs...)
		n.add(old...)
		return c, n
	}
	delivered := func(pairs ...string) *cluster {
		c, n := filled(pairs...)
		n.deliver(old...)
		must(t, n.Close())
		return c
	}
	regrown, short, expired, whole := delivered(), delivered(), delivered(), delivered()
	withoutIDs := delivered("version", "2.1")
	reading, reader := filled()
	consumer := reader.consume(0)
	held := reader.expect(consumer, old...)
	must(t, consumer.Ack(t.Context(), receipts(held[:5]...)))
	eventually(t, "the group to be deleted", func() bool { return expired.admin.DeleteConsumerGroup("esb."+expired.topic) == nil })

	strict := clusterAt(t, coordinator.Addr())
	strict.createOn(strict.topic, []int32{otherID, victimID}, "min.insync.replicas", "2")
	writer := strict.open()
	writer.add("a")

	victim.Kill()
	for _, c := range []*cluster{regrown, short, expired, withoutIDs, reading} {
		cutLog(t, victim, c.topic, 10)
	}
	eventually(t, "a write to name the missing replica", func() bool {
		return strings.Contains(fmt.Sprint(writer.try("b")), "has 1 in-sync replicas, and min.insync.replicas is 2")
	})
	// The cluster knows of the broker that is down, so a topic that is made now has a replica on it.
	meanwhile := clusterAt(t, coordinator.Addr())
	early := meanwhile.open()
	eventually(t, "a write", func() bool { return early.try("a") == nil })
	meanwhile.expectReplication(3, "2")
	must(t, victim.Start(t.Context()))

	const cut = "had lost its records from offset 10 on"
	for name, tc := range map[string]struct {
		*cluster
		version       string
		written, want []string
		warning       string
	}{
		"and has grown past the offset":   {regrown, "2.8", fresh, fresh, cut},
		"and ends before the offset":      {short, "2.8", fresh[:3], fresh[:3], cut},
		"and the offsets have expired":    {expired, "2.8", fresh, fresh, cut},
		"with no topic IDs":               {withoutIDs, "2.1", fresh, slices.Concat(old[:10], fresh), "or had lost records"},
		"but a whole one repeats nothing": {whole, "2.8", fresh, fresh, ""},
	} {
		t.Run(name, func(t *testing.T) {
			tc.T = t
			tc.produceTexts(tc.written...)
			n := tc.open("version", tc.version)
			n.awaitDepth(int64(len(tc.want)))
			n.deliver(tc.want...)
			n.awaitDepth(0)
			if got := n.warning(); !strings.Contains(got, tc.warning) || strings.Contains(got, "may be lost") != (tc.warning != "") {
				t.Errorf("the warning is %q; want %q", got, tc.warning)
			}
		})
	}

	// A node that was reading keeps what it had of the lost records, and skips none of the new.
	reading.produceTexts(fresh...)
	held = append(held[5:], reader.expect(consumer, fresh...)...)
	reader.awaitWarning(cut)
	reader.awaitLog("cut=10 reached=20")
	must(t, consumer.Ack(t.Context(), receipts(held...)))
	reader.awaitDepth(0)
}
