package kafka

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/broker/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

func must(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// cluster is a broker as another client sees it, and a topic name of the test's own.
type cluster struct {
	*testing.T
	addr, topic string
	client      sarama.Client
	admin       sarama.ClusterAdmin
}

func shared(t *testing.T) *cluster {
	t.Parallel()
	return clusterAt(t, brokertest.SharedKafka(t).Addr)
}

func clusterAt(t *testing.T, addr string) *cluster {
	c := &cluster{T: t, addr: addr, topic: "t" + rand.Text()}
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Retry.Max = 100
	config.Metadata.Retry.Max = 20
	config.Admin.Timeout = 20 * time.Second
	config.Metadata.AllowAutoTopicCreation = false
	var err error
	c.client, err = sarama.NewClient([]string{addr}, config)
	must(t, err)
	t.Cleanup(func() { _ = c.client.Close() })
	c.admin, err = sarama.NewClusterAdminFromClient(c.client)
	must(t, err)
	return c
}

func (c *cluster) create(topic string, settings ...string) {
	c.createAs(topic, &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1}, settings)
}

// createOn makes a topic with one partition on these brokers.
func (c *cluster) createOn(topic string, replicas []int32, settings ...string) {
	c.createAs(topic, &sarama.TopicDetail{NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: map[int32][]int32{0: replicas}}, settings)
}

func (c *cluster) createAs(topic string, detail *sarama.TopicDetail, settings []string) {
	detail.ConfigEntries = map[string]*string{}
	for pair := range slices.Chunk(settings, 2) {
		detail.ConfigEntries[pair[0]] = &pair[1]
	}
	must(c, c.admin.CreateTopic(topic, detail, false))
}

func (c *cluster) setting(topic, name string) string {
	results, err := c.admin.DescribeConfigs([]*sarama.ConfigResource{{Type: sarama.TopicResource, Name: topic, ConfigNames: []string{name}}}, sarama.DescribeConfigsOptions{})
	must(c, err)
	must(c, failed(results[0].ErrorCode))
	return results[0].Configs[0].Value
}

// commit gives a group an offset with no epoch and no metadata, as release 9e36574 did.
func (c *cluster) commit(group string, partition int32, offset int64) {
	eventually(c, "a commit", func() bool {
		coordinator, err := c.client.Coordinator(group)
		if err != nil {
			return false
		}
		request := &sarama.OffsetCommitRequest{Version: 6, ConsumerGroup: group, ConsumerGroupGeneration: -1}
		request.AddBlockWithLeaderEpoch(c.topic, partition, offset, -1, 0, "")
		response, err := coordinator.CommitOffset(request)
		return err == nil && response.Errors[c.topic][partition] == sarama.ErrNoError
	})
}

func (c *cluster) produce(messages ...*sarama.ProducerMessage) {
	p, err := sarama.NewSyncProducerFromClient(c.client)
	must(c, err)
	must(c, p.SendMessages(messages), p.Close())
}

func text(topic, value string) *sarama.ProducerMessage {
	return &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(value)}
}

func (c *cluster) oldest() int64 {
	offset, err := c.client.GetOffset(c.topic, 0, sarama.OffsetOldest)
	must(c, err)
	return offset
}

// node is an open store and its log.
type node struct {
	*store
	t     *testing.T
	logMu sync.Mutex
	lines bytes.Buffer
}

func (n *node) Write(p []byte) (int, error) {
	n.logMu.Lock()
	defer n.logMu.Unlock()
	return n.lines.Write(p)
}

func (n *node) awaitLog(text string) {
	n.t.Helper()
	eventually(n.t, "the log to say "+text, func() bool {
		n.logMu.Lock()
		defer n.logMu.Unlock()
		return strings.Contains(n.lines.String(), text)
	})
}

func (n *node) currentLink() *link {
	n.t.Helper()
	l, err := n.connected(n.t.Context())
	must(n.t, err)
	return l
}

// warning is what `esb store ls` shows.
func (n *node) warning() (text string) {
	n.t.Helper()
	eventually(n.t, "a count", func() bool {
		depth, err := n.Count(n.t.Context())
		text = depth.Warning
		return err == nil
	})
	return text
}

