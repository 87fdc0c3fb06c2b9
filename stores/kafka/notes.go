package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"sync"

	"github.com/IBM/sarama"
)

// stateSuffix names the compacted topic beside a store's own. Its keys start with their version.
const stateSuffix = ".esb-state"

func (s *settings) stateTopic() string { return s.topic + stateSuffix }

func (s *settings) stateKey(processor string) string {
	return "1/state/" + url.PathEscape(s.group) + "/" + url.PathEscape(processor)
}

// These keys hold the topic's ID, so that they say nothing of a later topic with its name.
func (l *link) createdKey() string { return fmt.Sprintf("1/created/%x", l.topicID[:]) }
func (l *link) marks() string      { return fmt.Sprintf("1/mark/%x/", l.topicID[:]) }
func (l *link) positions() string  { return fmt.Sprintf("%s%x/", positionPrefix, l.topicID[:]) }
func (l *link) markKey() string    { return l.marks() + url.PathEscape(l.group) }

const positionPrefix = "1/position/"

func (l *link) positionKey(group string, partition int32) string {
	return fmt.Sprintf("%s%s/%d", l.positions(), url.PathEscape(group), partition)
}

// noteBatchBytes bounds a write to the state topic.
const noteBatchBytes = 1_000_000

// notes are the state topic as far as it has been read.
type notes struct {
	sync.Mutex
	next   position
	values map[string][]byte
}

// readNotes returns the latest value of each key.
func (l *link) readNotes(ctx context.Context) (map[string][]byte, error) {
	n := &l.notes
	n.Lock()
	defer n.Unlock()
	p := place{l.stateTopic(), 0}
	if n.next.offset > 0 {
		_, change, err := l.locate(ctx, p, n.next)
		if err != nil {
			return nil, err
		}
		if change != intact {
			n.values, n.next = nil, position{}
		}
	}
	for c := cursorAt(p, n.next); ; {
		records, err := l.read(ctx, &c, fetchBytes)
		if err != nil || len(records) == 0 {
			return n.values, err
		}
		// Callers keep the map that they were given.
		values := map[string][]byte{}
		maps.Copy(values, n.values)
		for _, r := range records {
			if values[string(r.Key)] = r.Value; r.Value == nil {
				delete(values, string(r.Key))
			}
		}
		n.values, n.next = values, c.next
	}
}

func (l *link) note(ctx context.Context, values map[string][]byte) error {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errSlow)
	defer cancel()
	var messages []*sarama.ProducerMessage
	for key, value := range values {
		messages = append(messages, &sarama.ProducerMessage{Topic: l.stateTopic(), Key: sarama.StringEncoder(key), Value: sarama.ByteEncoder(value)})
	}
	w, err := l.noteWriter.current(ctx, l, func() (*writer, error) { return l.newWriter(l.stateTopic(), noteBatchBytes) })
	if err != nil {
		return err
	}
	for _, err := range w.write(ctx, messages) {
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *store) SaveState(ctx context.Context, processor string, state []byte) error {
	if s.inbound {
		return errors.New("an inbound endpoint keeps no state in Kafka")
	}
	_, err := call(ctx, s, callTimeout, func(ctx context.Context, l *link) (any, error) {
		return nil, l.note(ctx, map[string][]byte{s.stateKey(processor): state})
	})
	return err
}

func (s *store) LoadState(ctx context.Context, processor string) ([]byte, error) {
	if s.inbound {
		return nil, nil
	}
	return call(ctx, s, callTimeout, func(ctx context.Context, l *link) ([]byte, error) {
		values, err := l.readNotes(ctx)
		return values[s.stateKey(processor)], err
	})
}

// groupsIn returns the groups that have saved a position.
func (l *link) groupsIn(values map[string][]byte) (groups []string) {
	prefix := l.positions()
	for key := range values {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			escaped, _, _ := strings.Cut(rest, "/")
			if group, err := url.PathUnescape(escaped); err == nil {
				groups = append(groups, group)
			}
		}
	}
	return groups
}

