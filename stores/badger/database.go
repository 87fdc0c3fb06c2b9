package badger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/queue"
)

// lockTimeout lets a process that is on its way out finish.
var lockTimeout = 5 * time.Second

// databases are those open in this process.
var databases struct {
	sync.Mutex
	open []*database
}

// database is the Badger database of one directory, and the goroutines that serve it.
type database struct {
	dir   string
	log   *slog.Logger
	lock  *os.File // the directory
	users int      // guarded by databases

	// engine is nil once closed. Only the reclaiming goroutine replaces it, and so reads it freely.
	engineMu sync.RWMutex
	engine   *badger.DB

	partitionsMu  sync.Mutex
	partitions    map[nameHash]*partition
	lastPartition uint32

	clock     *queue.Clock
	disk      *disk
	tail      tail
	valueLogs *valueLogs
	confirmed confirmedCommit
	damage    atomic.Pointer[sdk.Damage]

	requests chan *request
	stop     chan struct{}
	workers  sync.WaitGroup

	// committing is held from a commit's write until its contents are published. It comes before engineMu.
	committing sync.Mutex
	lastCommit commit
	logs       [2]logFile

	checkpointing  sync.Mutex
	lastCheckpoint []byte

	// readingValues is shared from looking up a value's place until it is read. A value log is deleted
	// only after those who held it have let go.
	readingValues sync.RWMutex
	// exporting is shared by exports, which need the engine to stay open.
	exporting sync.RWMutex

	flattening sync.Mutex   // held while the tree is flattened
	written    atomic.Int64 // keys written since the engine was opened
	freed      atomic.Int64 // bytes acknowledged since the tree was flattened
	commits    atomic.Int64
}

// acquire returns the directory's database, and opens it for its first user.
func acquire(ctx context.Context, dir string, log *slog.Logger) (*database, error) {
	databases.Lock()
	defer databases.Unlock()
	if d := acquireOpen(dir); d != nil {
		return d, nil
	}
	d, err := openDatabase(ctx, dir, cmp.Or(log, slog.Default()))
	if err != nil {
		return nil, fmt.Errorf("open the Badger database in %s: %w", dir, err)
	}
	databases.open = append(databases.open, d)
	return d, nil
}

// acquireOpen returns the directory's database if it is open, or else nil. The caller holds databases.
func acquireOpen(dir string) *database {
	wanted, _ := os.Stat(dir)
	for _, d := range databases.open {
		info, _ := d.lock.Stat()
		// The path counts too, so that a directory that was removed does not start again as an empty one.
		if d.dir == dir || os.SameFile(info, wanted) {
			d.users++
			return d
		}
	}
	return nil
}

// lockDir takes the lock that Badger would take, since it must outlast each reopening.
func lockDir(ctx context.Context, dir string) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	for {
		if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return f, nil
		} else if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.Join(os.NewSyscallError("flock", err), f.Close())
		}
		select {
		case <-time.After(25 * time.Millisecond):
		case <-ctx.Done():
			return nil, errors.Join(errors.New("another process is using it; stop that one, or give this one its own data directory"), f.Close())
		}
	}
}

func openDatabase(ctx context.Context, dir string, log *slog.Logger) (*database, error) {
	lock, err := lockDir(ctx, dir)
	if err != nil {
		return nil, err
	}
	d := &database{
		dir: dir, log: log, lock: lock, users: 1,
		partitions: map[nameHash]*partition{},
		requests:   make(chan *request),
		stop:       make(chan struct{}),
	}
	if err := d.open(ctx); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	d.workers.Go(d.write)
	d.workers.Go(d.reclaim)
	return d, nil
}

func (d *database) open(ctx context.Context) error {
	found, err := inspect(ctx, d.dir, nil)
	if err != nil {
		return err
	}
	if len(found.damage.all) > 0 {
		return refusal(d.dir, found.damage.all)
	}
	// The digest is added up here, since data of format 1 has none.
	d.lastCommit = commit{Number: found.lastCommit.Number, Clock: found.lastCommit.Clock}
	d.clock = queue.NewClock(found.lastCommit.Clock, queue.SystemTime())
	d.valueLogs = found.valueLogs
	for _, q := range found.queues {
		d.lastCommit.Digest += d.addPartition(q.key, q.name, q.contents).digest
	}

	d.disk, err = newDisk(d.lock, d.log)
	if err != nil {
		return err
	}
	if found.format < formatVersion {
		if err := upgradeFormat(d.dir, found.confirmed); err != nil {
			return err
		}
	}
	d.confirmed, err = openConfirmed(d.dir)
	if err != nil {
		return err
	}
	if err := d.openEngine(); err != nil {
		return errors.Join(err, d.confirmed.Close())
	}
	return nil
}

func (d *database) openEngine() error {
	engine, valueLog, err := openEngine(d.dir, d.log)
	if err != nil {
		return err
	}
	d.valueLogs.setCurrent(valueLog)
	d.logs = newLogFiles()
	if err := d.syncLogNames(); err != nil {
		return errors.Join(err, engine.Close())
	}
	d.engine = engine
	return nil
}

// release closes the database after its last user.
func (d *database) release() error {
	databases.Lock()
	defer databases.Unlock()
	d.users--
	if d.users > 0 {
		return nil
	}
	// Closing writes a table, which on a full disk would be a SIGBUS, and compacts, which would spread
	// damage. All is in the logs, so the database stays open for its next user, or until the process ends.
	if _, err := d.disk.room(); errors.Is(err, sdk.ErrFull) || d.fault() != nil {
		return nil
	}
	databases.open = slices.DeleteFunc(databases.open, func(other *database) bool { return other == d })
	d.saveClock()
	close(d.stop)
	d.workers.Wait()
	d.tryCheckpoint()
	d.engineMu.Lock()
	defer d.engineMu.Unlock()
	return errors.Join(d.closeEngine(), d.confirmed.Sync(), d.confirmed.Close(), d.lock.Close())
}

// saveClock commits the time while any record is deferred. If the wall clock has been set back by the next
// start, only what was saved counts as waited.
func (d *database) saveClock() {
	for _, p := range d.allPartitions() {
		if p.queue.Contents().Deferred > 0 {
			_ = d.submit(context.Background(), &request{partition: p, moving: true}) // It fails only for a full disk, or a stop.
			return
		}
	}
}

func (d *database) closeEngine() error {
	engine := d.engine
	d.engine = nil
	// Closing compacts, and a compaction spares whatever is newer than the last finished read.
	engine.NewTransaction(false).Discard()
	return engine.Close()
}

// view reads from a snapshot.
func (d *database) view(read func(*badger.Txn) error) error {
	d.engineMu.RLock()
	defer d.engineMu.RUnlock()
	if d.engine == nil {
		return queue.ErrClosed
	}
	return d.engine.View(read)
}
