package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
)

// series returns bodies such as "old0" and "old1".
func series(prefix string, n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, fmt.Sprint(prefix, i))
	}
	return bodies
}

func (c *cluster) produceTexts(bodies ...string) {
	var messages []*sarama.ProducerMessage
	for _, body := range bodies {
		messages = append(messages, text(c.topic, body))
	}
	c.produce(messages...)
}

// createAgain replaces the topic, as an operator would.
func (c *cluster) createAgain() {
	must(c, c.admin.DeleteTopic(c.topic))
	err := c.admin.CreateTopic(c.topic, &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1}, false)
	if !errors.Is(err, sarama.ErrTopicAlreadyExists) { // A store that runs may be first.
		must(c, err)
	}
}

func TestATopicThatWasMadeAgainIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	fresh := series("new", 15)
	for _, version := range []string{"2.1", "2.8"} {
		// used returns a store that has delivered ten messages.
		used := func(t *testing.T) (*cluster, *node) {
			c := shared(t)
			n := c.open("version", version)
			n.add(series("old", 10)...)
			n.deliver(series("old", 10)...)
			return c, n
		}
		t.Run("by esb/"+version, func(t *testing.T) {
			c, n := used(t)
			must(t, n.Close(), c.admin.DeleteTopic(c.topic))
			eventually(t, "the deletion", func() bool {
				topics, err := c.admin.DescribeTopics([]string{c.topic})
				return err == nil && topics[0].Err == sarama.ErrUnknownTopicOrPartition
			})
			n = c.open("version", version)
			n.add(fresh...)
			n.awaitDepth(15)
			n.deliver(fresh...)
			n.awaitWarning("made again")
		})
		t.Run("by another while esb is stopped/"+version, func(t *testing.T) {
			c, n := used(t)
			must(t, n.Close())
			c.createAgain()
			c.produceTexts(fresh...)
			n = c.open("version", version, "truncate.after", "0")
			n.awaitDepth(15)
			page, err := n.Browse(t.Context(), "", 100)
			if err != nil || len(page.Records) != 15 {
				t.Fatalf("%d records are shown: %v", len(page.Records), err)
			}
			n.deliver(fresh...)
			n.awaitWarning("made again")
			n.truncateTwice()
			if c.oldest() != 0 {
				t.Error("a topic that is no longer esb's own was truncated")
			}
		})
		t.Run("by another while esb reads/"+version, func(t *testing.T) {
			c, n := used(t)
			c.createAgain()
			c.produceTexts(fresh...)
			n.deliverThroughOutages(fresh...)
			n.awaitWarning("made again")
		})
		t.Run("under an inbound endpoint/"+version, func(t *testing.T) {
			c := shared(t)
			c.create(c.topic)
			n := c.openInbound("version", version, "topic.name", c.topic)
			consumer := n.consume(0)
			n.awaitLog("joined")
			c.produceTexts("old")
			must(t, consumer.Ack(t.Context(), receipts(n.expect(consumer, "old")...)), consumer.Close())
			c.createAgain()
			c.produceTexts(fresh...)
			n.deliverThroughOutages(fresh...)
		})
	}
}

func TestOffsetsWithoutAnEpochStillWorkAndGainOne(t *testing.T) {
	c := shared(t)
	n := c.open()
	n.add("a", "b", "c")
	group := "esb." + c.topic
	c.commit(group, 0, 2)
	n.awaitDepth(1)
	n.expect(n.consume(0), "c")
	eventually(t, "the epoch", func() bool {
		offsets, err := c.admin.ListConsumerGroupOffsets(group, map[string][]int32{c.topic: {0}})
		must(t, err)
		block := offsets.GetBlock(c.topic, 0)
		return block.Offset == 2 && block.LeaderEpoch == 0 && committedPosition(block).checksum != 0
	})
	if warning := n.warning(); strings.Contains(warning, "may be lost") {
		t.Error(warning)
	}
}

func TestAPositionWhoseRecordWasCompactedAwayRepeatsNothing(t *testing.T) {
	c := shared(t)
	c.create(c.topic, "cleanup.policy", "compact", "segment.ms", "1", "min.cleanable.dirty.ratio", "0")
	put := func(key, value string) {
		m := text(c.topic, value)
		m.Key = sarama.StringEncoder(key)
		c.produce(m)
	}
	open := func() *node { return c.openInbound("topic.name", c.topic, "auto.offset.reset", "earliest") }
	put("kept", "a")
	put("changed", "b")
	n := open()
	n.deliver("a", "b")
	must(t, n.Close())
	put("changed", "c")
	put("last", "d")
	n = open()
	l := n.currentLink()
	eventually(t, "compaction", func() bool {
		s, err := l.probe(t.Context(), place{c.topic, 0}, 1)
		return err == nil && s.checksum == 0
	})
	n.deliver("c", "d")
	if warning := n.warning(); warning != "" {
		t.Error(warning)
	}
}

