package track

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// trim deletes the oldest segments: those that are too old, too many, or in the stores' way.
func (w *writer) trim() {
	if w.log != nil {
		newest := &w.segments[len(w.segments)-1]
		if newest.logSize > 0 && time.Since(newest.first) > w.options.For/leastSegments {
			w.report(w.seal())
		}
	}
	// Room for the next segment is made before that is written.
	excess := w.size() + w.fullSegment() + maxBlock - w.options.Size
	wanted := -w.options.Room()
	if wanted > 0 && !w.tight {
		w.shortages.Do(func() {
			w.options.Logger.Warn("the disk is nearly full, so tracking gives up its events, oldest first")
		})
	}
	for len(w.segments) > 0 {
		oldest := &w.segments[0]
		expired := oldest.logSize > 0 && time.Since(oldest.last) > w.options.For
		if !expired && excess <= 0 && wanted <= 0 {
			break
		}
		excess -= oldest.size()
		wanted -= oldest.size()
		w.removeOldest()
	}
	w.tight = wanted > 0
	w.bytes.Store(w.size())
}

func (w *writer) removeOldest() {
	if len(w.segments) == 1 && w.log != nil {
		_ = w.log.Close() // Its content is being given up.
		w.log = nil
	}
	w.report(w.segments[0].remove())
	w.segments = slices.Delete(w.segments, 0, 1)
}

func (w *writer) size() (total int64) {
	for i := range w.segments {
		total += w.segments[i].size()
	}
	return total
}

// A store on the disk refuses messages at a reserve. For Badger that is 5% of the file system within
// these bounds, with its ballast and twice its tables, and some inodes.
const (
	minStoreReserve = 48 << 20
	maxStoreReserve = 512 << 20
	storeBallast    = 24 << 20
	tableSuffix     = ".sst"
	spareInodes     = 1024

	// surveyEvery is how often the tables are measured.
	surveyEvery = 2 * time.Second
)

// RoomBeside returns an [Options.Room] for a data directory and the folder of its stores. It keeps
// their reserve free twice over, so that tracking has gone by the time that they reach it.
func RoomBeside(dataDir, storesDir string) func() int64 {
	var tables, tableBytes int64
	var surveyed time.Time
	return func() int64 {
		var disk syscall.Statfs_t
		if syscall.Statfs(dataDir, &disk) != nil {
			return math.MaxInt64 // A write will say what is wrong.
		}
		if time.Since(surveyed) >= surveyEvery {
			surveyed = time.Now()
			tables, tableBytes = measureTables(storesDir)
		}
		// Files is zero where inodes are not limited.
		if disk.Files > 0 && disk.Ffree < uint64(2*tables+spareInodes) {
			return -maxSegment
		}
		total := int64(disk.Blocks * uint64(disk.Bsize))
		free := int64(disk.Bavail * uint64(disk.Bsize))
		reserve := min(max(total/20, minStoreReserve), maxStoreReserve)
		return free - 2*(reserve+tableBytes) - storeBallast
	}
}

// measureTables passes over what it cannot read: a compaction deletes files at any time.
func measureTables(storesDir string) (count, bytes int64) {
	classes, _ := os.ReadDir(storesDir)
	for _, class := range classes {
		files, _ := os.ReadDir(filepath.Join(storesDir, class.Name()))
		for _, f := range files {
			if filepath.Ext(f.Name()) != tableSuffix {
				continue
			}
			if info, err := f.Info(); err == nil {
				count++
				bytes += info.Size()
			}
		}
	}
	return count, bytes
}
