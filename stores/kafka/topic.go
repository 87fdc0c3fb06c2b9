package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
)

// prepareTopics creates what is missing, and warns of what could lose messages.
func (l *link) prepareTopics() error {
	// This one comes first, so that there is somewhere to record who created the other.
	state, _, err := l.ensureTopic(l.stateTopicSpec())
	if err != nil {
		return err
	}
	topic, created, err := l.ensureTopic(l.topicSpec())
	l.created = l.created || created
	if err != nil {
		return err
	}
	l.topicID = topic.Uuid
	l.stateTopicID = state.Uuid
	err = retry(l.ctx, l.survey)
	if err != nil {
		return err
	}
	if l.created {
		err = l.noteCreation()
		if err != nil {
			return err
		}
		l.created = false
	}
	return l.inspect()
}

// noteCreation records that the topic is esb's own.
func (l *link) noteCreation() error {
	changes := map[string][]byte{l.createdKey(): {}}
	if l.topicID != noTopicID {
		return l.note(l.ctx, changes)
	}
	// Without IDs, what was noted of an earlier topic would pass for this one's.
	values, err := l.readNotes(l.ctx)
	if err != nil {
		return err
	}
	for key := range values {
		if strings.HasPrefix(key, l.positions()) || strings.HasPrefix(key, l.marks()) {
			changes[key] = nil
		}
	}
	if len(changes) > 1 {
		l.reportReplaced(l.topic)
	}
	return l.note(l.ctx, changes)
}

func (l *link) describe(name string) (topic *sarama.TopicMetadata, err error) {
	topics, err := l.metadata([]string{name})
	if err != nil {
		return nil, err
	}
	if len(topics) != 1 {
		return nil, sarama.ErrIncompleteResponse
	}
	return topics[0], failed(topics[0].Err)
}

func (l *link) ensureTopic(spec topicSpec) (topic *sarama.TopicMetadata, created bool, err error) {
	topic, err = l.describe(spec.name)
	if errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		err = l.create(spec)
		if err != nil && !errors.Is(err, sarama.ErrTopicAlreadyExists) {
			return nil, false, err
		}
		created = err == nil
		err = sarama.ErrLeaderNotAvailable
	}
	if passing(err) {
		err = retry(l.ctx, func() (err error) {
			topic, err = l.describe(spec.name)
			return err
		})
	}
	if err != nil {
		err = fmt.Errorf("topic %q: %w", spec.name, err)
	}
	return topic, created, err
}

// describeConfig returns nil if esb may not see the settings, or the service does not show them.
func describeConfig(b *sarama.Broker, resource sarama.ConfigResource) (map[string]string, error) {
	response, err := b.DescribeConfigs(&sarama.DescribeConfigsRequest{Version: 2, Resources: []*sarama.ConfigResource{&resource}})
	if err == nil && len(response.Resources) != 1 {
		return nil, sarama.ErrIncompleteResponse
	}
	if err == nil {
		err = failed(sarama.KError(response.Resources[0].ErrorCode))
	}
	if forbidden(err) || declined(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	config := map[string]string{}
	for _, entry := range response.Resources[0].Configs {
		config[entry.Name] = entry.Value
	}
	return config, nil
}

// topicConfig returns nil if esb may not see it.
func (l *link) topicConfig(name string) (config map[string]string, err error) {
	err = retry(l.ctx, func() error {
		return l.atAnyBroker(func(b *sarama.Broker) (err error) {
			config, err = describeConfig(b, sarama.ConfigResource{Type: sarama.TopicResource, Name: name})
			return err
		})
	})
	return config, err
}

// number is 0 for a setting that is not there.
func number(setting string) int {
	n, _ := strconv.Atoi(setting)
	return n
}

// learnConfig returns the settings of the store's topic, and keeps those that concern writes.
func (l *link) learnConfig() (map[string]string, error) {
	config, err := l.topicConfig(l.topic)
	if err != nil {
		return nil, err
	}
	l.limit.Store(limitOf(config))
	l.minInSync.Store(int64(number(config["min.insync.replicas"])))
	return config, nil
}

// inspect warns of what could lose messages.
func (l *link) inspect() error {
	var topic *sarama.TopicMetadata
	err := retry(l.ctx, func() (err error) {
		topic, err = l.describe(l.topic)
		return err
	})
	if err != nil {
		return err
	}
	config, err := l.learnConfig()
	if err != nil {
		return err
	}
	stateConfig, err := l.topicConfig(l.stateTopic())
	if err != nil {
		return err
	}
	texts := risksOf(topic, config)
	if strings.Contains(stateConfig["cleanup.policy"], "delete") {
		texts = append(texts, fmt.Sprintf("Kafka could drop states and positions: set cleanup.policy=compact on the topic %q", l.stateTopic()))
	}
	if len(topic.Partitions) < l.partitions {
		texts = append(texts, fmt.Sprintf("the Kafka topic has %d of the %d partitions asked for, and esb adds none", len(topic.Partitions), l.partitions))
	}
	l.warn(ofSettings, texts...)
	return nil
}

// safeSettings are those under which Kafka drops no record by itself.
var safeSettings = []struct{ name, value string }{
	{"retention.ms", "-1"},
	{"retention.bytes", "-1"},
	{"cleanup.policy", "delete"},
	{"unclean.leader.election.enable", "false"},
}

// risksOf says how a topic can lose confirmed messages. Config is nil if it is not known.
func risksOf(topic *sarama.TopicMetadata, config map[string]string) (texts []string) {
	for _, safe := range safeSettings {
		value := config[safe.name]
		if value != "" && value != safe.value {
			texts = append(texts, fmt.Sprintf("Kafka could drop unread messages: the topic has %s=%s, and needs %s", safe.name, value, safe.value))
		}
	}
	var replicas []int
	for _, partition := range topic.Partitions {
		replicas = append(replicas, len(partition.Replicas))
	}
	// Kafka confirms a write before it is on a disk, so only other machines' copies keep it.
	const risk = "losing one broker's machine can lose messages: "
	switch {
	case len(replicas) > 0 && slices.Min(replicas) < safeReplicas:
		texts = append(texts, fmt.Sprintf(risk+"the topic has a replication factor of %d, and needs %d with min.insync.replicas=%d", slices.Min(replicas), safeReplicas, safeMinInSync))
	case config["min.insync.replicas"] == "1":
		texts = append(texts, fmt.Sprintf(risk+"the topic has min.insync.replicas=1, and needs %d", safeMinInSync))
	}
	if config == nil {
		texts = append(texts, fmt.Sprintf("missing permission: esb needs DescribeConfigs on the Kafka topic %q to tell whether it can lose messages", topic.Name))
	}
	return texts
}
