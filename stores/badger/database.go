package badger

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"log/slog"
	"maps"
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

// lockPatience lets a process that is on its way out finish.
var lockPatience = 5 * time.Second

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

	shelvesMu sync.Mutex
	shelves   map[nameHash]*shelf
	lastShelf uint32

	disk *disk
	tail tail

	requests chan *request
	stop     chan struct{}
	workers  sync.WaitGroup

	committing sync.Mutex   // held by a commit, and by garbage collection
	flattening sync.Mutex   // held while the tree is flattened
	written    atomic.Int64 // keys written since the engine was opened
	freed      atomic.Int64 // bytes acknowledged since the last tidy
	commits    atomic.Int64
}

// acquire returns the directory's database, and opens it for its first user.
func acquire(ctx context.Context, dir string, log *slog.Logger) (*database, error) {
	databases.Lock()
	defer databases.Unlock()
	wanted, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	for _, d := range databases.open {
		if info, err := d.lock.Stat(); err == nil && os.SameFile(info, wanted) {
			d.users++
			return d, nil
		}
	}
	lock, err := lockDir(ctx, dir)
	if err != nil {
		return nil, err
	}
	d := &database{
		dir: dir, log: log, lock: lock, users: 1,
		shelves:  map[nameHash]*shelf{},
		requests: make(chan *request),
		stop:     make(chan struct{}),
	}
	if err := d.open(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	d.workers.Go(d.write)
	d.workers.Go(d.reclaim)
	databases.open = append(databases.open, d)
	return d, nil
}

// lockDir takes the lock that Badger would take, since it must outlast each reopening.
func lockDir(ctx context.Context, dir string) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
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

func (d *database) open() (err error) {
	if err := checkFormat(d.dir); err != nil {
		return err
	}
	if d.disk, err = newDisk(d.dir, d.log); err != nil {
		return err
	}
	if d.engine, err = openEngine(d.dir, d.log); err != nil {
		return err
	}
	if err := d.engine.View(d.loadShelves); err != nil {
		return errors.Join(err, d.engine.Close())
	}
	return nil
}

// release closes the database after its last user.
func (d *database) release() error {
	databases.Lock()
	defer databases.Unlock()
	if d.users--; d.users > 0 {
		return nil
	}
	if _, err := d.disk.room(); errors.Is(err, sdk.ErrFull) {
		// Closing writes a table, which would be a SIGBUS. All is in the logs, so the database
		// stays open for its next user, or until the process ends.
		return nil
	}
	databases.open = slices.DeleteFunc(databases.open, func(other *database) bool { return other == d })
	close(d.stop)
	d.workers.Wait()
	d.engineMu.Lock()
	defer d.engineMu.Unlock()
	err := d.closeEngine()
	return errors.Join(err, d.lock.Close())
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

// loadShelves reads one key for each store that was ever written to, whatever it holds.
func (d *database) loadShelves(txn *badger.Txn) error {
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte{contentsKind}})
	defer it.Close()
	for it.Rewind(); it.Valid(); it.Next() {
		key := it.Item().Key()
		if len(key) != prefixLen+sha256.Size {
			return errors.New("it holds keys that esb did not write")
		}
		value, err := it.Item().ValueCopy(nil)
		if err != nil {
			return err
		}
		id := binary.BigEndian.Uint32(key[1:])
		contents, ok := decodeContents(value)
		if !ok {
			contents = recount(txn, id)
			d.log.Error("a store's list of messages is damaged and was rebuilt; acknowledged ones may be repeated", "dir", d.dir, "messages", contents.Messages)
		}
		d.addShelf(id, nameHash(key[prefixLen:]), contents)
	}
	return nil
}

// recount rebuilds a queue's contents from its keys. Deleted keys count towards Next, so that no
// number that Badger still knows is used again.
func recount(txn *badger.Txn, id uint32) (c queue.Contents) {
	it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix(recordKind, id), AllVersions: true})
	defer it.Close()
	for it.Rewind(); it.Valid(); it.Next() {
		if k := recordKey(it.Item().Key()); k.seq() >= c.Next {
			if c.Next = k.seq(); it.Item().IsDeletedOrExpired() {
				c.Next++
			} else {
				_, _ = c.Add(k.size(), queue.Limits{})
			}
		}
	}
	return c
}

// shelf returns the place of a store. A new one reaches the disk with its first record.
func (d *database) shelf(name string) *shelf {
	d.shelvesMu.Lock()
	defer d.shelvesMu.Unlock()
	hash := sha256.Sum256([]byte(name))
	if d.shelves[hash] == nil {
		d.addShelf(d.lastShelf+1, hash, queue.Contents{})
	}
	return d.shelves[hash]
}

func (d *database) addShelf(id uint32, name nameHash, c queue.Contents) {
	s := &shelf{db: d, id: id, contentsKey: slices.Concat(prefix(contentsKind, id), name[:])}
	s.queue = queue.New(s, c)
	d.shelves[name], d.lastShelf = s, max(d.lastShelf, id)
}

func (d *database) allShelves() []*shelf {
	d.shelvesMu.Lock()
	defer d.shelvesMu.Unlock()
	return slices.Collect(maps.Values(d.shelves))
}
