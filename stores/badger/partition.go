package badger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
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
var unreadableID = map[queue.Section]string{queue.Queued: "unreadable-", queue.Deferred: "unreadable-deferred-"}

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
	// indexIsDamaged is set once the index is known to lack a key.
	indexIsDamaged atomic.Bool
}

// Commit waits for the commit whatever happens, so that its result is the truth.
func (p *partition) Commit(change *queue.Change) error {
	edits, err := editsOf(p.id, change)
	if err != nil {
		return err
	}
	r := &request{partition: p, change: change, edits: edits, weight: edits.weight}
	for _, t := range change.Removed {
		if t.Section == queue.Queued {
			r.weight.keys += 1 + t.Size/partSize
		}
	}
	return p.db.submit(context.Background(), r)
}

func (p *partition) Load(section queue.Section, seqs queue.Runs) ([]queue.Entry, error) {
	if section == queue.Deferred {
		return p.read(section, seqs)
	}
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
	return p.read(section, seqs)
}

func (p *partition) read(section queue.Section, seqs queue.Runs) ([]queue.Entry, error) {
	p.db.readingValues.RLock()
	defer p.db.readingValues.RUnlock()
	records, err := p.locate(section, seqs, sdk.MaxBatchBytes)
	if err != nil {
		return nil, err
	}
	values := valueReader{dir: p.db.dir}
	defer values.close()
	values.readAhead(records)
	entries := make([]queue.Entry, 0, len(records))
	var size int64
	for _, r := range records {
		e, err := p.readRecord(section, r, &values)
		if err != nil && len(entries) == 0 {
			return nil, err
		}
		if err != nil {
			break // Those before it can be delivered, and the next read starts with it.
		}
		entries = append(entries, e)
		// With their attempts, the records may be larger than their keys say.
		if size += e.Size; size >= sdk.MaxBatchBytes {
			break
		}
	}
	return entries, nil
}

// storedRecord is the newest entry of each key of a record.
type storedRecord struct {
	seq   uint64
	parts []rawfile.Entry
	// attempts has no key if none were saved.
	attempts rawfile.Entry
}

func (r *storedRecord) add(e rawfile.Entry) {
	if isAttemptsKey(e.Key) {
		r.attempts = e.Clone()
	} else {
		r.parts = append(r.parts, e.Clone())
	}
}

// isWhole reports whether the record has all its parts, and no others.
func (r *storedRecord) isWhole() bool {
	if len(r.parts) == 0 {
		return false
	}
	first := recordKey(r.parts[0].Key)
	for i, part := range r.parts {
		if !bytes.Equal(part.Key, first.withPart(i)) {
			return false
		}
	}
	return len(r.parts) == first.parts()
}

// locate returns a record for each number in turn, until they have so many bytes. One that is not whole has no parts.
func (p *partition) locate(section queue.Section, seqs queue.Runs, maxBytes int64) (records []storedRecord, err error) {
	var size int64
	err = p.walk(section, seqs, func(seq uint64, entries iter.Seq[rawfile.Entry]) bool {
		r := storedRecord{seq: seq}
		for e := range entries {
			r.add(e)
		}
		if r.isWhole() {
			size += recordKey(r.parts[0].Key).size()
		} else {
			r.parts = nil
		}
		records = append(records, r)
		return size < maxBytes
	})
	return records, err
}

// checkAcknowledged takes a record that has no keys, and fails unless it has left its section.
func (p *partition) checkAcknowledged(section queue.Section, seq uint64) error {
	if section == queue.Deferred {
		return p.ReadIndex(func(x queue.Index) error {
			place, err := x.Place(seq)
			if place != (queue.Place{}) {
				return queue.ErrBrokenIndex
			}
			return err
		})
	}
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
func (p *partition) readRecord(section queue.Section, r storedRecord, values *valueReader) (queue.Entry, error) {
	e := queue.Entry{Ticket: queue.Ticket{Section: section, Seq: r.seq}, Record: new(sdk.Record)}
	if r.parts == nil {
		e.Missing = true
		e.Unreadable = errAcknowledged
		return e, p.checkAcknowledged(section, r.seq)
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
	if section == queue.Deferred && e.Unreadable == nil {
		raw, e.Unreadable = cutUnreadable(raw)
	}
	// A damaged record that still decodes is kept so: its credentials are then masked, and its body
	// can be corrected.
	if err := e.Record.UnmarshalBinary(raw); err != nil {
		e.Unreadable = cmp.Or(e.Unreadable, err)
		e.Record = &sdk.Record{Body: bytes.Clone(raw)}
	}
	if e.Unreadable != nil && hashID(e.Record.ID) != key.hash() {
		e.Record.ID = fmt.Sprint(unreadableID[section], r.seq)
	}
	if r.attempts.Key == nil {
		return e, nil
	}
	return p.readAttempts(e, r.attempts, values)
}

// readAttempts returns an entry with the attempts that were saved beside its record. If those are damaged, the
// record keeps its own, since an earlier count is no reason to park an intact message.
func (p *partition) readAttempts(e queue.Entry, saved rawfile.Entry, values *valueReader) (queue.Entry, error) {
	value, err := p.db.readValue(saved, values)
	attempts := string(value)
	e.Ticket = queue.SavedAttempts{Ticket: e.Ticket, Attempts: attempts}.After()
	if errors.Is(err, errChecksum) {
		p.db.log.Warn("a message's saved attempts are damaged on disk, so it goes on from an earlier count",
			"store", p.shownName(), "id", e.Record.ID, "file", fileOf(saved))
		return e, nil
	}
	e.Record = e.Record.WithAttempts(attempts)
	return e, err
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

// Match compares the hash that each key carries, and so reads no value.
func (p *partition) Match(section queue.Section, seqs queue.Runs, id string) (found []uint64, err error) {
	hash := hashID(id)
	number, standIn := strings.CutPrefix(id, unreadableID[section])
	named, _ := strconv.ParseUint(number, 10, 64)
	err = p.walk(section, seqs, func(seq uint64, entries iter.Seq[rawfile.Entry]) bool {
		matches := standIn && seq == named
		for e := range entries {
			matches = matches || isRecordKey(e.Key) && recordKey(e.Key).hash() == hash
		}
		if matches {
			found = append(found, seq)
		}
		return true
	})
	return found, err
}

// walk visits each number with the live entries of its record, all of which the visitor must take.
func (p *partition) walk(section queue.Section, seqs queue.Runs, visit func(uint64, iter.Seq[rawfile.Entry]) bool) error {
	kind := kindOf(section)
	return p.db.view(func(txn *badger.Txn) error {
		it := newIterator(txn, prefix(kind, p.id))
		defer it.Close()
		for _, run := range seqs {
			it.Seek(seqKey(kind, p.id, run.From))
			for seq := run.From; seq < run.To; seq++ {
				if !visit(seq, liveUnder(it, seqKey(kind, p.id, seq))) {
					return nil
				}
			}
		}
		return nil
	})
}
