package kafka

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
)

var digits = regexp.MustCompile(`[0-9]+`)

// link is an unbroken stretch of contact with the cluster. Its connections all end with ctx, so
// that nothing stale in sarama outlives an outage.
type link struct {
	*store
	ctx    context.Context
	drop   context.CancelCauseFunc
	client sarama.Client
	admin  sarama.ClusterAdmin

	topicID, stateTopicID sarama.Uuid
	layout                atomic.Pointer[layout]
	notes                 notes
	looks                 sync.Map // the latest look at each place

	// These are of the store's topic. Each is nil or 0 while it is not known.
	limit     atomic.Pointer[sizeLimit]
	minInSync atomic.Int64
	thinnest  atomic.Pointer[sarama.PartitionMetadata] // the partition with the fewest in-sync replicas

	batchWriter, loneWriter, noteWriter writerSlot
	loneTurn                            chan struct{} // a lock on loneWriter
	turn                                atomic.Uint32 // picks the partition of records without a key
}

// layout has each topic that is read.
type layout map[string]topicLayout

type topicLayout struct {
	id         sarama.Uuid
	partitions int32
}

// place names a partition.
type place struct {
	topic     string
	partition int32
}

func (t layout) places() (all []place) {
	for topic, laidOut := range t {
		for partition := range laidOut.partitions {
			all = append(all, place{topic, partition})
		}
	}
	slices.SortStableFunc(all, func(a, b place) int { return strings.Compare(a.topic, b.topic) })
	return all
}

func (s *store) connect() (_ *link, err error) {
	l := &link{store: s, loneTurn: make(chan struct{}, 1)}
	l.ctx, l.drop = context.WithCancelCause(s.ctx)
	defer func() {
		if err != nil {
			l.drop(s.explain(err))
			l.close()
		}
	}()
	if l.client, err = sarama.NewClient(s.brokers, s.config(l.ctx)); err != nil {
		return nil, err
	}
	if err = l.survey(); err != nil && !passing(err) {
		return nil, err
	}
	s.update(func() { s.reached = true })
	if s.inbound {
		err = retry(l.ctx, l.survey)
	} else if l.admin, err = sarama.NewClusterAdminFromClient(l.client); err == nil {
		err = l.prepareTopics()
	}
	if err != nil {
		return nil, err
	}
	s.update(func() {
		if s.first == nil {
			s.first = maps.Clone(*l.layout.Load())
		}
	})
	return l, nil
}

// serve watches the cluster until it is lost, and returns why.
func (l *link) serve() error {
	var tasks sync.WaitGroup
	tasks.Go(func() { l.member.run(l) })
	if !l.inbound {
		tasks.Go(l.maintain)
	}
	every := time.Second
	if l.pattern != nil {
		every *= 3 // it takes the list of all topics
	}
	for sleep(l.ctx, every) {
		// Left to itself, sarama would wait for each silent address in turn.
		silent := time.AfterFunc(callTimeout, func() { l.drop(l.explain(errSlow)) })
		if err := l.survey(); err != nil && !errors.Is(err, sarama.ErrLeaderNotAvailable) {
			l.drop(l.explain(err))
		}
		silent.Stop()
	}
	tasks.Wait()
	l.close()
	return context.Cause(l.ctx)
}

func (l *link) close() {
	if l.client != nil {
		_ = l.client.Close()
	}
}

// survey learns the topics, their partitions and their leaders.
func (l *link) survey() error {
	names := l.topics
	if !l.inbound {
		names = []string{l.topic, l.stateTopic()}
	}
	// Neither a missing topic nor an election is a reason not to look at the rest.
	err := l.client.RefreshMetadata(names...)
	if err != nil && !isAny(err, sarama.ErrUnknownTopicOrPartition, sarama.ErrLeaderNotAvailable) {
		return err
	}
	// Sarama's client keeps the topics' IDs to itself.
	topics, err := l.metadata(names)
	if err != nil {
		return err
	}
	found := layout{}
	for _, topic := range topics {
		if !l.inbound {
			err = l.surveyOwn(topic)
		} else if !errors.Is(topic.Err, sarama.ErrUnknownTopicOrPartition) && l.reads(topic.Name) {
			err = failed(topic.Err)
		}
		if err != nil {
			return err
		}
		if l.reads(topic.Name) && len(topic.Partitions) > 0 {
			found[topic.Name] = topicLayout{topic.Uuid, int32(len(topic.Partitions))}
		}
	}
	for _, topic := range l.topics {
		switch {
		case found[topic].partitions > 0:
		case l.inbound:
			l.warnOnce("the Kafka topic does not exist; waiting for it", "topic", topic)
		default:
			return sarama.ErrUnknownTopicOrPartition
		}
	}
	l.mu.Lock()
	maps.DeleteFunc(l.first, func(topic string, was topicLayout) bool {
		return found[topic].partitions == 0 || found[topic].id != was.id
	})
	l.mu.Unlock()
	l.layout.Store(&found)
	return nil
}

// surveyOwn fails unless one of a store's two topics is the one that the link has prepared.
func (l *link) surveyOwn(topic *sarama.TopicMetadata) error {
	if topic.Err != sarama.ErrNoError {
		return topic.Err
	}
	prepared := l.stateTopicID
	if topic.Name == l.topic && len(topic.Partitions) > 0 {
		prepared = l.topicID
		l.thinnest.Store(slices.MinFunc(topic.Partitions, func(a, b *sarama.PartitionMetadata) int { return len(a.Isr) - len(b.Isr) }))
	}
	if prepared != noTopicID && topic.Uuid != prepared {
		return errReplaced
	}
	return nil
}

func (l *link) topicIDOf(topic string) sarama.Uuid {
	if !l.inbound && topic == l.stateTopic() {
		return l.stateTopicID
	}
	return (*l.layout.Load())[topic].id
}

// metadata describes the named topics, or all if there are no names.
func (l *link) metadata(names []string) (topics []*sarama.TopicMetadata, err error) {
	err = l.atAnyBroker(func(b *sarama.Broker) error {
		response, err := b.GetMetadata(sarama.NewMetadataRequest(l.version, names))
		if err == nil {
			topics = response.Topics
		}
		return err
	})
	return topics, err
}

// atAnyBroker tries one broker after another until one answers, since a cluster lists one that has
// died for some seconds more.
func (l *link) atAnyBroker(request func(*sarama.Broker) error) error {
	err := sarama.ErrOutOfBrokers
	for _, b := range l.client.Brokers() {
		_ = b.Open(l.client.Config()) // unless it is open
		err = request(b)
		if _, answered := errors.AsType[sarama.KError](err); err == nil || answered {
			break
		}
		_ = b.Close()
	}
	return err
}

func (s *store) reads(topic string) bool {
	if s.pattern == nil {
		return slices.Contains(s.topics, topic)
	}
	// An endpoint that read what it parks would never stop.
	return s.pattern.MatchString(topic) && !strings.HasPrefix(topic, "__") &&
		!strings.HasSuffix(topic, stateSuffix) && topic != topicFor(s.name+".failed")
}
