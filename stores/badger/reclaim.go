package badger

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/queue"
)

// The collector frees all value logs but the one that is being written. That one, and the keys of
// acknowledged records, are freed by a tidy. A tidy holds up writers, so it waits for a pause in the
// traffic unless the disk is nearly full.
const (
	// recordOverhead is about what a record takes on disk beyond its size.
	recordOverhead = 128

	idleAfter = 2 * time.Second
	// idleGarbage is the least that is worth a tidy.
	idleGarbage = 4 << 20
	// maxDeletedLogs bounds the deleted files that Badger holds open: 16 GiB of traffic with no pause.
	maxDeletedLogs = 1024
	// flattenKeys fit in one memtable.
	flattenKeys = memTableSize / 320

	syncConfirmedEvery = time.Second
	checkpointEvery    = 5 * time.Second
	saveClockEvery     = time.Minute

	// verifyEvery is the shortest time between two checks of the indexes. Large ones are checked less often.
	verifyEvery       = time.Second
	verifyRestPerWork = 100
)

var reclaimEvery = 250 * time.Millisecond

// reclaimer does the database's work in the background.
type reclaimer struct {
	db      *database
	commits int64
	busyAt  time.Time
	usage   usage
	// deletedLogs counts the value logs that were deleted since the engine was opened.
	deletedLogs int64

	expiredAt, syncedAt, checkpointedAt, clockSavedAt time.Time
	// verifyAt is when the indexes are next checked.
	verifyAt time.Time
}

func (d *database) reclaim() {
	r := reclaimer{db: d, busyAt: time.Now(), clockSavedAt: time.Now()}
	d.freed.Add(1 << 50) // what an earlier process freed is not known
	for {
		select {
		case <-time.After(max(reclaimEvery, time.Duration(r.usage.files)*200*time.Microsecond)):
		case <-d.stop:
			return
		}
		err := r.step()
		if err == nil || d.fault() != nil || errors.Is(err, queue.ErrClosed) || errors.Is(err, sdk.ErrFull) {
			continue
		}
		d.log.Warn("the Badger store could not give back disk space", "dir", d.dir, "error", err)
		select {
		case <-time.After(10 * time.Second):
		case <-d.stop:
		}
	}
}

func (r *reclaimer) step() (err error) {
	d := r.db
	if n := d.commits.Load(); n != r.commits {
		r.commits = n
		r.busyAt = time.Now()
	}
	if r.syncedAt.Before(r.busyAt) && time.Since(r.syncedAt) >= syncConfirmedEvery {
		r.syncedAt = time.Now()
		if err := d.confirmed.Sync(); err != nil {
			return err
		}
	}
	r.usage, err = d.disk.survey()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	d.findRemoved(r.usage.byName)
	r.verifyIndexes()
	if d.fault() != nil {
		return nil
	}
	// A full disk does not end the step, since it takes no room to delete a value log.
	room, full := d.disk.room()
	if full == nil && time.Since(r.checkpointedAt) >= checkpointEvery {
		r.checkpointedAt = time.Now()
		d.tryCheckpoint()
	}
	if time.Since(r.clockSavedAt) >= saveClockEvery {
		r.clockSavedAt = time.Now()
		d.saveClock()
	}
	// An export reads the files as they were when it began.
	if !d.exporting.TryLock() {
		return nil
	}
	defer d.exporting.Unlock()
	return r.giveBack(room)
}

func (r *reclaimer) verifyIndexes() {
	began := time.Now()
	if began.Before(r.verifyAt) {
		return
	}
	for _, p := range r.db.allPartitions() {
		p.verifyIndex()
	}
	r.verifyAt = time.Now().Add(max(verifyEvery, verifyRestPerWork*time.Since(began)))
}

