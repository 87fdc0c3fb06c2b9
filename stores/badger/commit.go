package badger

import (
	"errors"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/stores/badger/internal/rawfile"
	"github.com/esb/esb/stores/internal/queue"
)

// apply makes the changes durable, and then shows them to readers. After an error, what is on disk
// is unknown.
func (d *database) apply(changes map[*partition]*change) error {
	for p := range changes {
		// Salvage needs a store's name even if all the keys are lost.
		if p.queue.Contents().IsNew() && !p.checkpointed.Load() {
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
		if c.contents.Deferred > 0 || next.Clock != (queue.Reading{}) {
			next.Clock = d.clock.Read()
		}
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
	d.valueLogs.countSummed(file, written.summed, written.freed)
	for p, c := range changes {
		p.digest = digests[p]
		d.tail.update(p.id, c)
		p.queue.Publish(c.contents)
		d.valueLogs.noteCommit(file, p, c, written.contentsInValueLog[p])
		for _, t := range c.removed {
			d.freed.Add(t.Size + recordOverhead)
		}
		for _, saved := range c.saved {
			d.freed.Add(saved.AttemptsSize)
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
	// summed is what summed keys have put in the value log, and freed where they had values before.
	summed valueCount
	freed  []rawfile.Pointer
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

func (t *transaction) edit(e keyEdit) {
	if e.frees {
		old, err := lookUp(t.txn, e.key)
		t.err = errors.Join(t.err, err)
		if place, inValueLog := old.Pointer(); inValueLog {
			t.freed = append(t.freed, place)
		}
	}
	if e.value == nil {
		t.delete(e.key)
	} else if t.set(badger.NewEntry(e.key, e.value)) {
		t.summed.add(1, rawfile.LogEntryLen(e.key, e.value))
	}
}

// move comes after the edits, since any commit up to this one may have replaced a summed key's value.
func (t *transaction) move(m move) {
	if !isSummed(m.key) {
		t.set(badger.NewEntry(m.key, m.value))
		return
	}
	current, err := m.isCurrent(t.txn)
	t.err = errors.Join(t.err, err)
	if current {
		t.edit(keyEdit{key: m.key, value: m.value, frees: true})
	}
}

func (t *transaction) writeChange(p *partition, c *change) {
	for i, e := range c.added {
		key, value := recordKey(e.Key), c.values[i]
		for part := range key.parts() {
			t.set(badger.NewEntry(key.withPart(part), partOf(value, part)))
		}
	}
	for _, e := range c.edits {
		t.edit(e)
	}
	for _, m := range c.moves {
		t.move(m)
	}
	for _, ticket := range c.removed {
		if ticket.Section == queue.Deferred {
			continue // The edits have its keys.
		}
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
