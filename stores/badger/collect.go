package badger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger/internal/rawfile"
	"github.com/esb/esb/stores/internal/queue"
)

const (
	// entryOverhead is about what a value takes in a value log beyond its length.
	entryOverhead = 40

	// A value log that is being drained will soon be garbage by itself, so its records are moved only
	// once none has left for settledAfter.
	settledAfter = time.Second
	// movePerCommit keeps a commit short that callers share with a move.
	movePerCommit = 256 << 10
)

// collector frees value logs, one pass at a time. It deletes those with nothing queued, and has the
// writer move the rest of those that are mostly garbage. Writers never wait for it.
type collector struct {
	db         *database
	partitions map[uint32]*partition
	held       map[uint32]queue.Runs
	room       room
	// moveUntil ends the slow work of this pass.
	moveUntil time.Time
}

// collect takes the allocated size of each file, and returns how many it has deleted. It goes on after
// a file that fails, which would otherwise keep all later ones for ever, and returns the first error.
func (d *database) collect(sizes map[string]int64, room room) (deleted int64, firstErr error) {
	// This comes before the contents, so that these have all the records of the files before it.
	current := d.valueLogs.getCurrent()
	c := collector{
		db: d, room: room, moveUntil: time.Now().Add(reclaimEvery),
		partitions: map[uint32]*partition{},
		held:       map[uint32]queue.Runs{},
	}
	for _, p := range d.allPartitions() {
		c.partitions[p.id] = p
		c.held[p.id] = p.queue.Contents().Held
	}
	closed := fileSizes{}
	for name, size := range sizes {
		if file, ok := numberOfFile(name, valueLogSuffix); ok && file < current {
			closed[file] = size
		}
	}
	for _, file := range closed.oldestFirst() {
		if d.stopping() || d.fault() != nil {
			break
		}
		empty, err := c.empty(file, closed[file])
		if err == nil && empty {
			err = d.deleteValueLog(file)
			deleted++
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return deleted, firstErr
}

// empty moves what is left in a value log, if that is worth it now, and reports whether nothing is left.
func (c *collector) empty(file uint32, size int64) (bool, error) {
	log, contentsOf := c.db.valueLogs.get(file)
	queued := map[*partition]queue.Runs{}
	var count int64
	for id, seqs := range log.seqs {
		left := seqs.Intersect(c.held[id])
		queued[c.partitions[id]] = left
		count += left.Len()
	}
	left := count + c.db.valueLogs.summedIn(file).values
	if left != log.left {
		log.left = left
		log.leftSince = time.Now()
		log.damaged = false
	}
	if left > 0 {
		moved, err := c.moveRest(file, size, log, queued, count)
		if !moved || err != nil {
			return false, err
		}
	}
	for _, id := range contentsOf {
		if err := c.db.submit(context.Background(), &request{partition: c.partitions[id], moving: true}); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (c *collector) moveRest(file uint32, size int64, log *valueLog, queued map[*partition]queue.Runs, count int64) (bool, error) {
	tight := c.room.free-c.room.reserve < valueLogSize
	settled := tight || time.Since(log.leftSince) >= settledAfter
	summed := c.db.valueLogs.summedIn(file)
	worthIt := func() bool {
		bytes := log.liveBytes + summed.bytes
		if bytes > c.room.free-2*floor {
			return false
		}
		return bytes < size/2 || tight && bytes < size*9/10
	}
	measured := log.liveRecords == count
	if log.damaged || log.onlyDamaged || !settled || time.Now().After(c.moveUntil) || measured && !worthIt() {
		return false, nil
	}

	live := map[*partition][]rawfile.Entry{}
	var liveBytes int64
	for p, seqs := range queued {
		entries, err := p.entriesIn(file, seqs)
		if err != nil {
			return false, err
		}
		live[p] = entries
		for _, e := range entries {
			place, _ := e.Pointer()
			liveBytes += int64(place.Length)
		}
	}
	log.liveRecords = count
	log.liveBytes = liveBytes
	if !worthIt() {
		return false, nil
	}
	c.room.free -= liveBytes + summed.bytes
	for p, entries := range live {
		if err := p.move(entries); err != nil {
			return false, c.noteDamage(file, log, err, p.shownName())
		}
	}
	if summed.values > 0 {
		if err := c.moveSummed(file); err != nil {
			log.onlyDamaged = errors.Is(err, errChecksum)
			return false, c.noteDamage(file, log, err, c.storesWithSummedIn(file)...)
		}
	}
	return true, nil
}

// noteDamage logs a move's error if that says that the value log is damaged. It returns any other.
func (c *collector) noteDamage(file uint32, log *valueLog, err error, stores ...string) error {
	damage, isDamage := damageOf(valueLogName(file), err)
	if !isDamage {
		return err
	}
	log.damaged = true
	c.db.log.Warn("a message is damaged on disk; `esb data check` names it",
		"store", strings.Join(stores, ", "), "error", describeDamage(c.db.dir, []sdk.Damage{damage}))
	return nil
}

// entriesIn returns the parts of some queued records whose values are in one value log.
func (p *partition) entriesIn(file uint32, seqs queue.Runs) ([]rawfile.Entry, error) {
	records, err := p.locate(queue.Queued, seqs, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	var entries []rawfile.Entry
	for _, r := range records {
		if r.parts == nil {
			if err := p.checkAcknowledged(queue.Queued, r.seq); err != nil {
				return nil, err
			}
		}
		for _, part := range r.parts {
			place, inValueLog := part.Pointer()
			switch {
			case !inValueLog:
			case place.File == file:
				entries = append(entries, part)
			case !p.db.valueLogs.has(place.File):
				// The key is from before a move, so this file may have the only copy.
				return nil, p.db.fail(keysAreLost(p.shownName()))
			}
		}
	}
	return entries, nil
}

// move has the writer put values into the current value log.
func (p *partition) move(entries []rawfile.Entry) error {
	values := valueReader{dir: p.db.dir}
	defer values.close()
	return p.submitMoves(len(entries), func(i int) (move, error) {
		value, err := p.db.readValue(entries[i], &values)
		return move{key: entries[i].Key, value: bytes.Clone(value)}, err
	})
}

// submitMoves commits so many moves, a few at a time. It asks for each only when its commit is next.
func (p *partition) submitMoves(count int, moveAt func(int) (move, error)) error {
	for i := 0; i < count; {
		r := &request{partition: p, moving: true}
		for ; i < count && r.weight.bytes < movePerCommit && !r.weight.full(); i++ {
			m, err := moveAt(i)
			if err != nil {
				return err
			}
			r.moves = append(r.moves, m)
			r.weight.add(int64(len(m.value)))
		}
		if err := p.db.submit(context.Background(), r); err != nil {
			return err
		}
	}
	return nil
}

func (d *database) deleteValueLog(file uint32) error {
	if err := d.fault(); err != nil {
		return err
	}
	d.readingValues.Lock()
	d.valueLogs.forget(file)
	d.readingValues.Unlock()

	path := filepath.Join(d.dir, valueLogName(file))
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := os.Remove(path); err != nil {
		return err
	}
	// Badger keeps the file open until it is closed, so only this gives the space back now.
	return f.Truncate(0)
}
