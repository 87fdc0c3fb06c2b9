package badger

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/queue"
)

// unreadableID and its sequence number name a record whose own ID cannot be read.
const unreadableID = "unreadable-"

var (
	errMissing = errors.New("the message is missing from the Badger database")
	errDamaged = errors.New("the message is damaged on disk: a part of it is missing or fails its checksum")
)

// shelf is one store's part of the database, and its [queue.Backend].
type shelf struct {
	db          *database
	id          uint32
	contentsKey []byte
	queue       *queue.Queue
}

// Remove waits for the commit whatever happens, so that its result is the truth.
func (s *shelf) Remove(tickets []queue.Ticket) error {
	r := &request{shelf: s, tickets: tickets}
	for _, t := range tickets {
		r.weight.keys += 1 + t.Size/partSize
	}
	return s.db.submit(context.Background(), r)
}

func (s *shelf) Load(seqs queue.Runs) ([]queue.Entry, error) {
	var batch batch
	for seq := range seqs.All() {
		e, cached := s.db.tail.get(s.id, seq)
		if !cached {
			break
		}
		if batch.add(e); batch.full() {
			break
		}
	}
	if len(batch.entries) > 0 || len(seqs) == 0 {
		return batch.entries, nil
	}
	// A snapshot that is taken just as a value moves may miss it, so damage has to show twice.
	if err := s.read(seqs, &batch); err != nil || !batch.damaged {
		return batch.entries, err
	}
	first := batch.entries
	batch.entries, batch.bytes = nil, 0
	if err := s.read(seqs.First(0, len(first)), &batch); err != nil {
		return nil, err
	}
	for i := range batch.entries {
		if first[i].Unreadable == nil {
			batch.entries[i] = first[i]
		}
	}
	return batch.entries, nil
}

type batch struct {
	entries []queue.Entry
	bytes   int64
	damaged bool
}

func (b *batch) add(e queue.Entry) {
	b.entries = append(b.entries, e)
	b.bytes += e.Size
	b.damaged = b.damaged || e.Unreadable != nil
}

func (b *batch) full() bool { return b.bytes >= sdk.MaxBatchBytes }

func (s *shelf) read(seqs queue.Runs, into *batch) error {
	return s.walk(seqs, func(seq uint64, it *badger.Iterator) bool {
		into.add(readEntry(seq, it))
		return !into.full()
	})
}

// match returns the numbers whose records may have an ID.
func (s *shelf) match(seqs queue.Runs, id string) (found []uint64, err error) {
	hash := hashID(id)
	number, standIn := strings.CutPrefix(id, unreadableID)
	named, _ := strconv.ParseUint(number, 10, 64)
	err = s.walk(seqs, func(seq uint64, it *badger.Iterator) bool {
		if k := keyAt(it, seq); k != nil && k.hash() == hash || standIn && seq == named {
			found = append(found, seq)
		}
		return true
	})
	return found, err
}

// walk visits each number, with an iterator at the first key that does not sort before it.
func (s *shelf) walk(seqs queue.Runs, visit func(uint64, *badger.Iterator) bool) error {
	return s.db.view(func(txn *badger.Txn) error {
		// Without AllVersions a seek reads ahead to the next live key, across any number of deleted ones.
		it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix(recordKind, s.id), AllVersions: true})
		defer it.Close()
		for _, run := range seqs {
			it.Seek(seekKey(s.id, run.From))
			for seq := run.From; seq < run.To; seq++ {
				for it.Valid() && recordKey(it.Item().Key()).seq() < seq {
					it.Next()
				}
				if !visit(seq, it) {
					return nil
				}
			}
		}
		return nil
	})
}

// keyAt returns the iterator's key if that is a live one of the record.
func keyAt(it *badger.Iterator, seq uint64) recordKey {
	if !it.Valid() || it.Item().IsDeletedOrExpired() {
		return nil
	}
	if k := recordKey(it.Item().Key()); k.seq() == seq {
		return k
	}
	return nil
}

func readEntry(seq uint64, it *badger.Iterator) queue.Entry {
	e := queue.Entry{Ticket: queue.Ticket{Seq: seq}, Record: new(sdk.Record)}
	var raw []byte
	if k := keyAt(it, seq); k == nil {
		e.Missing, e.Unreadable = true, errMissing
	} else {
		e.Key, e.Size = k.withPart(0), k.size()
		raw, e.Unreadable = decode(e.Key, it, e.Record)
	}
	if e.Unreadable != nil {
		e.Record = &sdk.Record{ID: fmt.Sprint(unreadableID, seq), Body: raw}
	}
	return e
}

// decode reads the parts of a record. If it fails, it returns what bytes there are.
func decode(key recordKey, it *badger.Iterator, into *sdk.Record) (raw []byte, err error) {
	if key.parts() > 1 {
		raw = make([]byte, 0, key.size()+4096)
	}
	whole, decoded := 0, false
	for ; keyAt(it, key.seq()) != nil; it.Next() {
		// Badger gives an empty value, and no error, for one that it cannot read.
		if failed := it.Item().Value(func(value []byte) error {
			if key.parts() == 1 {
				if decoded = into.UnmarshalBinary(value) == nil; decoded {
					return nil
				}
			}
			if raw = append(raw, value...); len(value) > 0 && recordKey(it.Item().Key()).part() == whole {
				whole++
			}
			return nil
		}); failed != nil {
			return raw, failed
		}
		if decoded {
			return nil, nil
		}
		if whole == key.parts() {
			return raw, into.UnmarshalBinary(raw)
		}
	}
	return raw, errDamaged
}
