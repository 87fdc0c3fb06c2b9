package badger

import (
	"errors"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/stores/badger/internal/rawfile"
)

// apply makes the changes durable, and then shows them to readers. After an error, what is on disk
// is unknown.
func (d *database) apply(changes map[*partition]*change) error {
	for p := range changes {
		// Salvage needs a store's name even if all the keys are lost.
		if p.queue.Contents().Next == 0 && !p.checkpointed.Load() {
			d.tryCheckpoint()
		}
	}
	d.committing.Lock()
	defer d.committing.Unlock()
	d.engineMu.RLock()
	defer d.engineMu.RUnlock()

	next := d.lastCommit
	next.Number++
	digests := make(map[*partition]uint64, len(changes))
	for p, c := range changes {
		digests[p] = contentsDigest(p.contentsKey, c.contents)
		next.Digest += digests[p] - p.digest
	}
	written, err := d.persist(changes, next)
	if err != nil {
		return err
	}
	if err := d.syncLogNames(); err != nil {
		return err
	}
	if err := d.confirmed.write(next.Number); err != nil {
		return err
	}
	file, err := d.valueLogOf(written.lastInValueLog)
	if err != nil {
		return err
	}
	d.lastCommit = next
	for p, c := range changes {
		p.digest = digests[p]
		d.tail.update(p.id, c.added, c.removed)
		p.queue.Publish(c.contents)
		d.valueLogs.noteCommit(file, p, c, written.contentsInValueLog[p])
		for _, t := range c.removed {
			d.freed.Add(t.Size + recordOverhead)
		}
	}
	d.written.Add(written.keys)
	d.commits.Add(1)
	return nil
}

// transaction writes one commit's keys, and keeps the first error.
type transaction struct {
	txn  *badger.Txn
	err  error
	keys int64
	// lastInValueLog is a key whose value went to the value log, if any did.
	lastInValueLog     []byte
	contentsInValueLog map[*partition]bool
}

func (t *transaction) set(e *badger.Entry) (inValueLog bool) {
	t.keys++
	t.err = errors.Join(t.err, t.txn.SetEntry(e))
	if len(e.Value) < valueThreshold {
		return false
	}
	t.lastInValueLog = e.Key
	return true
}

func (t *transaction) delete(key []byte) {
	t.keys++
	t.err = errors.Join(t.err, t.txn.Delete(key))
}

func (t *transaction) writeChange(p *partition, c *change) {
	for i, e := range c.added {
		key, value := recordKey(e.Key), c.values[i]
		for part := range key.parts() {
			end := min(len(value), (part+1)*partSize)
			t.set(badger.NewEntry(key.withPart(part), value[part*partSize:end]))
		}
	}
	for _, m := range c.moves {
		t.set(badger.NewEntry(m.key, m.value))
	}
	for _, ticket := range c.removed {
		key := recordKey(ticket.Key)
		for part := range key.parts() {
			t.delete(key.withPart(part))
		}
	}
	for _, m := range c.marked {
		t.set(m.entry(time.Now()))
	}
	t.contentsInValueLog[p] = t.set(badger.NewEntry(p.contentsKey, encodeContents(c.contents)))
}

// persist returns once the changes are durable. Badger syncs the value log, and only then writes
// and syncs the log entries that point into it, so a crash leaves a transaction whole or absent.
func (d *database) persist(changes map[*partition]*change, next commit) (*transaction, error) {
	t := &transaction{contentsInValueLog: make(map[*partition]bool, len(changes))}
	err := d.engine.Update(func(txn *badger.Txn) error {
		t.txn = txn
		for p, c := range changes {
			t.writeChange(p, c)
		}
		t.set(badger.NewEntry(commitKey, next.encode()))
		return t.err
	})
	return t, err
}

// valueLogOf returns the number of the value log that a key was just written to, or 0 for no key.
// Badger writes all the values of a transaction to one file.
func (d *database) valueLogOf(key []byte) (file uint32, err error) {
	if key == nil {
		return 0, nil
	}
	err = d.engine.View(func(txn *badger.Txn) error {
		item, err := txn.Get(key)
		if err != nil {
			return err
		}
		place, ok := rawfile.EntryOf(item).Pointer()
		if !ok {
			return errors.New("a value is not in the value log that it was written to")
		}
		file = place.File
		return nil
	})
	return file, err
}
