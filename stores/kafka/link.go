package kafka

import (
	"context"
	"errors"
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

	topicID  string
	maxBytes atomic.Int64
	layout   atomic.Pointer[layout]
	notes    notes

	writerMu sync.Mutex
	writer   *writer
	turn     atomic.Uint32 // picks the partition of records without a key
}

// layout is the number of partitions of each topic that is read.
type layout map[string]int32

// place names a partition.
type place struct {
	topic     string
	partition int32
}

func (t layout) places() (all []place) {
	for topic, n := range t {
		for partition := range n {
			all = append(all, place{topic, partition})
		}
	}
	slices.SortStableFunc(all, func(a, b place) int { return strings.Compare(a.topic, b.topic) })
	return all
}

func (s *store) connect() (_ *link, err error) {
	l := &link{store: s}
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
	if !s.inbound {
		if l.admin, err = sarama.NewClusterAdminFromClient(l.client); err != nil {
			return nil, err
		}
		if err = l.prepareTopics(); err != nil {
			return nil, err
		}
	}
	if err = retry(l.ctx, l.survey); err != nil {
		return nil, err
	}
	s.update(func() {
		if s.first == nil {
			s.first = *l.layout.Load()
		}
	})
	return l, nil
}

// serve watches the cluster until it is lost, and returns why.
func (l *link) serve() error {
	var tasks sync.WaitGroup
	tasks.Go(func() { l.member.run(l) })
	if !l.inbound {
		tasks.Go(l.keepTruncating)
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
	// An inbound endpoint waits for topics that are missing.
	if err := l.client.RefreshMetadata(l.topics...); err != nil && (!l.inbound || !errors.Is(err, sarama.ErrUnknownTopicOrPartition)) {
		return err
	}
	known, err := l.client.Topics()
	if err != nil {
		return err
	}
	found := layout{}
	for _, topic := range known {
		if l.reads(topic) {
			partitions, err := l.client.Partitions(topic)
			if err != nil {
				return err
			}
			found[topic] = int32(len(partitions))
		}
	}
	for _, topic := range l.topics {
		switch {
		case found[topic] > 0:
		case l.inbound:
			l.warnOnce("the Kafka topic does not exist; waiting for it", "topic", topic)
		default:
			return sarama.ErrUnknownTopicOrPartition
		}
	}
	l.layout.Store(&found)
	return nil
}

func (s *store) reads(topic string) bool {
	if s.pattern == nil {
		return slices.Contains(s.topics, topic)
	}
	// An endpoint that read what it parks would never stop.
	return s.pattern.MatchString(topic) && !strings.HasPrefix(topic, "__") &&
		!strings.HasSuffix(topic, stateSuffix) && topic != topicFor(s.name+".failed")
}