func (n *node) awaitWarning(text string) {
	n.t.Helper()
	eventually(n.t, "the warning "+text, func() bool { return strings.Contains(n.warning(), text) })
}

func resolve(inbound bool, pairs ...string) (sdk.Params, []sdk.Finding) {
	given := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		given[pair[0]] = pair[1]
	}
	plugin := Plugin()
	if inbound {
		plugin.Params, plugin.Check = plugin.Inbound.Params, plugin.CheckInbound
	}
	params, findings := plugin.Resolve(given)
	return params, append(findings, plugin.Check(params)...)
}

func openNode(t *testing.T, config sdk.StoreConfig, pairs ...string) *node {
	t.Helper()
	n := &node{t: t}
	var findings []sdk.Finding
	if config.Params, findings = resolve(config.Inbound, pairs...); len(findings) > 0 {
		t.Fatal(findings)
	}
	config.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(n, t.Output()), nil))
	s, err := open(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	n.store = s.(*store)
	return n
}

func (c *cluster) open(pairs ...string) *node {
	return openNode(c.T, sdk.StoreConfig{Name: c.topic}, append([]string{"brokers", c.addr}, pairs...)...)
}

func (c *cluster) openInbound(pairs ...string) *node {
	return openNode(c.T, sdk.StoreConfig{Name: c.topic, Inbound: true}, append([]string{"bootstrap.servers", c.addr, "group.id", c.topic}, pairs...)...)
}

func (n *node) try(body string) error {
	return n.Append(n.t.Context(), []*sdk.Record{{ID: "id", Body: []byte(body)}})[0]
}

func (n *node) add(bodies ...string) {
	n.t.Helper()
	for _, body := range bodies {
		must(n.t, n.try(body))
	}
}

func (n *node) consume(maxRepeats int) sdk.Consumer {
	n.t.Helper()
	c, err := n.Consume(n.t.Context(), sdk.ConsumerConfig{Name: "test", MaxRepeats: maxRepeats})
	must(n.t, err)
	return c
}

// expect leases records with these bodies, in this order.
func (n *node) expect(c sdk.Consumer, bodies ...string) (leases []sdk.Lease) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
	defer cancel()
	for len(leases) < len(bodies) {
		more, err := c.Receive(ctx, len(bodies)-len(leases))
		must(n.t, err)
		leases = append(leases, more...)
	}
	for i, l := range leases {
		if string(l.Record.Body) != bodies[i] {
			n.t.Fatalf("lease %d is of %.40q; want %.40q", i, l.Record.Body, bodies[i])
		}
	}
	return leases
}

func receipts(leases ...sdk.Lease) (all []sdk.Receipt) {
	for _, l := range leases {
		all = append(all, l.Receipt)
	}
	return all
}

func (n *node) deliver(bodies ...string) {
	n.t.Helper()
	c := n.consume(0)
	must(n.t, c.Ack(n.t.Context(), receipts(n.expect(c, bodies...)...)), c.Close())
}

// deliverThroughOutages starts consumers until one has leased and acknowledged just these records.
func (n *node) deliverThroughOutages(bodies ...string) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
	defer cancel()
	eventually(n.t, fmt.Sprint("the delivery of ", bodies), func() bool {
		c, err := n.Consume(ctx, sdk.ConsumerConfig{})
		if err != nil {
			return false
		}
		defer c.Close()
		var leases []sdk.Lease
		for len(leases) < len(bodies) {
			more, err := c.Receive(ctx, 1)
			if err != nil {
				return false
			}
			if got, want := string(more[0].Record.Body), bodies[len(leases)]; got != want {
				n.t.Fatalf("lease %d is of %.40q; want %.40q", len(leases), got, want)
			}
			leases = append(leases, more...)
		}
		return c.Ack(ctx, receipts(leases...)) == nil
	})
}

func (n *node) awaitDepth(want int64) {
	n.t.Helper()
	eventually(n.t, fmt.Sprint("a depth of ", want), func() bool {
		depth, err := n.Count(n.t.Context())
		return err == nil && depth.Messages == want
	})
}