func TestADeletedStateTopicIsMadeAgain(t *testing.T) {
	c := shared(t)
	a, b := c.open(), c.open()
	state := func(n *node) string {
		got, _ := n.LoadState(t.Context(), "p")
		return string(got)
	}
	must(t, a.SaveState(t.Context(), "p", []byte("paused")))
	eventually(t, "the first state", func() bool { return state(b) == "paused" })
	must(t, c.admin.DeleteTopic(c.topic+stateSuffix))
	eventually(t, "the next state", func() bool {
		return a.SaveState(t.Context(), "p", []byte("active")) == nil && state(b) == "active"
	})
}

func TestReadAheadIsBoundedOverAllPartitions(t *testing.T) {
	const partitions, size = 24, 3 << 20
	c := shared(t)
	n := c.open("partitions", fmt.Sprint(partitions))
	// Each write takes the next partition.
	n.add(slices.Repeat([]string{strings.Repeat("x", size)}, partitions)...)

	browsed := 0
	_, err := n.currentLink().walk(t.Context(), bookmark{}, func(*sdk.Record) bool { browsed++; return true })
	if err != nil || browsed != partitions {
		t.Fatalf("browsed %d: %v", browsed, err)
	}

	consumer := n.consume(0)
	// settled returns the read-ahead once no more is to be fetched.
	settled := func(left int) (ahead int) {
		eventually(t, "the read-ahead to fill", func() bool {
			n.member.mu.Lock()
			defer n.member.mu.Unlock()
			s := n.member.session
			if s == nil {
				return false
			}
			ahead = s.aheadBytes
			wanted, _ := s.toFetch(c.addr)
			return len(wanted) == 0 || ahead >= left*size
		})
		return ahead
	}
	for left := partitions; left > 0; left-- {
		if ahead := settled(left); ahead > readAheadBytes+responseBytes {
			t.Fatalf("%d MiB are read ahead", ahead>>20)
		}
		leases, err := consumer.Receive(t.Context(), 1)
		must(t, err, consumer.Ack(t.Context(), receipts(leases...)))
	}
	n.awaitDepth(0)
}

func TestACheckOfLeasesAsksTheGroup(t *testing.T) {
	c := shared(t)
	n := c.open()
	n.add("a")
	consumer := n.consume(0)
	n.expect(consumer, "a")
	checker := consumer.(sdk.LeaseChecker)
	must(t, checker.CheckLeases(t.Context()))

	// To the node this is like a suspended machine: its place is gone, and no time has passed.
	n.member.mu.Lock()
	id := n.member.session.id
	n.member.mu.Unlock()
	coordinator, err := c.client.Coordinator(n.group)
	must(t, err)
	left, err := coordinator.LeaveGroup(&sarama.LeaveGroupRequest{GroupId: n.group, MemberId: id})
	must(t, err)
	must(t, failed(left.Err))
	if checker.CheckLeases(t.Context()) == nil {
		t.Fatal("the leases of a node that is out of the group still hold")
	}
	<-consumer.(sdk.Revocable).Revoked()
}

// Each scrape of the metrics browses a store's first message.
func TestALookHoldsLittleOfManyPartitions(t *testing.T) {
	const partitions, size = 48, 900 << 10
	c := shared(t)
	n := c.open("partitions", fmt.Sprint(partitions))
	n.add(slices.Repeat([]string{strings.Repeat("x", size)}, partitions)...)

	l := n.currentLink()
	var readers []*reader
	for _, p := range l.layout.Load().places() {
		readers = append(readers, &reader{cursor: cursorAt(p, bareOffset(0))})
	}
	for i := range partitions {
		oldest, err := l.oldestReader(t.Context(), readers)
		if err != nil || oldest == nil {
			t.Fatalf("record %d is not shown: %v", i, err)
		}
		held := 0
		for _, r := range readers {
			for _, f := range r.ahead {
				held += f.weight()
			}
		}
		if held > readAheadBytes+3*size {
			t.Fatalf("%d MiB are held", held>>20)
		}
		oldest.pop()
	}
}
