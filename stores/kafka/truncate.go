package kafka

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
)

// mark says that all below its offsets had been delivered by a time. It is kept in Kafka, so
// that restarts do not put truncation off.
type mark struct {
	At      time.Time       `json:"at"`
	Offsets map[int32]int64 `json:"offsets"`
	// Readers are the groups that read the topic then. They are asked by name the next time, since a
	// list of groups lacks those whose coordinator is away.
	Readers []string `json:"readers,omitempty"`
}

// maintain truncates the topic, and keeps the warnings about it true.
func (l *link) maintain() {
	for {
		err := retry(l.ctx, l.truncate)
		switch {
		case l.ctx.Err() != nil:
			return
		case err == nil:
			l.warn(ofTruncation)
		default:
			l.warn(ofTruncation, "delivered records are not deleted: "+l.reason(err))
		}
		if !sleep(l.ctx, min(max(l.truncateAfter/4, time.Second), time.Minute)) {
			return
		}
		_ = l.inspect() // The warnings stand until the next time, and the link finds out if Kafka is away.
	}
}

// truncate deletes up to a mark that is old enough, and sets the next.
func (l *link) truncate() error {
	values, err := l.readNotes(l.ctx)
	if _, ours := values[l.createdKey()]; err != nil || !ours {
		return err
	}
	// These come before anything is due, so that an operator hears of them at the start.
	err = l.checkStillOurs()
	if err == nil {
		err = l.checkAllGroupsAreListed()
	}
	if err != nil {
		return err
	}
	var last mark
	if json.Unmarshal(values[l.markKey()], &last) != nil {
		last = mark{}
	}
	if time.Since(last.At) < l.truncateAfter {
		return nil
	}
	next, err := l.deliveredToAll(l.groupsIn(values), last.Readers)
	if err != nil {
		return err
	}
	below := map[int32]int64{}
	for partition, offset := range last.Offsets {
		if offset = min(offset, next.Offsets[partition]); offset > 0 {
			below[partition] = offset
		}
	}
	if len(below) > 0 {
		err = l.admin.DeleteRecords(l.topic, below)
		if err != nil {
			return needs(err, "Delete on the Kafka topic %q", l.topic)
		}
	}
	if maps.Equal(next.Offsets, last.Offsets) && slices.Equal(next.Readers, last.Readers) && l.truncateAfter < time.Minute {
		return nil // the mark still holds, and looking again is cheaper than writing it this often
	}
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return l.note(l.ctx, map[string][]byte{l.markKey(): text})
}

// checkStillOurs fails if another may have made the topic again. Without IDs, only its settings tell.
func (l *link) checkStillOurs() error {
	if l.topicID != noTopicID {
		return nil
	}
	config, err := l.topicConfig(l.topic)
	if err != nil || number(config["segment.bytes"]) == segmentBytes {
		return err
	}
	return fmt.Errorf("%w: without the topic IDs of Kafka 2.8, esb knows its own topic by segment.bytes=%d, and does not see that setting",
		sdk.ErrUnavailable, segmentBytes)
}

// deliveredToAll marks how far the slowest group has come in each partition.
func (l *link) deliveredToAll(ofStores, earlier []string) (mark, error) {
	places := l.layout.Load().places()
	readers, err := l.readers(places, append(ofStores, l.group), earlier)
	if err != nil {
		return mark{}, err
	}
	m := mark{At: time.Now(), Offsets: map[int32]int64{}, Readers: slices.Sorted(maps.Keys(readers))}
	for _, p := range places {
		var offsets []int64
		for _, positions := range readers {
			offset, err := l.passed(p, positions)
			if err != nil {
				return mark{}, err
			}
			offsets = append(offsets, offset)
		}
		m.Offsets[p.partition] = slices.Min(offsets)
	}
	return m, nil
}

// passed returns the offset below which a group has read all that a partition now holds.
func (l *link) passed(p place, positions map[place]position) (int64, error) {
	at, ok := positions[p]
	if !ok {
		return 0, nil
	}
	at, _, err := l.locate(l.ctx, p, at)
	if errors.Is(err, sarama.ErrOffsetOutOfRange) {
		return 0, nil // Another node is truncating, and the next time will do.
	}
	return at.offset, err
}
