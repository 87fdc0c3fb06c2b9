package badger

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/queue"
)

// request is records to append or tickets to remove, for one commit.
type request struct {
	shelf   *shelf
	limits  queue.Limits
	records []*sdk.Record
	marks   []mark // nil, or one for each record
	window  time.Duration
	tickets []queue.Ticket
	weight  weight

	results []error // for each record
	done    chan error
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
					r.done <- err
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
	encoded []byte // the records of this commit
	logs    logFiles
}

// change is what one commit does to one queue.
type change struct {
	contents queue.Contents
	added    []queue.Entry
	values   [][]byte
	removed  []queue.Ticket
	marked   map[string]newMark // by database key
}

// commit either writes all that it has not refused in a request's results, or writes nothing.
func (w *writer) commit(group []*request) error {
	d := w.db
	d.awaitFlatten()
	room, err := d.disk.room()
	if err != nil {
		return err
	}
	if w.encoded = w.encoded[:0]; cap(w.encoded) > 1<<20 {
		w.encoded = nil
	}
	changes := map[*shelf]*change{}
	for _, r := range group {
		c := changes[r.shelf]
		if c == nil {
			c = &change{contents: r.shelf.queue.Contents()}
			changes[r.shelf] = c
		}
		for _, t := range r.tickets {
			c.contents.Remove(t)
		}
		c.removed = append(c.removed, r.tickets...)
		r.results = make([]error, len(r.records))
		for i, record := range r.records {
			if r.marks == nil || r.marks[i].key == "" {
				r.results[i] = w.add(c, r, record, room)
			} else {
				r.results[i] = w.addOnce(c, r, record, r.marks[i], room)
			}
		}
	}
	for s, c := range changes {
		if len(c.added)+len(c.removed) == 0 {
			delete(changes, s)
		}
	}
	if len(changes) == 0 {
		return nil
	}
	if err := w.persist(changes); err != nil {
		die(d.log, err)
	}
	for s, c := range changes {
		d.tail.update(s.id, c.added, c.removed)
		s.queue.Publish(c.contents)
		for _, t := range c.removed {
			d.freed.Add(t.Size + recordOverhead)
		}
	}
	d.commits.Add(1)
	return nil
}

func (w *writer) add(c *change, r *request, record *sdk.Record, room room) error {
	size := int64(record.Size())
	if err := room.admit(int64(len(w.encoded)) + size); err != nil {
		w.db.disk.refused(err)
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
	seq, err := c.contents.Add(size, r.limits)
	if err != nil {
		return err
	}
	w.encoded = all
	key := newRecordKey(r.shelf.id, seq, record.ID, size, len(value))
	c.added = append(c.added, queue.Entry{Ticket: queue.Ticket{Seq: seq, Size: size, Key: key}, Record: record})
	c.values = append(c.values, value)
	return nil
}

// persist returns once the changes are durable. Badger syncs the value log, and only then writes
// and syncs the log entries that point into it, so a crash leaves a transaction whole or absent.
func (w *writer) persist(changes map[*shelf]*change) error {
	d := w.db
	d.committing.Lock()
	defer d.committing.Unlock()
	if len(w.encoded) > valueLogSize/2 {
		// Badger may have to grow the value log's mapping, and moves it under any reader's feet.
		d.engineMu.Lock()
		defer d.engineMu.Unlock()
	} else {
		d.engineMu.RLock()
		defer d.engineMu.RUnlock()
	}
	err := d.engine.Update(func(txn *badger.Txn) (err error) {
		var keys int64
		for s, c := range changes {
			for i, e := range c.added {
				key, value := recordKey(e.Key), c.values[i]
				for part := range key.parts() {
					err = errors.Join(err, txn.Set(key.withPart(part), value[part*partSize:min(len(value), (part+1)*partSize)]))
					keys++
				}
			}
			for _, t := range c.removed {
				for part := 0; t.Key != nil && part < recordKey(t.Key).parts(); part++ {
					err = errors.Join(err, txn.Delete(recordKey(t.Key).withPart(part)))
					keys++
				}
			}
			for _, m := range c.marked {
				err = errors.Join(err, txn.SetEntry(m.entry(time.Now())))
				keys++
			}
			err = errors.Join(err, txn.Set(s.contentsKey, encodeContents(c.contents)))
			keys++
		}
		d.written.Add(keys)
		return err
	})
	if err != nil {
		return err
	}
	return w.logs.syncNames(d.lock)
}
