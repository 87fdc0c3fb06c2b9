package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
)

const (
	safeReplicas  = 3
	safeMinInSync = 2

	// maxRecordBytes is room for a body of 32 MiB, with its headers and properties.
	maxRecordBytes = 36 << 20
	// managedRecordBytes is the most that the common managed services allow.
	managedRecordBytes = 8 << 20
	// segmentBytes is below Kafka's default, since truncation frees whole segments only.
	segmentBytes = 128 << 20
)

// topicSpec is a topic as esb would have it.
type topicSpec struct {
	name       string
	partitions int
	// required are the settings without which the topic would lose what it holds.
	required map[string]string
	// preferred are those that a cluster may refuse.
	preferred []preference
}

// preference is a setting and its values, the best first.
type preference struct {
	name   string
	values []string
}

func prefer(name string, values ...any) preference {
	p := preference{name: name}
	for _, value := range values {
		p.values = append(p.values, fmt.Sprint(value))
	}
	return p
}

func (s *settings) topicSpec() topicSpec {
	return topicSpec{
		name:       s.topic,
		partitions: s.partitions,
		required:   map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
		preferred: []preference{
			prefer("unclean.leader.election.enable", false),
			prefer("max.message.bytes", maxRecordBytes, managedRecordBytes),
			prefer("segment.bytes", segmentBytes),
		},
	}
}

func (s *settings) stateTopicSpec() topicSpec {
	return topicSpec{
		name:       s.stateTopic(),
		partitions: 1,
		required:   map[string]string{"cleanup.policy": "compact"},
		preferred: []preference{
			prefer("unclean.leader.election.enable", false),
			prefer("max.message.bytes", noteBatchBytes),
			prefer("segment.bytes", 1<<20),
		},
	}
}

// String is for an operator who creates the topic.
func (t topicSpec) String() string {
	return fmt.Sprintf("%q (partitions=%d, %s)", t.name, t.partitions, listSettings(t.required))
}

func listSettings(config map[string]string) string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(config)) {
		all = append(all, name+"="+config[name])
	}
	return strings.Join(all, ", ")
}

// create makes a topic. Its error says what an operator can do.
func (l *link) create(spec topicSpec) error {
	err := l.createReplicated(spec)
	byHand := fmt.Sprintf("create the topics %v and %v, with %d replicas and min.insync.replicas=%d",
		l.topicSpec(), l.stateTopicSpec(), safeReplicas, safeMinInSync)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, sarama.ErrInvalidReplicationFactor):
		return fmt.Errorf("%w: waiting for more Kafka brokers before creating the topic %q; start them, or set a lower replication.factor: %w",
			sdk.ErrUnavailable, spec.name, err)
	case forbidden(err):
		return fmt.Errorf("%w: missing permission: esb needs Create on the Kafka topic %q; grant it, or %s: %w", sdk.ErrUnavailable, spec.name, byHand, err)
	case declined(err):
		return fmt.Errorf("%w: Kafka refuses to create the topic %q; %s, or as near to that as it allows: %w", sdk.ErrUnavailable, spec.name, byHand, err)
	}
	return fmt.Errorf("create topic %q: %w", spec.name, err)
}

// createReplicated gives a topic three replicas or the cluster's default, whichever is more. It
// settles for fewer only in a cluster that is meant to be smaller, not in one that lacks a broker.
func (l *link) createReplicated(spec topicSpec) error {
	defaults, err := l.clusterDefaults(spec)
	if err != nil {
		return err
	}
	if l.replicas > 0 {
		return l.createWith(spec, l.replicas, defaults.minInSync)
	}
	for replicas := max(safeReplicas, defaults.replicas); ; replicas-- {
		err = l.createWith(spec, replicas, defaults.minInSync)
		mayBeSmaller := defaults.replicas > 0 && replicas > defaults.replicas
		if !errors.Is(err, sarama.ErrInvalidReplicationFactor) || !mayBeSmaller {
			return err
		}
	}
}

// replication is what a cluster gives a topic by default. A field is 0 if it is not known.
type replication struct{ replicas, minInSync int }

