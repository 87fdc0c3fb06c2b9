package kafka

import (
	"encoding/json"
	"maps"
	"time"
)

// mark says that all below its offsets had been delivered by a time. It is kept in Kafka, so
// that restarts do not put truncation off.
type mark struct {
	At      time.Time       `json:"at"`
	Offsets map[int32]int64 `json:"offsets"`
}

func (l *link) keepTruncating() {
	var reported bool
	for sleep(l.ctx, min(max(l.truncateAfter/4, time.Second), time.Minute)) {
		err := l.truncate()
		if err != nil && !reported && l.ctx.Err() == nil {
			l.log.Warn("cannot delete delivered records from the Kafka topic", "topic", l.topic, "error", l.explain(err))
		}
		reported = err != nil
	}
}

// truncate deletes up to a mark that is old enough, and sets the next.
func (l *link) truncate() error {
	values, err := l.readNotes(l.ctx)
	if _, ours := values[l.createdKey()]; err != nil || !ours {
		return err
	}
	var last mark
	if json.Unmarshal(values[l.markKey()], &last) != nil {
		last = mark{}
	}
	if time.Since(last.At) < l.truncateAfter {
		return nil
	}
	delivered, err := l.deliveredToAll(values)
	if err != nil {
		return err
	}
	below := map[int32]int64{}
	for partition, offset := range last.Offsets {
		if offset = min(offset, delivered[partition]); offset > 0 {
			below[partition] = offset
		}
	}
	if len(below) > 0 {
		if err := l.admin.DeleteRecords(l.topic, below); err != nil {
			return err
		}
	}
	if maps.Equal(delivered, last.Offsets) && l.truncateAfter < time.Minute {
		return nil // the mark still holds, and looking again is cheaper than writing it this often
	}
	next, err := json.Marshal(mark{time.Now(), delivered})
	if err != nil {
		return err
	}
	return l.note(l.ctx, map[string][]byte{l.markKey(): next})
}

// deliveredToAll returns how far the slowest group has come in each partition. An inbound
// endpoint's group cannot be told from another client's, so every group with an offset counts.
func (l *link) deliveredToAll(values map[string][]byte) (map[int32]int64, error) {
	groups := l.groupsIn(values)
	groups[l.group] = true
	listed, err := l.admin.ListConsumerGroups()
	if err != nil {
		return nil, err
	}
	for group, protocol := range listed {
		if !groups[group] && (protocol == "consumer" || protocol == "") {
			groups[group] = false
		}
	}
	places := l.layout.Load().places()
	delivered := map[int32]int64{}
	for group, ofAStore := range groups {
		offsets, err := l.progress(l.ctx, group, places)
		if err != nil && (ofAStore || !forbidden(err)) {
			return nil, err
		}
		for _, p := range places {
			offset, reads := offsets[p]
			if least, ok := delivered[p.partition]; (reads || ofAStore) && (!ok || offset < least) {
				delivered[p.partition] = offset
			}
		}
	}
	return delivered, nil
}
