package track

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/esb/esb/internal/atomicfile"
)

const (
	// tick is how often events are written, and the disk's room is looked at.
	tick = 250 * time.Millisecond
	// syncEvery, with a tick, keeps what a power cut takes under a second.
	syncEvery = 400 * time.Millisecond
	// openAgainAfter is the pause after a segment could not be begun.
	openAgainAfter = time.Second
	// leastSegments is into how many segments the size and the time are divided, since only whole ones are deleted.
	leastSegments = 16
)

// writer owns the files. Only its own goroutine uses it.
type writer struct {
	*Tracker
	startedAt time.Time
	// segments has the oldest first. The last is being written if log is not nil.
	segments []segment
	log      *os.File
	synced   time.Time
	unsynced bool
	// gaps are the losses that the log has yet to be told of.
	gaps []entry
	// tight is set while the stores need all the room that is left.
	tight  bool
	packed []byte
	// openErr is how the latest try to begin a segment ended, at openedAt.
	openErr  error
	openedAt time.Time
	// failures and shortages each let a line into the log once a minute.
	failures, shortages rate.Sometimes
}

// view is what a look-up needs of the writer.
type view struct {
	segments  []segment
	gaps      []entry
	tight     bool
	startedAt time.Time
}

func newWriter(t *Tracker) *writer {
	return &writer{
		Tracker: t, startedAt: time.Now(),
		failures: rate.Sometimes{Interval: time.Minute}, shortages: rate.Sometimes{Interval: time.Minute},
	}
}

func (w *writer) run() {
	defer close(w.done)
	w.readFolder()
	w.trim()
	w.flush()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-w.wake:
			w.flush()
		case <-ticker.C:
			w.trim()
			w.flush()
			w.sync()
		case answer := <-w.looks:
			w.flush()
			answer <- view{slices.Clone(w.segments), slices.Clone(w.gaps), w.tight, w.startedAt}
		case <-w.closing:
			w.flush()
			w.report(w.seal())
			return
		}
	}
}

// readFolder reads the segments' headers, and indexes those that a crash or damage has left without one.
func (w *writer) readFolder() {
	found, err := listSegments(w.options.Dir)
	if err != nil {
		w.noteGap(causeDamage, 0)
		w.report(err)
	}
	for _, s := range found {
		err := s.readIndex()
		if err == nil {
			w.segments = append(w.segments, s)
			continue
		}
		wasOpen := errors.Is(err, fs.ErrNotExist)
		if wasOpen {
			w.noteGap(causeCrash, 0)
		}
		isWhole := s.readLog() && s.logSize >= s.indexedSize()
		switch {
		case isWhole:
		case wasOpen:
			// A power cut tears what was not yet synced, which is no sign of a bad disk.
			w.noteGap(causeTorn, 0)
		default:
			w.noteGap(causeDamage, 0)
			w.options.Logger.Warn("a tracking file is damaged, so some events are lost; no message is", "folder", s.dir, "number", s.number)
		}
		if len(s.postings) == 0 {
			w.report(s.remove())
			continue
		}
		// After a kill the log may not be on disk yet, and a power cut would leave it shorter than its index says.
		w.report(s.syncLog())
		w.report(s.writeIndex())
		w.segments = append(w.segments, s)
	}
}

// flush writes all that is pending. It leaves a log open even if that is nothing, since a log with no
// index is how the next start knows of a crash.
func (w *writer) flush() {
	blocks, overflow := w.takePending()
	defer w.giveBack(blocks)
	if overflow > 0 {
		w.noteGap(causeBehind, overflow)
	}
	if !w.tight {
		w.report(w.open())
	}
	for _, b := range blocks {
		cause := causeTight
		if !w.tight {
			err := w.write(b.entries)
			if err == nil {
				continue
			}
			w.report(err)
			cause = causeUnwritable
		}
		w.lost.Add(int64(b.count))
		w.noteGap(cause, b.count)
	}
	w.writeGaps()
	w.bytes.Store(w.size())
}

func (w *writer) writeGaps() {
	if len(w.gaps) == 0 || w.tight {
		return
	}
	var entries []byte
	for _, g := range w.gaps {
		entries = g.appendTo(entries)
	}
	if w.write(entries) == nil {
		w.gaps = nil
	}
}

// noteGap keeps one entry for each cause. count is 0 where the number of lost events is not known.
func (w *writer) noteGap(cause string, count int) {
	w.gaps = addGap(w.gaps, entry{Event: Event{At: time.Now(), Kind: gap, Error: cause, Attempt: count}})
}

func (w *writer) write(entries []byte) error {
	if err := w.open(); err != nil {
		return err
	}
	s := &w.segments[len(w.segments)-1]
	w.packed = appendBlock(w.packed[:0], entries)
	// The next block overwrites whatever a failed write has left.
	if _, err := w.log.WriteAt(w.packed, s.logSize); err != nil {
		return err
	}
	s.note(s.logSize, entries)
	s.logSize += int64(len(w.packed))
	w.unsynced = true
	if s.size() >= w.fullSegment() {
		w.report(w.seal())
		w.trim()
	}
	return nil
}

// fullSegment is the size at which a segment is sealed.
func (w *writer) fullSegment() int64 { return min(maxSegment, w.options.Size/leastSegments) }

// open begins a segment, unless one is being written.
func (w *writer) open() error {
	if w.log != nil {
		return nil
	}
	// A try may cost the sorting of an index.
	if w.openErr == nil || time.Since(w.openedAt) >= openAgainAfter {
		w.openedAt = time.Now()
		w.openErr = w.beginSegment()
	}
	return w.openErr
}

func (w *writer) beginSegment() error {
	s := segment{dir: w.options.Dir, number: 1}
	if n := len(w.segments); n > 0 {
		// Each segment without an index takes memory, so no other begins before the last has one.
		if last := &w.segments[n-1]; last.indexSize == 0 {
			if err := last.writeIndex(); err != nil {
				return err
			}
		}
		s.number = w.segments[n-1].number + 1
	}
	if err := os.Mkdir(s.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	log, err := os.OpenFile(s.path(logSuffix), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	w.log = log
	w.segments = append(w.segments, s)
	return errors.Join(atomicfile.SyncDir(s.dir), atomicfile.SyncDir(filepath.Dir(s.dir)))
}

// seal ends the segment that is being written, if there is one.
func (w *writer) seal() error {
	if w.log == nil {
		return nil
	}
	last := len(w.segments) - 1
	s := &w.segments[last]
	err := errors.Join(w.log.Truncate(s.logSize), w.log.Sync(), w.log.Close())
	w.log = nil
	w.unsynced = false
	if s.logSize > 0 {
		return errors.Join(err, s.writeIndex())
	}
	err = s.remove()
	w.segments = w.segments[:last]
	return err
}

func (w *writer) sync() {
	if w.log == nil || !w.unsynced || time.Since(w.synced) < syncEvery {
		return
	}
	w.synced = time.Now()
	w.unsynced = false
	w.report(w.log.Sync())
}

// report logs an error, which may be nil, once a minute.
func (w *writer) report(err error) {
	if err != nil {
		w.failures.Do(func() {
			w.options.Logger.Warn("tracking cannot write its files; messages are not affected", "error", err)
		})
	}
}
