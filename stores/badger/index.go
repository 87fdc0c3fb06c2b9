package badger

import (
	"bytes"
	"errors"
	"iter"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/stores/badger/internal/rawfile"
	"github.com/esb/esb/stores/internal/queue"
)

// index is a partition's [queue.Index] in one snapshot.
type index struct {
	txn       *badger.Txn
	partition uint32
}

func (p *partition) ReadIndex(read func(queue.Index) error) error {
	err := p.db.view(func(txn *badger.Txn) error { return read(index{txn, p.id}) })
	if errors.Is(err, queue.ErrBrokenIndex) {
		return p.failIndex()
	}
	return err
}

// failIndex is [database.fail] for an index that lacks a key.
func (p *partition) failIndex() error {
	p.indexIsDamaged.Store(true)
	return p.db.fail(keysAreLost(p.shownName()))
}

// verifyIndex compares the timers and the groups with their checksum. Badger takes a table's damaged block
// for one without the key, and a compaction then drops the block, so the files would not show it for long.
// Only the reclaiming goroutine may call it.
func (p *partition) verifyIndex() {
	if p.indexIsDamaged.Load() || p.queue.Contents().Deferred == 0 {
		return
	}
	p.db.committing.Lock()
	txn := p.db.engine.NewTransaction(false)
	defer txn.Discard()
	want := p.queue.Contents().Checksums
	p.db.committing.Unlock()

	var found checksums
	for _, kind := range []byte{timerKind, groupKind} {
		for e := range liveFrom(txn, prefix(kind, p.id)) {
			if p.db.stopping() {
				return
			}
			found.add(e.Key, e.Value)
		}
	}
	if found[lookUpsSum] != want[lookUpsSum] {
		_ = p.failIndex()
	}
}

func (x index) Place(seq uint64) (queue.Place, error) {
	e, err := lookUp(x.txn, seqKey(placeKind, x.partition, seq))
	return decodePlace(e.Value), err
}

func (x index) Last(group queue.Group) (uint64, error) {
	e, err := lookUp(x.txn, groupKey(x.partition, group))
	seq, _, _ := cutNumber(e.Value)
	return seq, err
}

func (x index) Seqs(from uint64, limit int) (seqs queue.Runs) {
	for e := range liveFrom(x.txn, seqKey(placeKind, x.partition, from)) {
		seqs.Add(queue.Run{From: seqOf(e.Key), To: seqOf(e.Key) + 1})
		if limit--; limit == 0 {
			break
		}
	}
	return seqs
}

func (x index) Timers(from queue.Timer, limit int) (timers []queue.Timer) {
	for e := range liveFrom(x.txn, timerKey(x.partition, from)) {
		if timers = append(timers, timerOf(e.Key)); len(timers) == limit {
			break
		}
	}
	return timers
}

// lookUp returns the zero entry for a key that does not exist.
func lookUp(txn *badger.Txn, key []byte) (rawfile.Entry, error) {
	item, err := txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return rawfile.Entry{}, nil
	}
	if err != nil {
		return rawfile.Entry{}, err
	}
	return rawfile.EntryOf(item), nil
}

// newIterator is for the keys of one kind and partition. It shows all versions, since a seek would
// otherwise read ahead to the next live key, across any number of deleted ones.
func newIterator(txn *badger.Txn, key []byte) *badger.Iterator {
	return txn.NewIterator(badger.IteratorOptions{Prefix: key[:prefixLen], AllVersions: true})
}

// liveFrom yields the live entries from a key to the last of its kind and partition.
func liveFrom(txn *badger.Txn, from []byte) iter.Seq[rawfile.Entry] {
	return func(yield func(rawfile.Entry) bool) {
		it := newIterator(txn, from)
		defer it.Close()
		it.Seek(from)
		liveUnder(it, from[:prefixLen])(yield)
	}
}

// liveUnder yields the newest entry of each key that is not deleted, for as long as the iterator's keys have
// a prefix. An entry is valid until the next.
func liveUnder(it *badger.Iterator, prefix []byte) iter.Seq[rawfile.Entry] {
	return func(yield func(rawfile.Entry) bool) {
		last := make([]byte, 0, 64)
		for ; it.ValidForPrefix(prefix); it.Next() {
			item := it.Item()
			if bytes.Equal(item.Key(), last) {
				continue
			}
			last = append(last[:0], item.Key()...)
			if !item.IsDeletedOrExpired() && !yield(rawfile.EntryOf(item)) {
				return
			}
		}
	}
}
