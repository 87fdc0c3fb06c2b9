package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/build"
)

func suiteOptions(t *testing.T, maxBody int) sdktest.StoreOptions {
	t.Parallel()
	addr := brokertest.SharedKafka(t).Addr
	return sdktest.StoreOptions{CommitsPrefix: true, MaxBody: maxBody, Params: func(string) map[string]string {
		return map[string]string{"brokers": addr}
	}}
}

func TestConformance(t *testing.T) { sdktest.TestStore(t, Plugin(), suiteOptions(t, 32<<20)) }

func TestConformanceOfTheBinary(t *testing.T) {
	options := suiteOptions(t, 0)
	path, err := build.Program(t.TempDir(), "cmd/esb-store-kafka")
	must(t, err)
	sdktest.TestStoreBinary(t, path, options)
}

func TestStateIsSharedBetweenNodes(t *testing.T) {
	c := shared(t)
	a, b := c.open(), c.open()
	for _, want := range []string{"", "paused", "active"} {
		if want != "" {
			must(t, a.SaveState(t.Context(), "p/1", []byte(want)), a.SaveState(t.Context(), "p", []byte("another's")))
		}
		if got, err := b.LoadState(t.Context(), "p/1"); err != nil || string(got) != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
		a, b = b, a
	}
}

func TestPositionOutlivesTheGroupsOffsets(t *testing.T) {
	c := shared(t)
	n := c.open()
	n.add("a", "b", "c")
	n.deliver("a", "b")
	must(t, n.Close())
	eventually(t, "the group to be deleted", func() bool { return c.admin.DeleteConsumerGroup("esb."+c.topic) == nil })
	n = c.open()
	n.awaitDepth(1)
	n.deliver("c")
}

func TestAGapIsReportedAndCrossed(t *testing.T) {
	c := shared(t)
	n := c.open()
	n.add("a", "b", "c", "d")
	n.deliver("a")
	must(t, n.Close(), c.admin.DeleteRecords(c.topic, map[int32]int64{0: 3}))
	n = c.open()
	n.deliver("d")
	n.awaitLog("partition=0 first=1 last=2 lost=2")
	n.awaitWarning("deleted offsets 1 to 2")
}

func TestTruncationWaitsForEveryGroup(t *testing.T) {
	c := shared(t)
	slow := c.open("group", c.topic)
	slow.add("a", "b", "c", "d")
	slow.deliver("a")
	must(t, slow.Close())
	eventually(t, "the group to be deleted", func() bool { return c.admin.DeleteConsumerGroup(c.topic) == nil })

	c.open("truncate.after", "1").deliver("a", "b", "c")
	eventually(t, "truncation", func() bool { return c.oldest() > 0 })
	slow = c.open("group", c.topic)
	slow.deliver("b", "c", "d")
	eventually(t, "more truncation", func() bool { return c.oldest() > 1 })
	if got := c.oldest(); got != 3 {
		t.Fatalf("the topic starts at %d; want 3", got)
	}
}

func TestTruncationSparesRecentRecordsAndOthersTopics(t *testing.T) {
	c := shared(t)
	for _, after := range []string{"1h", "0"} {
		if c.topic += after; after == "0" {
			c.create(c.topic)
		}
		n := c.open("truncate.after", after)
		n.add("a")
		n.deliver("a")
		l, err := n.connected(t.Context())
		must(t, err)
		must(t, l.truncate(), l.truncate())
		if c.oldest() != 0 {
			t.Fatalf("truncate.after=%s: the record is gone", after)
		}
	}
}

func TestAnExistingTopicsLimitsAreReported(t *testing.T) {
	c := shared(t)
	c.create(c.topic, "max.message.bytes", "10000", "retention.ms", "3600000")
	n := c.open()
	const risk = "could drop unread messages: the topic has retention.ms=3600000, and needs -1"
	n.awaitLog(risk)
	n.awaitWarning(risk)
	fits := strings.Repeat("x", 9700)
	results := n.Append(t.Context(), []*sdk.Record{{Body: []byte(fits)}, {Body: make([]byte, 10000)}, {Body: []byte(fits)}, {Body: []byte(fits)}})
	if refusal, _ := errors.AsType[*sdk.TooLargeError](results[1]); refusal == nil || refusal.Limit != 10000 {
		t.Fatalf("a large record: %v", results[1])
	}
	must(t, results[0], results[2], results[3])

	lower := "5000"
	must(t, c.admin.IncrementalAlterConfig(sarama.TopicResource, c.topic, map[string]sarama.IncrementalAlterConfigsEntry{"max.message.bytes": {Value: &lower}}, false))
	eventually(t, "the lower limit", func() bool { return c.setting(c.topic, "max.message.bytes") == lower })
	eventually(t, "a refusal", func() bool {
		results = n.Append(t.Context(), []*sdk.Record{{Body: []byte("before")}, {Body: []byte(fits[:6000])}, {Body: []byte("after")}})
		must(t, results[0], results[2])
		return results[1] != nil
	})
	if refusal, _ := errors.AsType[*sdk.TooLargeError](results[1]); refusal == nil || refusal.Limit != 5000 {
		t.Fatalf("under a limit that was lowered: %v", results[1])
	}
	n.deliver(fits, fits, fits, "before")
}

func TestMaxRepeatsCountsWhatIsFinishedButUncommitted(t *testing.T) {
	n := shared(t).open()
	n.add("a", "b", "c", "d")
	c := n.consume(3)
	leases := n.expect(c, "a", "b", "c")
	must(t, c.Ack(t.Context(), receipts(leases[1:]...)), c.Close())
	c = n.consume(3)
	leases = n.expect(c, "a")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if more, err := c.Receive(ctx, 1); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("beyond the bound: %v, %v", more, err)
	}
	must(t, c.Ack(t.Context(), receipts(leases...)))
	n.awaitDepth(1)
	n.expect(c, "d")
}

