package badger

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/esb/esb/sdk"
)

// Badger writes through mappings of sparse files, so a full disk is a SIGBUS and not an error. And
// if a compaction cannot create a file, it drops that file's keys without a word.
const (
	// Appends stop at a reserve: 5% of the file system within these bounds, and twice the tree,
	// which takes a key for each acknowledgement and is copied by a compaction.
	minReserve = 48 << 20
	maxReserve = 512 << 20
	// Deferrals and attempts may take so much of the reserve, so that new messages cannot starve them.
	deferralShare = minReserve / 4
	// The ballast is deleted if others fill the disk, so that the queues can still be drained.
	ballastFile = "BALLAST"
	ballastSize = 24 << 20
	// Below floor nothing at all is written. It is what one memtable and its table need.
	floor = 2 * memTableSize

	// maxFiles stays below Linux's default limit on a process's mappings.
	maxFiles   = 60_000
	spareFiles = 128
)

// disk knows how much room the database has.
type disk struct {
	dir      string
	folder   *os.File // dir, which stays measurable if it is removed
	log      *slog.Logger
	maxFiles int64
	// wanted is the size of the latest append if there was no room for it, and else 0.
	wanted atomic.Int64

	mu      sync.Mutex
	ballast bool
	usage   usage
	warned  time.Time
	// deletedLogs counts the value logs that are deleted, and that Badger holds open until it is closed.
	deletedLogs int64
}

// usage is what the database's files take, in allocated bytes.
type usage struct {
	total, tree   int64
	files, tables int64
	byName        map[string]int64
}

// room is what may still be written.
type room struct {
	free, reserve int64
	files         int64
}

func newDisk(folder *os.File, log *slog.Logger) (*disk, error) {
	dir := folder.Name()
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return nil, os.NewSyscallError("getrlimit", err)
	}
	d := &disk{dir: dir, folder: folder, log: log, maxFiles: int64(min(limit.Cur, maxFiles))}
	path := filepath.Join(dir, ballastFile)
	if info, err := os.Stat(path); err == nil {
		if d.ballast = info.Size() == ballastSize; !d.ballast {
			_ = os.Remove(path) // cut short by a kill, and written again when there is room
		}
	}
	if _, err := d.survey(); err != nil {
		return nil, err
	}
	_, err := d.room()
	return d, err
}

// survey measures the files.
func (d *disk) survey() (u usage, err error) {
	entries, err := os.ReadDir(d.dir)
	if err != nil {
		return u, err
	}
	u.byName = make(map[string]int64, len(entries))
	for _, e := range entries {
		info, err := e.Info()
		if errors.Is(err, fs.ErrNotExist) || e.Name() == ballastFile {
			continue
		} else if err != nil {
			return u, err
		}
		size := info.Sys().(*syscall.Stat_t).Blocks * 512
		u.total += size
		u.files++
		u.byName[e.Name()] = size
		if filepath.Ext(e.Name()) == tableSuffix {
			u.tree += size
			u.tables++
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.usage = u
	return u, nil
}

// room drops or restores the ballast as needed. It fails if nothing at all may be written.
func (d *disk) room() (room, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	path := filepath.Join(d.dir, ballastFile)
	r, err := d.measure()
	switch {
	case err != nil:
	case d.ballast && r.free < 2*floor:
		d.log.Warn("the disk is full; the Badger store gives up its ballast to keep delivering", "dir", d.dir)
		d.ballast = false
		err = os.Remove(path)
		if errors.Is(err, fs.ErrNotExist) || err == nil {
			r, err = d.measure()
		}
	case !d.ballast && r.free >= r.reserve:
		if d.ballast = allocate(path, ballastSize) == nil; !d.ballast {
			_ = os.Remove(path) // tried again at the next write
		}
		r, err = d.measure()
	}
	if err == nil && r.free < floor {
		err = fmt.Errorf("%w: its disk has %d MiB free, and nothing can be written below %d MiB", sdk.ErrFull, r.free>>20, floor>>20)
	}
	return r, err
}

// admit is [room.admit] for an append, and remembers a refusal.
func (d *disk) admit(r room, bytes int64) error {
	if err := r.admit(bytes); err != nil {
		d.wanted.Store(bytes)
		d.refused(err)
		return err
	}
	d.wanted.Store(0)
	return nil
}

// whyFull returns "" if there is room for the append that was just refused. Appends stop short of the
// reserve, so a disk that they have filled still has a little. One that cannot be measured fails its next write.
func (d *disk) whyFull() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	r, err := d.measure()
	if err != nil {
		return ""
	}
	if err := r.admit(d.wanted.Load()); err != nil {
		return err.Error()
	}
	return ""
}

func (d *disk) measure() (room, error) {
	var st syscall.Statfs_t
	if err := syscall.Fstatfs(int(d.folder.Fd()), &st); err != nil {
		return room{}, &fs.PathError{Op: "statfs", Path: d.dir, Err: err}
	}
	r := room{
		free:    int64(st.Bavail * uint64(st.Bsize)),
		reserve: min(max(int64(st.Blocks*uint64(st.Bsize)/20), minReserve), maxReserve) + 2*d.usage.tree,
		files:   d.maxFiles - d.usage.files - d.deletedLogs,
	}
	if !d.ballast {
		r.reserve += ballastSize
	}
	if st.Files > 0 { // zero where inodes are not limited
		r.files = min(r.files, int64(min(st.Ffree, maxFiles)))
	}
	r.files -= 2*d.usage.tables + spareFiles
	return r, nil
}

// setDeletedLogs says how many deleted value logs Badger holds open.
func (d *disk) setDeletedLogs(n int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.deletedLogs = n
}

// admit returns an error that wraps [sdk.ErrFull] unless so many bytes may be appended.
func (r room) admit(bytes int64) error {
	if r.free-bytes < r.reserve {
		return fmt.Errorf("%w: its disk has %d MiB free, and %d MiB stay free for delivering what it holds", sdk.ErrFull, r.free>>20, r.reserve>>20)
	}
	if r.files <= 0 {
		return fmt.Errorf("%w: it is close to the limit on open files, or its disk is running out of inodes", sdk.ErrFull)
	}
	return nil
}

// admitDeferral is [room.admit] for deferred records and attempts.
func (r room) admitDeferral(bytes int64) error {
	r.reserve -= deferralShare
	return r.admit(bytes)
}

// refused tells the operator, once a minute.
func (d *disk) refused(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.warned) >= time.Minute {
		d.warned = time.Now()
		d.log.Warn("the Badger store refuses new messages", "dir", d.dir, "error", cause)
	}
}
