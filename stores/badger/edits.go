package badger

import (
	"fmt"
	"math"

	"github.com/esb/esb/stores/internal/queue"
)

// keyEdits are what a [queue.Change] does to the keys that are summed.
type keyEdits struct {
	partition uint32
	all       []keyEdit
	// checksums are what they add to the queue's.
	checksums checksums
	weight    weight
}

type keyEdit struct {
	key []byte
	// value is nil to delete the key.
	value []byte
	// frees is set if the key has a value that may be in a value log.
	frees bool
}

// edit takes nil for the value of a key that does not exist. It looks into an old value only if the key is the index's.
func (e *keyEdits) edit(key, old, value []byte) {
	if old == nil && value == nil {
		return
	}
	if old != nil {
		e.checksums.subtract(key, old)
	}
	if value != nil {
		e.checksums.add(key, value)
	}
	e.all = append(e.all, keyEdit{key: key, value: value, frees: old != nil && !isIndexKey(key)})
	e.weight.add(int64(len(value)))
}

// someValue is that of a timer, and stands for an old one that is not known.
var someValue = []byte{}

func editsOf(partition uint32, change *queue.Change) (keyEdits, error) {
	e := keyEdits{partition: partition}
	for _, t := range change.Removed {
		if t.AttemptsSize > 0 {
			e.edit(attemptsKey(partition, t), someValue, nil)
		}
		if key := recordKey(t.Key); t.Section == queue.Deferred {
			for part := range key.parts() {
				e.edit(key.withPart(part), someValue, nil)
			}
		}
	}
	for _, added := range change.Added {
		if err := e.addRecord(added, change.Places[added.Seq].New.Group); err != nil {
			return keyEdits{}, err
		}
	}
	for _, saved := range change.Saved {
		var old []byte
		if saved.AttemptsSize > 0 {
			old = someValue
		}
		e.edit(attemptsKey(partition, saved.Ticket), old, append([]byte{}, saved.Attempts...))
	}
	e.editIndex(change.IndexEdits)
	return e, nil
}

func (e *keyEdits) addRecord(added queue.Entry, group queue.Group) error {
	// This is above maxRecord, which leaves room for attempts.
	const most = math.MaxUint8 * partSize
	value, err := encodeDeferred(added)
	if err != nil {
		return err
	}
	if len(value) > most {
		return fmt.Errorf("the message has %d bytes, and the Badger store defers at most %d", len(value), most)
	}
	key := newRecordKey(e.partition, added.Seq, added.Record.ID, added.Size, len(value)).deferredIn(group)
	for part := range key.parts() {
		e.edit(key.withPart(part), nil, partOf(value, part))
	}
	return nil
}

func (e *keyEdits) editIndex(index queue.IndexEdits) {
	for seq, place := range index.Places {
		e.edit(seqKey(placeKind, e.partition, seq), encodePlace(place.Old), encodePlace(place.New))
	}
	for group, last := range index.Last {
		e.edit(groupKey(e.partition, group), encodeLast(last.Old), encodeLast(last.New))
	}
	for timer := range index.Timers() {
		if timer.Old != (queue.Timer{}) {
			e.edit(timerKey(e.partition, timer.Old), someValue, nil)
		}
		if timer.New != (queue.Timer{}) {
			e.edit(timerKey(e.partition, timer.New), nil, someValue)
		}
	}
}
