package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strconv"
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
func (l *link) createdKey() string { return "1/created/" + l.topicID }
func (l *link) markKey() string    { return "1/mark/" + l.topicID + "/" + url.PathEscape(l.group) }
func (l *link) positions() string  { return "1/position/" + l.topicID + "/" }

func (l *link) positionKey(group string, partition int32) string {
	return fmt.Sprintf("%s%s/%d", l.positions(), url.PathEscape(group), partition)
}

// notes are the state topic as far as it has been read.
type notes struct {
	sync.Mutex
	next   int64
	values map[string][]byte
}

// readNotes returns the latest value of each key.
func (l *link) readNotes(ctx context.Context) (map[string][]byte, error) {
	n := &l.notes
	n.Lock()
	defer n.Unlock()
	for c := (cursor{place: place{l.stateTopic(), 0}, next: n.next}); ; {
		records, err := l.read(ctx, &c)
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
	for _, err := range l.write(ctx, messages) {
		if err != nil {
			return fmt.Errorf("write to topic %q: %w", l.stateTopic(), err)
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
func (l *link) groupsIn(values map[string][]byte) map[string]bool {
	groups := map[string]bool{}
	for key := range values {
		if rest, ok := strings.CutPrefix(key, l.positions()); ok {
			escaped, _, _ := strings.Cut(rest, "/")
			if group, err := url.PathUnescape(escaped); err == nil {
				groups[group] = true
			}
		}
	}
	return groups
}

// progress returns how far a group has come: its committed offsets, or else its saved positions.
// A partition that has neither is left out.
func (l *link) progress(ctx context.Context, group string, places []place) (map[place]int64, error) {
	offsets, err := l.committed(ctx, group, places)
	if err != nil || l.inbound || len(offsets) == len(places) {
		return offsets, err
	}
	values, err := l.readNotes(ctx)
	for _, p := range places {
		if _, ok := offsets[p]; !ok {
			if saved, err := strconv.ParseInt(string(values[l.positionKey(group, p.partition)]), 10, 64); err == nil {
				offsets[p] = saved
			}
		}
	}
	return offsets, err
}

func (l *link) committed(ctx context.Context, group string, places []place) (map[place]int64, error) {
	offsets := map[place]int64{}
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
				offsets[p] = block.Offset
			}
		}
		return nil
	})
}

// starts returns where the group's next delivery from each partition is.
func (l *link) starts(ctx context.Context, places []place) (map[place]int64, error) {
	offsets, err := l.progress(ctx, l.group, places)
	if err != nil {
		return nil, err
	}
	for _, p := range places {
		if _, ok := offsets[p]; ok {
			continue
		}
		// All of a partition that appeared while the endpoint ran is new to it.
		which := sarama.OffsetOldest
		if l.fromLatest && p.partition < l.first[p.topic] {
			which = sarama.OffsetNewest
		}
		if offsets[p], err = l.offset(ctx, p, which); err != nil {
			return nil, err
		}
	}
	return offsets, nil
}
