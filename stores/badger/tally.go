package badger

import (
	"maps"
	"slices"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/queue"
)

// maxLostIDs bounds what a report says of one store.
const maxLostIDs = 1000

// tallies count off the queues' records as they turn up, in any order and perhaps more than once.
type tallies struct {
	byPartition map[uint32]*tally
	// stale says that the queues' contents may be old or absent. Any record after them then counts too.
	stale bool
}

type tally struct {
	*savedQueue
	// found are the whole records, with their number and their size.
	found           queue.Runs
	messages, bytes int64
	// done are those and the others that are no longer looked for: the acknowledged and the unreadable.
	done         queue.Runs
	acknowledged int64
	lostIDs      []string
	// partial has the records of which only some parts have turned up.
	partial map[uint64]*partialRecord
}

type partialRecord struct {
	key   string // of the first part
	parts map[int]bool
}

func newTallies(queues map[uint32]*savedQueue, stale bool) tallies {
	all := tallies{byPartition: map[uint32]*tally{}, stale: stale}
	for id, q := range queues {
		all.byPartition[id] = &tally{savedQueue: q, partial: map[uint64]*partialRecord{}}
	}
	return all
}

func (all tallies) sorted() []*tally {
	var sorted []*tally
	for _, id := range slices.Sorted(maps.Keys(all.byPartition)) {
		sorted = append(sorted, all.byPartition[id])
	}
	return sorted
}

// wanting returns the tally that is still looking for a part of a record, or nil.
func (all tallies) wanting(key recordKey) *tally {
	id := partitionOf(key)
	if all.byPartition[id] == nil && all.stale {
		name := shownName("", id)
		q := &savedQueue{key: contentsKey(id, hashName(name)), name: name}
		all.byPartition[id] = &tally{savedQueue: q, partial: map[uint64]*partialRecord{}}
	}
	t := all.byPartition[id]
	if t == nil {
		return nil
	}
	seq := key.seq()
	queued := t.contents.Held.Contains(seq) || all.stale && seq >= t.contents.Next
	if !queued || t.done.Contains(seq) {
		return nil
	}
	// A write that a kill tore can leave parts of another record under the same number.
	if p := t.partial[seq]; p != nil && (p.parts[key.part()] || p.key != string(key.withPart(0))) {
		return nil
	}
	return t
}

// add counts in a part, and reports whether its record is now whole.
func (t *tally) add(key recordKey) bool {
	seq := key.seq()
	if key.parts() > 1 {
		if t.partial[seq] == nil {
			t.partial[seq] = &partialRecord{key: string(key.withPart(0)), parts: map[int]bool{}}
		}
		t.partial[seq].parts[key.part()] = true
		if len(t.partial[seq].parts) < key.parts() {
			return false
		}
	}
	t.found.Add(queue.Run{From: seq, To: seq + 1})
	t.messages++
	t.bytes += key.size()
	t.finish(seq)
	return true
}

func (t *tally) finish(seq uint64) {
	t.done.Add(queue.Run{From: seq, To: seq + 1})
	delete(t.partial, seq)
}

func (t *tally) addAcknowledged(key recordKey) {
	t.acknowledged++
	t.finish(key.seq())
}

// addUnreadable takes what is left of a part's value, which for the first may still give the ID.
func (t *tally) addUnreadable(key recordKey, raw []byte) {
	t.finish(key.seq())
	var r sdk.Record
	_ = r.UnmarshalBinary(raw) // It sets the fields before the damage, of which the ID is the first.
	if r.ID != "" && hashID(r.ID) == key.hash() && len(t.lostIDs) < maxLostIDs {
		t.lostIDs = append(t.lostIDs, r.ID)
	}
}

// next is the number after all that are known to have been used.
func (t *tally) next() uint64 {
	next := t.contents.Next
	if len(t.done) > 0 {
		next = max(next, t.done[len(t.done)-1].To)
	}
	for seq := range t.partial {
		next = max(next, seq+1)
	}
	return next
}

// lost counts the records that should have turned up, and have not.
func (t *tally) lost() int64 {
	from := t.contents.Next
	if from == 0 && len(t.done) > 0 {
		// With no contents at all, those before the first were most likely delivered.
		from = t.done[0].From
	}
	return t.contents.Messages + int64(t.next()-from) - t.messages - t.acknowledged
}