// clusterDefaults asks in two ways, since either may be forbidden or too new for the cluster.
func (l *link) clusterDefaults(spec topicSpec) (replication, error) {
	var config map[string]string
	err := l.atAnyBroker(func(b *sarama.Broker) (err error) {
		config, err = describeConfig(b, sarama.ConfigResource{Type: sarama.BrokerResource, Name: strconv.Itoa(int(b.ID()))})
		return err
	})
	if err != nil {
		return replication{}, err
	}
	// Many clusters leave the default at 1. The replicas of the groups' offsets then tell their size.
	size := min(safeReplicas, number(config["offsets.topic.replication.factor"]))
	defaults := replication{
		replicas:  max(size, number(config["default.replication.factor"])),
		minInSync: number(config["min.insync.replicas"]),
	}

	const clusterDefault = -1
	request := l.createRequest(spec, clusterDefault, spec.required)
	request.ValidateOnly = true
	result, err := l.sendCreate(request, spec.name)
	switch {
	case request.Version < 4, declined(err): // KIP-464 brought clusterDefault
		return defaults, nil
	case errors.Is(err, sarama.ErrInvalidReplicationFactor) && l.replicas > 0:
		return defaults, nil
	case err != nil:
		return defaults, err
	}
	defaults.replicas = max(defaults.replicas, 1)
	if result != nil {
		defaults.replicas = max(defaults.replicas, int(result.ReplicationFactor))
		if c := result.Configs["min.insync.replicas"]; c != nil && c.Value != nil {
			defaults.minInSync = number(*c.Value)
		}
	}
	return defaults, nil
}

// createWith creates a topic with as many of its preferred settings as the cluster takes.
func (l *link) createWith(spec topicSpec, replicas, defaultMinInSync int) error {
	minInSync := defaultMinInSync
	if replicas >= safeReplicas {
		minInSync = max(minInSync, safeMinInSync)
	}
	if minInSync > 0 || replicas == 1 {
		minInSync = min(max(minInSync, 1), replicas)
		spec.preferred = append([]preference{prefer("min.insync.replicas", minInSync)}, spec.preferred...)
	}
	config := maps.Clone(spec.required)
	for _, p := range spec.preferred {
		config[p.name] = p.values[0]
	}
	_, err := l.sendCreate(l.createRequest(spec, replicas, config), spec.name)
	if declined(err) {
		config, err = l.acceptedSettings(spec, replicas)
		if err == nil {
			_, err = l.sendCreate(l.createRequest(spec, replicas, config), spec.name)
		}
	}
	if err == nil {
		l.log.Info("created a Kafka topic", "topic", spec.name, "partitions", spec.partitions, "replicas", replicas, "settings", listSettings(config))
	}
	return err
}

// acceptedSettings adds the preferred settings to the required, one at a time, in dry runs.
// A refusal names its setting only in words that differ between services.
func (l *link) acceptedSettings(spec topicSpec, replicas int) (map[string]string, error) {
	config := maps.Clone(spec.required)
	for _, p := range spec.preferred {
		for _, value := range p.values {
			config[p.name] = value
			request := l.createRequest(spec, replicas, config)
			request.ValidateOnly = true
			_, err := l.sendCreate(request, spec.name)
			if err == nil {
				break
			}
			if !declined(err) {
				return nil, err
			}
			delete(config, p.name)
		}
	}
	return config, nil
}

func (l *link) createRequest(spec topicSpec, replicas int, config map[string]string) *sarama.CreateTopicsRequest {
	detail := &sarama.TopicDetail{NumPartitions: int32(spec.partitions), ReplicationFactor: int16(replicas), ConfigEntries: map[string]*string{}}
	for name, value := range config {
		detail.ConfigEntries[name] = &value
	}
	return sarama.NewCreateTopicsRequest(l.version, map[string]*sarama.TopicDetail{spec.name: detail}, l.client.Config().Admin.Timeout, false)
}

// sendCreate lowers the request's version to the broker's. The result is nil before Kafka 2.4.
func (l *link) sendCreate(request *sarama.CreateTopicsRequest, name string) (*sarama.CreatableTopicResult, error) {
	b, err := l.client.Controller()
	if err != nil {
		return nil, err
	}
	response, err := b.CreateTopics(request)
	if err != nil {
		return nil, err
	}
	answer := response.TopicErrors[name]
	switch {
	case answer == nil:
		return nil, sarama.ErrIncompleteResponse
	case answer.Err != sarama.ErrNoError:
		return nil, answer
	}
	return response.TopicResults[name], nil
}
