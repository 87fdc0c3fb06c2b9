package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
)

const (
	ignoreHiddenParam = "truncate.ignore.hidden.groups"
	offsetsTopic      = "__consumer_offsets"
)

// hidden explains why a group's progress is unknown, unless the operator has said to go on without it.
func (l *link) hidden(format string, args ...any) error {
	if l.ignoreHidden {
		return nil
	}
	return fmt.Errorf("%w: %s (or set %s, if no such group reads the topic)", sdk.ErrUnavailable, fmt.Sprintf(format, args...), ignoreHiddenParam)
}

// checkAllGroupsAreListed fails unless esb has Describe on the cluster. Without that, Kafka leaves
// groups out of its list in silence. DescribeAcls needs the same permission, and says so.
func (l *link) checkAllGroupsAreListed() error {
	if l.ignoreHidden {
		return nil
	}
	err := l.atAnyBroker(func(b *sarama.Broker) error {
		response, err := b.DescribeAcls(&sarama.DescribeAclsRequest{Version: 1, AclFilter: sarama.AclFilter{
			ResourceType:              sarama.AclResourceTopic,
			ResourceName:              &l.topic,
			ResourcePatternTypeFilter: sarama.AclPatternLiteral,
			Operation:                 sarama.AclOperationAny,
			PermissionType:            sarama.AclPermissionAny,
		}})
		if err != nil {
			return err
		}
		return failed(response.Err)
	})
	switch {
	case errors.Is(err, sarama.ErrSecurityDisabled):
		return nil
	case forbidden(err):
		return l.hidden("missing permission: esb needs Describe on the Kafka cluster and on all groups, to see who else reads the topic")
	case declined(err):
		return l.hidden("Kafka does not say whether it hides groups from esb")
	}
	return err
}

// readers returns the positions of each group that reads the topic. Those of stores always do. An
// inbound endpoint's group cannot be told from another client's, so any other does if it has an
// offset in the topic, or a member that subscribes to it.
func (l *link) readers(places []place, ofStores, earlier []string) (map[string]map[place]position, error) {
	protocols, err := l.listGroups()
	if err != nil {
		return nil, err
	}
	for _, group := range slices.Concat(ofStores, earlier) {
		if _, listed := protocols[group]; !listed {
			protocols[group] = ""
		}
	}
	readers := map[string]map[place]position{}
	for _, group := range slices.Sorted(maps.Keys(protocols)) {
		if protocols[group] == "share" {
			err = l.hidden("esb cannot see what the share group %q has read", group)
			if err != nil {
				return nil, err
			}
			continue
		}
		ofAStore := slices.Contains(ofStores, group)
		positions, err := l.progress(l.ctx, group, places)
		reads := ofAStore || len(positions) > 0
		if err == nil && !reads && protocols[group] == "consumer" {
			reads, err = l.subscribes(group)
		}
		switch {
		case errors.Is(err, sarama.ErrGroupAuthorizationFailed) && ofAStore:
			return nil, needs(err, "Describe on the Kafka group %q", group)
		case errors.Is(err, sarama.ErrGroupAuthorizationFailed):
			err = l.hidden("missing permission: esb needs Describe on all Kafka groups, such as %q, to see who else reads the topic", group)
		case err == nil && reads:
			readers[group] = positions
		}
		if err != nil {
			return nil, err
		}
	}
	return readers, nil
}

// listGroups returns each group's protocol. Only a group's coordinator lists it, so all must be there.
func (l *link) listGroups() (map[string]string, error) {
	topic, err := l.describe(offsetsTopic)
	switch {
	case forbidden(err), errors.Is(err, sarama.ErrUnknownTopicOrPartition):
	case err != nil:
		return nil, err
	case slices.ContainsFunc(topic.Partitions, func(p *sarama.PartitionMetadata) bool { return p.Leader < 0 }):
		return nil, sarama.ErrConsumerCoordinatorNotAvailable
	}
	return l.admin.ListConsumerGroups()
}

// subscribes reports whether a member of a group has asked for the topic.
func (l *link) subscribes(group string) (bool, error) {
	described, err := l.admin.DescribeConsumerGroups([]string{group})
	if err != nil {
		return false, err
	}
	for _, d := range described {
		if d.Err != sarama.ErrNoError && d.Err != sarama.ErrGroupIDNotFound {
			return false, d.Err
		}
		for _, member := range d.Members {
			subscription, err := member.GetMemberMetadata()
			if err == nil && subscription != nil && slices.Contains(subscription.Topics, l.topic) {
				return true, nil
			}
		}
	}
	return false, nil
}