func TestOtherClientsRecordsAreMessages(t *testing.T) {
	c := shared(t)
	n := c.open()
	n.awaitDepth(0)
	plain, broken := text(c.topic, "plain"), text(c.topic, "broken")
	for _, h := range [][2]string{{"X-Good", "1"}, {"no good", "2"}, {"X-Bad", "\n"}, {"Content-Length", "9"}} {
		plain.Headers = append(plain.Headers, sarama.RecordHeader{Key: []byte(h[0]), Value: []byte(h[1])})
	}
	broken.Headers = []sarama.RecordHeader{{Key: []byte(ourHeader), Value: []byte{99}}}
	c.produce(plain, broken)
	leases := n.expect(n.consume(0), "plain", "broken")
	if l := leases[0]; l.Unreadable != nil || l.Record.ID != "kafka:"+c.topic+":0:0" || fmt.Sprint(l.Record.Headers) != "[{X-Good 1}]" {
		t.Errorf("plain: %+v, %v", l.Record, l.Unreadable)
	}
	if l := leases[1]; l.Unreadable == nil || l.Record.ID != "kafka:"+c.topic+":0:1" {
		t.Errorf("broken: %+v, %v", l.Record, l.Unreadable)
	}
}

func TestTransactionsLeaveNoLag(t *testing.T) {
	c := shared(t)
	n := c.open()
	n.awaitDepth(0)
	config := sarama.NewConfig()
	config.Net.MaxOpenRequests = 1
	p := &config.Producer
	p.Idempotent, p.RequiredAcks, p.Return.Successes, p.Transaction.ID = true, sarama.WaitForAll, true, c.topic
	producer, err := sarama.NewSyncProducer([]string{c.addr}, config)
	must(t, err)
	for _, body := range []string{"a", "aborted", "b", "aborted"} {
		end := producer.CommitTxn
		if body == "aborted" {
			end = producer.AbortTxn
		}
		must(t, producer.BeginTxn(), producer.SendMessages([]*sarama.ProducerMessage{text(c.topic, body)}), end())
	}
	must(t, producer.Close())
	n.deliver("a", "b")
	n.awaitDepth(0)
}

func TestSaramaStillSaysWhereEmptyBatchesEnd(t *testing.T) {
	// This guards the use of a field that sarama does not export.
	if next := afterEmptyBatches(&sarama.FetchResponseBlock{}); next != 0 {
		t.Fatalf("an empty response ends at %d", next)
	}
}

func TestTwoNodesSettleAndKeepKeysInOrder(t *testing.T) {
	c := shared(t)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	var mu sync.Mutex
	last, seen, revocations := map[byte]string{}, map[string]bool{}, 0
	work := func(n *node) {
		for ctx.Err() == nil {
			consumer, err := n.Consume(ctx, sdk.ConsumerConfig{MaxRepeats: 8})
			if err != nil {
				continue
			}
			for err == nil {
				var leases []sdk.Lease
				leases, err = consumer.Receive(ctx, 4)
				mu.Lock()
				for _, l := range leases {
					if id := l.Record.ID; !seen[id] {
						if id < last[id[0]] || len(l.Record.Properties) > 0 {
							t.Errorf("after %s came %+v", last[id[0]], l.Record)
						}
						seen[id], last[id[0]] = true, id
					}
				}
				mu.Unlock()
				err = errors.Join(err, consumer.Ack(ctx, receipts(leases...)))
			}
			_ = consumer.Close()
			mu.Lock()
			revocations++
			mu.Unlock()
		}
	}
	var nodes []*node
	for round := range 3 {
		if round < 2 {
			n := c.open("partitions", "4")
			nodes = append(nodes, n)
			running.Go(func() { work(n) })
		}
		var records []*sdk.Record
		for i := range 200 {
			key := string(rune('a' + i%10))
			records = append(records, &sdk.Record{ID: fmt.Sprintf("%s%d%03d", key, round, i), Properties: []sdk.Property{{Scope: sdk.ParamScope, Name: "key", Value: key}}})
		}
		must(t, nodes[round%2].Append(ctx, records)...)
		eventually(t, "an even share", func() bool {
			return !slices.ContainsFunc(nodes, func(n *node) bool {
				n.member.mu.Lock()
				defer n.member.mu.Unlock()
				return n.member.session == nil || len(n.member.session.places) != 4/len(nodes)
			})
		})
	}
	nodes[0].awaitDepth(0)
	if depth, err := nodes[1].Count(t.Context()); err != nil || depth.Partitions != 4 || depth.PartitionsElsewhere != 2 {
		t.Errorf("a node with half of the partitions counts %+v, %v", depth, err)
	}
	mu.Lock()
	defer mu.Unlock()
	if len(seen) != 600 || revocations != 1 {
		t.Errorf("%d of 600 records arrived, with %d revocations for one rebalance", len(seen), revocations)
	}
}

func TestAnIdleNodeGivesUpItsPartitions(t *testing.T) {
	c := shared(t)
	n := c.open("session.timeout", "3s")
	n.add("a")
	n.deliver("a")
	eventually(t, "an empty group", func() bool {
		groups, err := c.admin.DescribeConsumerGroups([]string{"esb." + c.topic})
		return err == nil && len(groups[0].Members) == 0
	})
	n.add("b")
	n.deliver("b")
}
