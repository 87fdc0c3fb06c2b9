package badger

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger/internal/rawfile"
	"github.com/esb/esb/stores/internal/queue"
)

// request is records to append, another change to a queue, or values to move, for one commit.
type request struct {
	partition *partition
	limits    queue.Limits
	records   []*sdk.Record
	marks     []mark // nil, or one for each record
	window    time.Duration
	change    *queue.Change
	edits     keyEdits // of the change
	weight    weight
	// moves are values to write again, so that their value log can go. The partition's contents are
	// written again too if moving is set, even with no moves.
	moves  []move
	moving bool

	results []error // for each record
	refusal error   // of the change
	done    chan error
}

// replacesRecords reports whether the request deletes records in favour of their copies.
func (r *request) replacesRecords() bool {
	return r.change != nil && len(r.change.Added) > 0 && len(r.change.Removed) > 0
}

// move is one part of a record, or its attempts, as it is stored.
type move struct {
	key   recordKey
	value []byte
	// from is where the value is, if the key is summed.
	from rawfile.Pointer
}

// weight bounds a request, and the group of them that is committed together. Badger's own limit
// on a transaction is 15% of a memtable, over 3,500 of our largest entries.
type weight struct{ keys, bytes int64 }

func (w *weight) add(size int64) {
	w.keys += 1 + size/partSize
	w.bytes += size
}

func (w weight) full() bool { return w.keys >= queue.MaxRemove || w.bytes >= 4<<20 }

// submit returns once the request is committed or refused, or the context ends.
func (d *database) submit(ctx context.Context, r *request) error {
	r.done = make(chan error, 1)
	select {
	case d.requests <- r:
	case <-d.stop:
		return queue.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// write is the one writer. Badger syncs for each transaction, so each takes all that is waiting.
func (d *database) write() {
	w := writer{db: d}
	for {
		select {
		case first := <-d.requests:
			group := d.gather(first)
			err := w.commit(group)
			for _, r := range group {
				if err != nil && r.marks != nil {
					r.done <- d.refuseAllButRepeats(r, err)
				} else {
					r.done <- cmp.Or(err, r.refusal)
				}
			}
			// Those who were just answered are the likeliest to write next.
			runtime.Gosched()
		case <-d.stop:
			return
		}
	}
}

func (d *database) gather(r *request) (group []*request) {
	var total weight
	for {
		group = append(group, r)
		total.keys += r.weight.keys + 1 // for the contents
		if total.bytes += r.weight.bytes; total.full() {
			return group
		}
		select {
		case r = <-d.requests:
		default:
			return group
		}
	}
}

type writer struct {
	db      *database
	encoded []byte // the records that this commit appends
	edited  int64  // the bytes of its edits
}

// change is what one commit does to one queue.
type change struct {
	contents queue.Contents
	added    []queue.Entry
	values   [][]byte
	removed  []queue.Ticket
	saved    []queue.SavedAttempts
	edits    []keyEdit
	marked   map[string]newMark // by database key
	moves    []move
	moving   bool
}

// commit either writes all that it has not refused in a request's results, or writes nothing.
func (w *writer) commit(group []*request) error {
	d := w.db
	d.awaitFlatten()
	room, err := d.disk.room()
	if err != nil {
		return err
	}
	// After the commit it would be too late to find that a record's only copy went to a removed file.
	if slices.ContainsFunc(group, (*request).replacesRecords) {
		d.checkLogNames()
	}
	if w.encoded = w.encoded[:0]; cap(w.encoded) > 1<<20 {
		w.encoded = nil
	}
	w.edited = 0
	changes := map[*partition]*change{}
	for _, r := range group {
		c := changes[r.partition]
		if c == nil {
			c = &change{contents: r.partition.queue.Contents()}
			changes[r.partition] = c
		}
		if r.change != nil {
			r.refusal = w.edit(c, r, room)
		}
		c.moves = append(c.moves, r.moves...)
		c.moving = c.moving || r.moving
		r.results = make([]error, len(r.records))
		for i, record := range r.records {
			if r.marks == nil || r.marks[i].key == "" {
				r.results[i] = w.add(c, r, record, room)
			} else {
				r.results[i] = w.addOnce(c, r, record, r.marks[i], room)
			}
		}
	}
	for p, c := range changes {
		// To move an acknowledged record would bring its key back.
		c.moves = slices.DeleteFunc(c.moves, func(m move) bool { return !isSummed(m.key) && !c.contents.Held.Contains(m.key.seq()) })
		if len(c.added)+len(c.removed)+len(c.edits) == 0 && !c.moving {
			delete(changes, p)
		}
	}
	if len(changes) == 0 {
		return nil
	}
	if err := d.apply(changes); err != nil {
		die(d.log, err)
	}
	// The records are delivered if that is still possible, but they cannot be promised.
	if fault := d.fault(); fault != nil {
		for _, r := range group {
			r.results = slices.Repeat([]error{fault}, len(r.records))
		}
	}
	return nil
}

// edit takes all of a request's change into a commit, or none of it.
func (w *writer) edit(c *change, r *request, room room) error {
	// The copy might go to a file that is lost. After ErrFull, a consumer goes on with other records.
	if fault := w.db.fault(); fault != nil && len(r.change.Added) > 0 {
		return fmt.Errorf("%w: %s", sdk.ErrFull, fault.Error())
	}
	if len(r.change.Added)+len(r.change.Saved) > 0 {
		if err := room.admitDeferral(int64(len(w.encoded)) + w.edited + r.weight.bytes); err != nil {
			return err
		}
	}
	if err := c.contents.Apply(r.change); err != nil {
		return err
	}
	w.edited += r.weight.bytes
	c.contents.Checksums = r.edits.checksums.plus(c.contents.Checksums)
	c.edits = append(c.edits, r.edits.all...)
	c.removed = append(c.removed, r.change.Removed...)
	c.saved = append(c.saved, r.change.Saved...)
	return nil
}

func (w *writer) add(c *change, r *request, record *sdk.Record, room room) error {
	if err := w.db.fault(); err != nil {
		return err
	}
	record, limits := r.limits.For(record)
	size := int64(record.Size())
	if err := w.db.disk.admit(room, int64(len(w.encoded))+w.edited+size); err != nil {
		return err
	}
	all, err := record.AppendBinary(w.encoded)
	if err != nil {
		return err
	}
	value := all[len(w.encoded):]
	if len(value) > maxRecord {
		return fmt.Errorf("the message has %d bytes, and the Badger store takes at most %d", len(value), maxRecord)
	}
	seq, err := c.contents.Add(size, limits)
	if err != nil {
		return err
	}
	w.encoded = all
	key := newRecordKey(r.partition.id, seq, record.ID, size, len(value))
	c.added = append(c.added, queue.Entry{Ticket: queue.Ticket{Seq: seq, Size: size, Key: key}, Record: record})
	c.values = append(c.values, value)
	return nil
}
