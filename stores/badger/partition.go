package badger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger/internal/rawfile"
	"github.com/esb/esb/stores/internal/queue"
)

// unreadableID and its sequence number name a record whose own ID cannot be read.
const unreadableID = "unreadable-"

var (
	errAcknowledged = errors.New("the message has been acknowledged")
	errDamaged      = errors.New("the message is damaged on disk")
)

// partition is one store's part of the database, and its [queue.Backend].
type partition struct {
	db          *database
	id          uint32
	contentsKey []byte
	queue       *queue.Queue

	name   string // guarded by the database's partitionsMu; empty if it is not known
	digest uint64 // of the contents; guarded by the database's committing
	// checkpointed is set once STORES has the partition.
	checkpointed atomic.Bool
}

// Remove waits for the commit whatever happens, so that its result is the truth.
func (p *partition) Remove(tickets []queue.Ticket) error {
	r := &request{partition: p, tickets: tickets}
	for _, t := range tickets {
		r.weight.keys += 1 + t.Size/partSize
	}
	return p.db.submit(context.Background(), r)
}

func (p *partition) Load(seqs queue.Runs) ([]queue.Entry, error) {
	var entries []queue.Entry
	var size int64
	for seq := range seqs.All() {
		e, cached := p.db.tail.get(p.id, seq)
		if !cached || size >= sdk.MaxBatchBytes {
			break
		}
		entries = append(entries, e)
		size += e.Size
	}
	if len(entries) > 0 || len(seqs) == 0 {
		return entries, nil
	}
	return p.read(seqs)
}

func (p *partition) read(seqs queue.Runs) ([]queue.Entry, error) {
	p.db.readingValues.RLock()
	defer p.db.readingValues.RUnlock()
	records, err := p.locate(seqs, sdk.MaxBatchBytes)
	if err != nil {
		return nil, err
	}
	values := valueReader{dir: p.db.dir}
	defer values.close()
	var entries []queue.Entry
	for _, r := range records {
		e, err := p.readRecord(r, &values)
		if err != nil && len(entries) == 0 {
			return nil, err
		}
		if err != nil {
			break // Those before it can be delivered, and the next read starts with it.
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// storedRecord is the newest entry of each part of a record. It has no parts if any is missing.
type storedRecord struct {
	seq   uint64
	parts []rawfile.Entry
}

// locate returns a record for each number in turn, until they have so many bytes.
func (p *partition) locate(seqs queue.Runs, maxBytes int64) (records []storedRecord, err error) {
	var size int64
	err = p.walk(seqs, func(seq uint64, it *badger.Iterator) bool {
		r := storedRecord{seq: seq}
		key := recordKey(bytes.Clone(keyAt(it, seq)))
		for key != nil && len(r.parts) < key.parts() {
			if !bytes.Equal(keyAt(it, seq), key.withPart(len(r.parts))) {
				r.parts = nil
				break
			}
			part := rawfile.EntryOf(it.Item()).Clone()
			r.parts = append(r.parts, part)
			// A value that was moved has older versions.
			for it.Valid() && bytes.Equal(it.Item().Key(), part.Key) {
				it.Next()
			}
		}
		if r.parts != nil {
			size += key.size()
		}
		records = append(records, r)
		return size < maxBytes
	})
	return records, err
}

// checkAcknowledged takes a record that has no keys, and fails unless an acknowledgement explains that.
func (p *partition) checkAcknowledged(seq uint64) error {
	// A commit deletes the keys before it publishes the contents.
	p.db.committing.Lock()
	held := p.queue.Held(seq, 1).Contains(seq)
	p.db.committing.Unlock()
	if held {
		return p.db.fail(keysAreLost(p.shownName()))
	}
	return nil
}

// readRecord gives an unreadable entry for a damaged record. It fails for a damaged file or tree: to
// park the records as unreadable would then take away what salvage needs to bring them back.
func (p *partition) readRecord(r storedRecord, values *valueReader) (queue.Entry, error) {
	e := queue.Entry{Ticket: queue.Ticket{Seq: r.seq}, Record: new(sdk.Record)}
	if r.parts == nil {
		e.Missing = true
		e.Unreadable = errAcknowledged
		return e, p.checkAcknowledged(r.seq)
	}
	key := recordKey(r.parts[0].Key)
	e.Key = key
	e.Size = key.size()
	var raw []byte
	for _, part := range r.parts {
		value, err := p.db.readValue(part, values)
		if errors.Is(err, errChecksum) {
			e.Unreadable = fmt.Errorf("%w: its part of %s fails its checksum", errDamaged, fileOf(part))
		} else if err != nil {
			return e, err
		}
		if len(r.parts) == 1 {
			raw = value
		} else {
			raw = append(slices.Grow(raw, int(e.Size)-min(len(raw), int(e.Size))), value...)
		}
	}
	// A damaged record that still decodes is kept so: its credentials are then masked, and its body
	// can be corrected.
	if err := e.Record.UnmarshalBinary(raw); err != nil {
		e.Unreadable = cmp.Or(e.Unreadable, err)
		e.Record = &sdk.Record{Body: bytes.Clone(raw)}
	}
	if e.Unreadable != nil && hashID(e.Record.ID) != key.hash() {
		e.Record.ID = fmt.Sprint(unreadableID, r.seq)
	}
	return e, nil
}

// readValue is [valueReader.read] for a value that the open database needs.
func (d *database) readValue(e rawfile.Entry, values *valueReader) ([]byte, error) {
	value, err := values.read(e)
	if errors.Is(err, io.EOF) {
		return nil, d.fail(sdk.Damage{File: fileOf(e), Problem: isCutShort})
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return value, err
	}
	removed := d.fail(sdk.Damage{File: fileOf(e), Problem: wasRemoved})
	place, _ := e.Pointer()
	if !d.valueLogs.has(place.File) {
		return nil, removed
	}
	// Badger still has the file open, and with it the last copy.
	err = d.view(func(txn *badger.Txn) error {
		item, err := txn.Get(e.Key)
		if err == nil {
			value, err = item.ValueCopy(nil)
		}
		return err
	})
	if err != nil || len(value) == 0 {
		return nil, removed
	}
	return value, nil
}

// match returns the numbers whose records may have an ID.
func (p *partition) match(seqs queue.Runs, id string) (found []uint64, err error) {
	hash := hashID(id)
	number, standIn := strings.CutPrefix(id, unreadableID)
	named, _ := strconv.ParseUint(number, 10, 64)
	err = p.walk(seqs, func(seq uint64, it *badger.Iterator) bool {
		if k := keyAt(it, seq); k != nil && k.hash() == hash || standIn && seq == named {
			found = append(found, seq)
		}
		return true
	})
	return found, err
}

// walk visits each number, with an iterator at the first key that does not sort before it.
func (p *partition) walk(seqs queue.Runs, visit func(uint64, *badger.Iterator) bool) error {
	return p.db.view(func(txn *badger.Txn) error {
		// Without AllVersions a seek reads ahead to the next live key, across any number of deleted ones.
		it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix(recordKind, p.id), AllVersions: true})
		defer it.Close()
		for _, run := range seqs {
			it.Seek(seekKey(p.id, run.From))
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
