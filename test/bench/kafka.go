package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/IBM/sarama"

	broker "github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/internal/harness"
)

// kafka is the one broker of a benchmark.
type kafka struct {
	*broker.Broker
	admin sarama.ClusterAdmin
}

// startKafka starts the broker if a scenario needs it. Where it cannot be run, those scenarios
// are taken out with a note.
func (b *bench) startKafka(ctx context.Context, out io.Writer) (stop func(), err error) {
	if !slices.ContainsFunc(b.scenarios, func(sc scenario) bool { return sc.kafka }) {
		return func() {}, nil
	}
	server, err := broker.Kafka(ctx, filepath.Join(b.work, "kafka"), 0, "log.segment.delete.delay.ms=0")
	if errors.Is(err, broker.ErrUnavailable) {
		b.scenarios = slices.DeleteFunc(slices.Clone(b.scenarios), func(sc scenario) bool {
			if sc.kafka {
				fmt.Fprintf(out, "%s is left out: %v\n\n", sc.name, err)
			}
			return sc.kafka
		})
		return func() {}, nil
	}
	if err != nil {
		return nil, err
	}
	b.kafka.Broker = server
	if err = server.Start(ctx); err == nil {
		b.kafka.admin, err = sarama.NewClusterAdmin([]string{server.Addr}, sarama.NewConfig())
	}
	if err != nil {
		server.Close()
		return nil, err
	}
	return func() { _ = b.kafka.admin.Close(); server.Close() }, nil
}

// awaitOwners waits until a group has settled with so many members that each own a partition.
func (k kafka) awaitOwners(group string, want int) error {
	var owners int
	var err error
	if !harness.Until(func() bool { owners, err = k.owners(group); return owners == want }) {
		return errors.Join(fmt.Errorf("%d of %d consumers got a partition", owners, want), err)
	}
	return nil
}

func (k kafka) owners(group string) (owners int, err error) {
	groups, err := k.admin.DescribeConsumerGroups([]string{group})
	if err != nil || len(groups) != 1 || groups[0].State != "Stable" {
		return 0, err
	}
	for _, member := range groups[0].Members {
		assigned, err := member.GetMemberAssignment()
		if err != nil {
			return 0, err
		}
		if assigned != nil && len(assigned.Topics[group]) > 0 {
			owners++
		}
	}
	return owners, nil
}

func kafkaRelay(workers int) subject {
	return subject{name: "relay", pkg: "test/bench/kafkarelay", start: func(l launch) (*harness.Process, error) {
		return l.run("-workers", strconv.Itoa(workers), "-broker", l.broker, "-topic", l.topic)
	}}
}

// onKafka is [durable] on a Kafka store with these further parameters.
func onKafka(inFlight int, parameters string) subject {
	return subject{name: "esb", pkg: esbPackage, plugin: "cmd/esb-store-kafka", start: func(l launch) (*harness.Process, error) {
		return esb(fmt.Sprintf(`<messageStore name="queue" class="kafka">
			<parameter name="brokers">%s</parameter>
			<parameter name="topic">%s</parameter>
			<parameter name="group">%[2]s</parameter>%s
		</messageStore>`, l.broker, l.topic, parameters) + storeAndForward(inFlight)).start(l)
	}}
}

// cluster is so many nodes that share two partitions, with each message's number as its key.
func cluster(name string, nodes int) subject {
	s := onKafka(1, `<parameter name="partitions">2</parameter><parameter name="key">json-eval($.n)</parameter>`)
	s.nodes = nodes
	return s.called(name)
}
