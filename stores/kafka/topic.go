package kafka

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
)

// maxRecordBytes is room for a body of 32 MiB, with its headers and properties.
const maxRecordBytes = 36 << 20

// prepareTopics creates what is missing, and warns of what could lose messages.
func (l *link) prepareTopics() error {
	// This one comes first, so that there is somewhere to record who created the other.
	_, _, err := l.ensureTopic(l.stateTopic(), 1, map[string]string{
		"cleanup.policy": "compact", "segment.bytes": "1048576", "max.message.bytes": "1000000",
	})
	if err != nil {
		return err
	}
	topic, created, err := l.ensureTopic(l.topic, l.partitions, map[string]string{
		"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1",
		"max.message.bytes": strconv.Itoa(maxRecordBytes),
		// Truncation frees whole segments only.
		"segment.bytes": strconv.Itoa(128 << 20),
	})
	if l.created = l.created || created; err != nil {
		return err
	}
	l.topicID = fmt.Sprintf("%x", topic.Uuid[:])
	l.maxBytes.Store(maxRecordBytes)
	if l.created {
		if err := l.note(l.ctx, map[string][]byte{l.createdKey(): {}}); err != nil {
			return err
		}
		l.created = false
	}
	return l.inspect(topic)
}

func (l *link) describe(name string) (*sarama.TopicMetadata, error) {
	topics, err := l.admin.DescribeTopics([]string{name})
	if err != nil {
		return nil, err
	}
	if len(topics) != 1 {
		return nil, sarama.ErrIncompleteResponse
	}
	return topics[0], failed(topics[0].Err)
}

func (l *link) ensureTopic(name string, partitions int, config map[string]string) (topic *sarama.TopicMetadata, created bool, err error) {
	if topic, err = l.describe(name); errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		replicas := l.replicas
		if replicas == 0 {
			replicas = min(3, len(l.client.Brokers()))
		}
		config["unclean.leader.election.enable"], config["min.insync.replicas"] = "false", "1"
		if replicas >= 3 {
			config["min.insync.replicas"] = "2"
		}
		detail := &sarama.TopicDetail{NumPartitions: int32(partitions), ReplicationFactor: int16(replicas), ConfigEntries: map[string]*string{}}
		for key, value := range config {
			detail.ConfigEntries[key] = &value
		}
		err = l.admin.CreateTopic(name, detail, false)
		if created = err == nil; created {
			l.log.Info("created a Kafka topic", "topic", name, "partitions", partitions, "replicas", replicas)
		} else if !errors.Is(err, sarama.ErrTopicAlreadyExists) {
			return nil, false, fmt.Errorf("create topic %q: %w", name, err)
		}
		err = sarama.ErrLeaderNotAvailable
	}
	if passing(err) {
		err = retry(l.ctx, func() (err error) {
			topic, err = l.describe(name)
			return err
		})
	}
	if err != nil {
		err = fmt.Errorf("topic %q: %w", name, err)
	}
	return topic, created, err
}

// topicConfig returns nothing if esb may not see it.
func (l *link) topicConfig(name string) (map[string]string, error) {
	config := map[string]string{}
	err := retry(l.ctx, func() error {
		results, err := l.admin.DescribeConfigs([]*sarama.ConfigResource{{Type: sarama.TopicResource, Name: name}}, sarama.DescribeConfigsOptions{})
		for _, result := range results {
			if err := failed(result.ErrorCode); err != nil {
				return err
			}
			for _, e := range result.Configs {
				config[e.Name] = e.Value
			}
		}
		return err
	})
	if forbidden(err) {
		return nil, nil
	}
	return config, err
}

func (l *link) learnLimit(config map[string]string) {
	if n, err := strconv.ParseInt(config["max.message.bytes"], 10, 64); err == nil {
		l.maxBytes.Store(min(n, maxRecordBytes))
	}
}

func (l *link) inspect(topic *sarama.TopicMetadata) error {
	if n := len(topic.Partitions); n < l.partitions {
		l.warnOnce("the Kafka topic exists with fewer partitions than asked for, and esb adds none", "topic", l.topic, "partitions", n)
	}
	config, err := l.topicConfig(l.topic)
	if err != nil {
		return err
	}
	if config == nil {
		l.warnOnce("missing permission: without DescribeConfigs, esb cannot tell whether the Kafka topic could drop unread messages", "topic", l.topic)
		return nil
	}
	l.learnLimit(config)
	for _, safe := range [][2]string{{"retention.ms", "-1"}, {"retention.bytes", "-1"}, {"cleanup.policy", "delete"}, {"unclean.leader.election.enable", "false"}} {
		if value := config[safe[0]]; value != "" && value != safe[1] {
			l.warnOnce("the Kafka topic could drop unread messages", "topic", l.topic, "has", safe[0]+"="+value, "needs", safe[0]+"="+safe[1])
		}
	}
	if len(topic.Partitions) > 0 {
		if n := len(topic.Partitions[0].Replicas); n < 3 || config["min.insync.replicas"] == "1" {
			l.warnOnce("losing one broker's machine can lose messages; the Kafka topic needs 3 replicas and min.insync.replicas=2",
				"topic", l.topic, "replicas", n, "min.insync.replicas", config["min.insync.replicas"])
		}
	}
	if config, err = l.topicConfig(l.stateTopic()); config != nil && err == nil && strings.Contains(config["cleanup.policy"], "delete") {
		l.warnOnce("the Kafka topic could drop states and positions; it needs cleanup.policy=compact", "topic", l.stateTopic())
	}
	return err
}
