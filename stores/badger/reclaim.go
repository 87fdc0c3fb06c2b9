package badger

import (
	"errors"
	"strings"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/stores/internal/queue"
)

// Badger frees a value log file only when asked, when a compaction has seen its keys deleted, and
// when it is no longer the newest. Steady traffic in small messages sees to the last two. Large
// messages, a pause and a filling disk need a tidy.
const (
	// recordOverhead is about what a record takes on disk beyond its size.
	recordOverhead = 128

	idleAfter = 2 * time.Second
	// The garbage that is worth a tidy when idle, and the least that is worth one under traffic.
	idleGarbage = 4 << 20
	busyGarbage = 256 << 20
	// A tree up to smallTree is flattened so quickly that traffic does not mind.
	smallTree = 32 << 20
	// flattenKeys fit in one memtable.
	flattenKeys = memTableSize / 320
)

var reclaimEvery = 250 * time.Millisecond

type reclaimer struct {
	db      *database
	commits int64
	busyAt  time.Time
	usage   usage
	// unflattened is what was freed before tidies that left the tree as it was.
	unflattened int64
	expiredAt   time.Time
}

func (d *database) reclaim() {
	r := reclaimer{db: d, busyAt: time.Now()}
	d.freed.Add(1 << 50) // what an earlier process freed is not known
	for {
		select {
		case <-time.After(max(reclaimEvery, time.Duration(r.usage.files)*200*time.Microsecond)):
		case <-d.stop:
			return
		}
		if err := r.step(); err != nil {
			d.log.Warn("the Badger store could not give back disk space", "dir", d.dir, "error", err)
			select {
			case <-time.After(10 * time.Second):
			case <-d.stop:
			}
		}
	}
}

func (r *reclaimer) step() (err error) {
	d := r.db
	if n := d.commits.Load(); n != r.commits {
		r.commits, r.busyAt = n, time.Now()
	}
	if r.usage, err = d.disk.survey(); err != nil {
		return err
	}
	room, full := d.disk.room()
	if full != nil {
		return nil
	}
	var live int64
	for _, s := range d.allShelves() {
		messages, bytes := s.queue.Size()
		live += bytes + messages*recordOverhead
	}
	if tidy, flatten := r.plan(room, live, d.freed.Load()); tidy {
		if err := d.tidy(flatten); err != nil {
			return err
		}
	}

	if r.mayExpire(room) {
		r.expiredAt = time.Now()
		if err := d.expire(r.usage.tree); err != nil {
			return err
		}
	}

	// Collecting a file copies what lives in it, which has to fit.
	dead := 0.5
	if room.free-room.reserve < valueLogSize {
		dead = 0.1
	}
	dead = min(max(dead, 1-float64(room.free-2*floor)/float64(r.usage.largestLog+1)), 0.99)
	for start := time.Now(); time.Since(start) < 4*reclaimEvery && !d.stopping(); {
		if err := d.collect(dead); errors.Is(err, badger.ErrNoRewrite) {
			break
		} else if err != nil && !strings.Contains(err.Error(), "already marked for deletion") {
			return err
		}
	}
	return nil
}

// collect frees one value log file. Commits wait meanwhile, because Badger's collector reads the
// memtable's version without a lock, and relies on it to keep deleted keys deleted.
func (d *database) collect(dead float64) error {
	d.committing.Lock()
	defer d.committing.Unlock()
	return d.engine.RunValueLogGC(dead)
}

// plan decides on a tidy, given the bytes that are queued and those freed since the last one.
func (r *reclaimer) plan(room room, live, freed int64) (tidy, flatten bool) {
	// Either measure alone would ask for a tidy that frees nothing: the files for ever, if they
	// cannot shrink, and the acknowledgements where Badger has kept up by itself.
	excess, tree := r.usage.total-live, r.usage.tree
	fresh, garbage := min(excess, freed), min(excess, freed)
	fits := room.free >= 2*floor+tree
	if fits {
		garbage = min(excess, freed+r.unflattened)
	}
	idle := time.Since(r.busyAt) >= idleAfter && garbage >= max(idleGarbage, tree)
	tight := garbage > tree/4 && (garbage >= room.free-room.reserve || room.files <= 0)
	busy := fresh >= max(busyGarbage, live/4)
	if room.free < 2*floor || !idle && !tight && !busy {
		return false, false
	}
	if fits && (idle || tight || tree <= smallTree) {
		r.unflattened = 0
		return true, true
	}
	r.unflattened += freed
	return true, false
}

// mayExpire says whether it is time to look for expired marks, and the tree could be flattened.
func (r *reclaimer) mayExpire(room room) bool {
	tree := r.usage.tree
	return time.Since(r.expiredAt) >= expireEvery && room.free >= 2*floor+tree &&
		(tree <= smallTree || time.Since(r.busyAt) >= idleAfter)
}

func (d *database) stopping() bool {
	select {
	case <-d.stop:
		return true
	default:
		return false
	}
}

// tidy makes what has been acknowledged collectable.
func (d *database) tidy(flatten bool) error {
	d.reopen()
	if flatten {
		d.flattening.Lock()
		err := d.engine.Flatten(1)
		d.flattening.Unlock()
		if err != nil && !strings.Contains(err.Error(), nothingToCompact) {
			return err
		}
	}
	for _, s := range d.allShelves() {
		if err := s.sweep(); err != nil {
			return err
		}
	}
	return nil
}

// reopen is how Badger is made to flush its memtable and to start a new value log.
func (d *database) reopen() {
	d.engineMu.Lock()
	defer d.engineMu.Unlock()
	err := d.closeEngine()
	if err == nil {
		d.engine, err = openEngine(d.dir, d.log)
	}
	if err == nil {
		// The new write-ahead log may have the old one's name, and so escape the writer's notice.
		err = d.lock.Sync()
	}
	if err != nil {
		die(d.log, err)
	}
	d.written.Store(0)
	d.freed.Store(0)
}

// awaitFlatten holds the writer back before it fills a memtable, since Flatten starts over for
// each new table and would never end.
func (d *database) awaitFlatten() {
	if d.written.Load() > flattenKeys {
		d.flattening.Lock()
		defer d.flattening.Unlock()
	}
}

// sweep deletes the keys of acknowledged records that have come back. Garbage collection copies a
// value whose deletion is not yet compacted, and the copy can outlive the deletion.
func (s *shelf) sweep() error {
	d, contents := s.db, s.queue.Contents()
	strays := d.engine.NewWriteBatch()
	defer strays.Cancel()
	err := d.engine.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix(recordKind, s.id)})
		defer it.Close()
		var from uint64
		for _, held := range append(contents.Held, queue.Run{From: contents.Next}) {
			for it.Seek(seekKey(s.id, from)); it.Valid() && recordKey(it.Item().Key()).seq() < held.From; it.Next() {
				d.freed.Add(it.Item().EstimatedSize())
				if err := strays.Delete(it.Item().KeyCopy(nil)); err != nil {
					return err
				}
			}
			from = held.To
		}
		return nil
	})
	if err != nil {
		return err
	}
	return strays.Flush()
}