func (r *reclaimer) giveBack(room room) error {
	d := r.db
	deleted, err := d.collect(r.usage.byName, room)
	r.deletedLogs += deleted
	d.disk.setDeletedLogs(r.deletedLogs)
	if err != nil {
		return err
	}
	if deleted > 0 {
		r.usage, err = d.disk.survey()
		if err != nil {
			return err
		}
	}
	var live int64
	for _, p := range d.allPartitions() {
		messages, bytes := p.queue.Size()
		live += bytes + messages*recordOverhead
	}
	if tidy, flatten := r.plan(room, live, d.freed.Load()); tidy {
		return r.tidy(flatten)
	}
	if !r.mayExpire(room) {
		return nil
	}
	r.expiredAt = time.Now()
	expired, err := d.expire(r.usage.tree)
	if err != nil || !expired {
		return err
	}
	// Under traffic, Badger's own compactions soon reach the keys that expire has written.
	if !r.isIdle() {
		return nil
	}
	return r.tidy(true)
}

func (r *reclaimer) isIdle() bool { return time.Since(r.busyAt) >= idleAfter }

// plan decides on a tidy, given the bytes that are queued and those freed since the last one.
func (r *reclaimer) plan(room room, live, freed int64) (tidy, flatten bool) {
	if room.free < 2*floor {
		return false, false
	}
	// Either measure alone would ask for a tidy that frees nothing: the files for ever, if they
	// cannot shrink, and the acknowledgements where the collector has kept up.
	garbage := min(r.usage.total-live, freed)
	tree := r.usage.tree
	idle := r.isIdle() && garbage >= max(idleGarbage, tree/2)
	tight := garbage > tree/4 && garbage >= room.free-room.reserve
	if idle || tight {
		// Flattening copies the tree.
		return true, room.free >= 2*floor+tree
	}
	outOfFiles := r.deletedLogs >= maxDeletedLogs || r.deletedLogs > max(room.files, 0)
	return outOfFiles, false
}

// mayExpire says whether it is time to look for expired marks, and the tree could be flattened.
func (r *reclaimer) mayExpire(room room) bool {
	const smallTree = 32 << 20 // It is read so quickly that traffic does not mind.
	tree := r.usage.tree
	return time.Since(r.expiredAt) >= expireEvery && room.free >= 2*floor+tree && (tree <= smallTree || r.isIdle())
}

func (d *database) stopping() bool {
	select {
	case <-d.stop:
		return true
	default:
		return false
	}
}

func (r *reclaimer) tidy(flatten bool) error {
	d := r.db
	if err := d.reopen(); err != nil {
		die(d.log, err)
	}
	r.deletedLogs = 0
	d.disk.setDeletedLogs(0)
	d.freed.Store(0)
	if !flatten {
		return nil
	}
	d.flattening.Lock()
	defer d.flattening.Unlock()
	err := d.engine.Flatten(1)
	if err != nil && strings.Contains(err.Error(), nothingToCompact) {
		return nil
	}
	return err
}

// reopen is how Badger is made to flush its memtable, to start a new value log, and to let go of
// the deleted ones.
func (d *database) reopen() error {
	d.committing.Lock()
	defer d.committing.Unlock()
	d.engineMu.Lock()
	defer d.engineMu.Unlock()
	if err := d.closeEngine(); err != nil {
		return err
	}
	// A closed database has no table that its manifest does not list, and opening deletes such a one.
	files, err := listFiles(d.dir)
	if err != nil {
		return err
	}
	listed, err := readManifest(d.dir)
	if err != nil {
		return fmt.Errorf("%s: %w", manifestFile, err)
	}
	for number := range files.tables {
		if !listed[number] {
			return refusal(d.dir, []sdk.Damage{tableIsUnlisted(number)})
		}
	}
	d.written.Store(0)
	return d.openEngine()
}

// awaitFlatten holds the writer back before it fills a memtable, since Flatten starts over for
// each new table and would never end.
func (d *database) awaitFlatten() {
	if d.written.Load() > flattenKeys {
		d.flattening.Lock()
		defer d.flattening.Unlock()
	}
}
