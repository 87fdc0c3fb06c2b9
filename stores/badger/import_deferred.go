package badger

import (
	"cmp"
	"math"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/queue"
)

// rebuildIndex makes the index of a partition's deferred records, and returns how many there are. It takes
// only their due times from the export, since a salvage may lack any record of a group, and any place.
func (m *importer) rebuildIndex(partition uint32) (records int64, err error) {
	now := queue.NewClock(m.saved.Commit.Clock, queue.SystemTime()).Read().Now
	for from := uint64(0); from != math.MaxUint64; {
		step := indexStep{edits: keyEdits{partition: partition}}
		err := m.engine.View(func(txn *badger.Txn) error { return step.plan(index{txn, partition}, from, now) })
		if err != nil {
			return 0, err
		}
		for _, edit := range step.edits.all {
			m.batch = append(m.batch, importItem{Entry: badger.NewEntry(edit.key, edit.value), deletes: edit.value == nil})
			m.weight.add(int64(len(edit.key) + len(edit.value)))
		}
		m.checksums[partition] = m.checksums[partition].plus(step.edits.checksums)
		if err := m.flush(); err != nil {
			return 0, err
		}
		records += step.records
		from = step.end
	}
	return records, nil
}

// indexStep is as much of an index as one transaction takes.
type indexStep struct {
	edits   keyEdits
	records int64
	// end is the number at which the next step starts.
	end uint64
}

func (s *indexStep) plan(x index, from uint64, now queue.Instant) error {
	s.end = math.MaxUint64
	places := x.Seqs(from, sdk.MaxDeferrals)
	if places.Len() == sdk.MaxDeferrals {
		s.end = places[len(places)-1].To
	}
	var records []storedRecord
	for e := range liveFrom(x.txn, seqKey(deferredKind, x.partition, from)) {
		seq := seqOf(e.Key)
		if len(records) == 0 || records[len(records)-1].seq != seq {
			if seq >= s.end || len(records) == sdk.MaxDeferrals {
				s.end = min(s.end, seq)
				break
			}
			records = append(records, storedRecord{seq: seq})
		}
		records[len(records)-1].add(e)
	}

	links := queue.NewIndexEdits()
	for _, r := range records {
		if !r.isWhole() {
			for _, part := range r.parts {
				s.edits.edit(part.Key, someValue, nil)
			}
			continue
		}
		exported, err := x.Place(r.seq)
		if err != nil {
			return err
		}
		// A record whose place is lost is due at once.
		if err := links.Add(x, r.seq, recordKey(r.parts[0].Key).group(), cmp.Or(exported.Due, now)); err != nil {
			return err
		}
		places.Remove(r.seq)
		s.records++
	}
	s.edits.editIndex(links)
	// These are the places of lost records. Exported places are not in the checksums.
	for seq := range places.All() {
		if seq < s.end {
			s.edits.all = append(s.edits.all, keyEdit{key: seqKey(placeKind, x.partition, seq)})
		}
	}
	return nil
}
