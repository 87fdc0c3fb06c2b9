package badger

import (
	"maps"
	"slices"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/queue"
)

// maxLostIDs bounds what a report says of one section of a store.
const maxLostIDs = 1000

// tallies count off the queues' records as they turn up, in any order and perhaps more than once.
type tallies struct {
	byPartition map[uint32]*tally
	// stale says that the queues' contents may be old or absent. Any record after them then counts too.
	stale bool
}

type tally struct {
	*savedQueue
	queued, deferred recordSet
	// checksums add up the summed keys that the tree has.
	checksums checksums
	// lastDeferred is the highest number of a deferred record that has turned up.
	lastDeferred uint64
	// deferredInDoubt says that the tree does not have just the deferred records that the contents count.
	deferredInDoubt bool
}

// recordSet is what has turned up of one section.
type recordSet struct {
	// found are the whole records, with their number and their size.
	found           queue.Runs
	messages, bytes int64
	// done are those and the unreadable, which are no longer looked for.
	done queue.Runs
	// countsOnly leaves found and done empty. It saves their memory if each record turns up once.
	countsOnly bool

	acknowledged queue.Runs
	unreadable   int64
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
		all.byPartition[id] = &tally{savedQueue: q}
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

// of returns the tally of a key's partition, or nil if the key is known to belong to no queue.
func (all tallies) of(key []byte) *tally {
	id := partitionOf(key)
	if all.byPartition[id] == nil && all.stale {
		name := shownName("", id)
		all.byPartition[id] = &tally{savedQueue: &savedQueue{key: contentsKey(id, hashName(name)), name: name}}
	}
	return all.byPartition[id]
}

// wanting returns the set that is still looking for a part of a record, or nil. Any deferred record may be wanted.
func (all tallies) wanting(key recordKey) *recordSet {
	t := all.of(key)
	if t == nil {
		return nil
	}
	seq := key.seq()
	set := &t.deferred
	if key[0] == recordKind {
		set = &t.queued
		if queued := t.contents.Held.Contains(seq) || all.stale && seq >= t.contents.Next; !queued {
			return nil
		}
	}
	if set.done.Contains(seq) || set.acknowledged.Contains(seq) {
		return nil
	}
	// A write that a kill tore can leave parts of another record under the same number.
	if p := set.partial[seq]; p != nil && (p.parts[key.part()] || p.key != string(key.withPart(0))) {
		return nil
	}
	return set
}

// add counts in a part, and reports whether its record is now whole.
func (s *recordSet) add(key recordKey) bool {
	seq := key.seq()
	if key.parts() > 1 {
		if s.partial == nil {
			s.partial = map[uint64]*partialRecord{}
		}
		if s.partial[seq] == nil {
			s.partial[seq] = &partialRecord{key: string(key.withPart(0)), parts: map[int]bool{}}
		}
		s.partial[seq].parts[key.part()] = true
		if len(s.partial[seq].parts) < key.parts() {
			return false
		}
	}
	s.messages++
	s.bytes += key.size()
	delete(s.partial, seq)
	if !s.countsOnly {
		s.found.Add(queue.Run{From: seq, To: seq + 1})
		s.done.Add(queue.Run{From: seq, To: seq + 1})
	}
	return true
}

func (s *recordSet) addAcknowledged(seq uint64) {
	s.acknowledged.Add(queue.Run{From: seq, To: seq + 1})
	delete(s.partial, seq)
}

// addUnreadable takes what is left of a part's value, which for the first may still give the ID.
func (s *recordSet) addUnreadable(key recordKey, raw []byte) {
	s.unreadable++
	s.done.Add(queue.Run{From: key.seq(), To: key.seq() + 1})
	delete(s.partial, key.seq())
	var r sdk.Record
	_ = r.UnmarshalBinary(raw) // It sets the fields before the damage, of which the ID is the first.
	if r.ID != "" && hashID(r.ID) == key.hash() && len(s.lostIDs) < maxLostIDs {
		s.lostIDs = append(s.lostIDs, r.ID)
	}
}

// span returns the lowest number that has turned up, and the one after the highest. They are equal if none has.
func (s *recordSet) span() (span queue.Run) {
	widen := func(r queue.Run) {
		if span.From == span.To {
			span = r
		}
		span = queue.Run{From: min(span.From, r.From), To: max(span.To, r.To)}
	}
	for _, runs := range []queue.Runs{s.done, s.acknowledged} {
		if len(runs) > 0 {
			widen(queue.Run{From: runs[0].From, To: runs[len(runs)-1].To})
		}
	}
	for seq := range s.partial {
		widen(queue.Run{From: seq, To: seq + 1})
	}
	return span
}

// salvaged returns the contents that the records which were found make, with no checksums.
func (t *tally) salvaged() queue.Contents {
	return queue.Contents{
		Next: max(t.contents.Next, t.queued.span().To), Held: t.queued.found, Messages: t.queued.messages,
		LastDeferred: max(t.contents.LastDeferred, t.lastDeferred), Deferred: t.deferred.messages,
		Bytes: t.queued.bytes + t.deferred.bytes,
	}
}

// lostQueued counts the queued records that should have turned up, and have not.
func (t *tally) lostQueued() int64 {
	span := t.queued.span()
	from := t.contents.Next
	if from == 0 {
		// With no contents at all, those before the first were most likely delivered.
		from = span.From
	}
	return t.contents.Messages + int64(max(span.To, from)-from) - t.queued.messages - t.queued.acknowledged.Len()
}

// lost is [tally.lostQueued] for both sections.
func (t *tally) lost() int64 {
	return t.lostQueued() + max(t.contents.Deferred-t.deferred.messages, t.deferred.unreadable)
}