// progress returns how far a group has come: its committed offsets, or else its saved positions.
// A partition that has neither is left out.
func (l *link) progress(ctx context.Context, group string, places []place) (map[place]position, error) {
	positions, err := l.committed(ctx, group, places)
	if err != nil || l.inbound || len(positions) == len(places) {
		return positions, err
	}
	values, err := l.readNotes(ctx)
	for _, p := range places {
		if _, ok := positions[p]; ok {
			continue
		}
		if saved, ok := parsePosition(string(values[l.positionKey(group, p.partition)])); ok {
			positions[p] = saved
		}
	}
	return positions, err
}

// earlierTopic returns the ID of a deleted topic of the store's name, if the group has saved
// positions in that and none in the present one.
func (l *link) earlierTopic(ctx context.Context) (earlier sarama.Uuid, err error) {
	if l.inbound || l.topicID == noTopicID {
		return noTopicID, nil
	}
	values, err := l.readNotes(ctx)
	for key := range values {
		text, rest, _ := strings.Cut(strings.TrimPrefix(key, positionPrefix), "/")
		id, ok := parseTopicID(text)
		switch {
		case !ok || id == noTopicID || !strings.HasPrefix(rest, url.PathEscape(l.group)+"/"):
		case id == l.topicID:
			return noTopicID, err
		default:
			earlier = id
		}
	}
	return earlier, err
}

func (l *link) committed(ctx context.Context, group string, places []place) (map[place]position, error) {
	offsets := map[place]position{}
	if len(places) == 0 {
		return offsets, nil
	}
	partitions := map[string][]int32{}
	for _, p := range places {
		partitions[p.topic] = append(partitions[p.topic], p.partition)
	}
	return offsets, retry(ctx, func() (err error) {
		b, err := l.client.Coordinator(group)
		if err != nil {
			return err
		}
		defer func() {
			if err != nil {
				_ = l.client.RefreshCoordinator(group)
			}
		}()
		response, err := b.FetchOffset(sarama.NewOffsetFetchRequest(sarama.V2_1_0_0, group, partitions))
		if err != nil {
			_ = b.Close()
			return err
		}
		if err := failed(response.GroupError()); err != nil {
			return err
		}
		for _, p := range places {
			switch block := response.GetBlock(p.topic, p.partition); {
			case block == nil:
				return sarama.ErrIncompleteResponse
			case block.Err != sarama.ErrNoError:
				return block.Err
			case block.Offset >= 0:
				offsets[p] = committedPosition(block)
			}
		}
		return nil
	})
}

// starts returns where the group has come to in each partition, or else where it begins. They
// have yet to be located.
func (l *link) starts(ctx context.Context, places []place) (map[place]position, error) {
	positions, err := l.progress(ctx, l.group, places)
	if err != nil {
		return nil, err
	}
	unread := map[int64][]place{}
	for _, p := range places {
		if _, ok := positions[p]; !ok {
			which := l.beginning(p)
			unread[which] = append(unread[which], p)
		}
	}
	if len(unread) == 0 {
		return positions, nil
	}
	earlier, err := l.earlierTopic(ctx)
	if err != nil {
		return nil, err
	}
	for which, places := range unread {
		offsets, err := l.offsets(ctx, which, places...)
		if err != nil {
			return nil, err
		}
		for p, offset := range offsets {
			// Kafka deletes a group's offsets with their topic. A position in the deleted one gets that reported.
			positions[p] = position{offset: offset, topicID: cmp.Or(earlier, l.topicIDOf(p.topic)), epoch: noEpoch}
		}
	}
	return positions, nil
}

// beginning is the end of a partition at which the group starts if it has not read it.
func (l *link) beginning(p place) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	// All of a partition that appeared while the endpoint ran is new to it.
	if l.fromLatest && p.partition < l.first[p.topic].partitions {
		return sarama.OffsetNewest
	}
	return sarama.OffsetOldest
}
