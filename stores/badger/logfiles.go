package badger

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/esb/esb/sdk"
)

const (
	wasRemoved  = "was removed while esb ran"
	wasReplaced = "was replaced while esb ran"
)

// logFile is the newest log of one kind, which Badger is writing to.
type logFile struct {
	name   func(uint32) string
	suffix string
	size   int64

	number     uint32
	path, next string
	// identity tells the file that Badger has open from another of the same name.
	identity fs.FileInfo
}

func newLogFiles() [2]logFile {
	return [2]logFile{
		{name: writeAheadLogName, suffix: writeAheadLogSuffix, size: memTableSize},
		{name: valueLogName, suffix: valueLogSuffix, size: valueLogSize},
	}
}

func isRemoved(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (l *logFile) isInPlace() bool {
	info, err := os.Lstat(l.path)
	return err == nil && os.SameFile(info, l.identity)
}

func (l *logFile) changed() bool { return !l.isInPlace() || !isRemoved(l.next) }

// syncLogNames makes the names of new log files durable, which Badger does not. To sync the directory
// for every commit would add a third sync to its two, so it watches for the next names instead. It also
// notices the loss of the files without which the last commit is lost. The caller holds committing.
func (d *database) syncLogNames() error {
	for _, name := range []string{manifestFile, confirmedFile} {
		if isRemoved(filepath.Join(d.dir, name)) {
			_ = d.fail(sdk.Damage{File: name, Problem: wasRemoved})
		}
	}
	if !d.logs[0].changed() && !d.logs[1].changed() {
		return nil
	}
	entries, err := os.ReadDir(d.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for i := range d.logs {
		log := &d.logs[i]
		var newest uint32
		for _, e := range entries {
			if number, ok := numberOfFile(e.Name(), log.suffix); ok {
				newest = max(newest, number)
			}
		}
		switch {
		case newest < log.number:
			_ = d.fail(sdk.Damage{File: log.name(log.number), Problem: wasRemoved})
		case newest == log.number && !log.isInPlace():
			_ = d.fail(sdk.Damage{File: log.name(log.number), Problem: wasReplaced})
		case newest > log.number:
			log.number = newest
			log.path = filepath.Join(d.dir, log.name(newest))
			log.next = filepath.Join(d.dir, log.name(newest+1))
			log.identity, err = os.Lstat(log.path)
			if err != nil {
				return err
			}
			useSmallPages(log.path, log.size)
		}
	}
	return d.lock.Sync()
}

// checkLogNames is [database.syncLogNames] between commits.
func (d *database) checkLogNames() {
	d.committing.Lock()
	defer d.committing.Unlock()
	if err := d.syncLogNames(); err != nil {
		die(d.log, err)
	}
}

// findRemoved notices the removal of the other files that the next start needs.
func (d *database) findRemoved(present map[string]int64) {
	needed := []string{formatFile, manifestFile, confirmedFile}
	for _, number := range d.valueLogs.inUse() {
		needed = append(needed, valueLogName(number))
	}
	for _, name := range needed {
		if _, listed := present[name]; !listed && isRemoved(filepath.Join(d.dir, name)) {
			_ = d.fail(sdk.Damage{File: name, Problem: wasRemoved})
		}
	}
	// A compaction deletes a table only after the database has let go of it.
	gone := map[uint64]bool{}
	for _, table := range d.engine.Tables() {
		name := tableName(uint32(table.ID))
		if _, listed := present[name]; !listed && isRemoved(filepath.Join(d.dir, name)) {
			gone[table.ID] = true
		}
	}
	if len(gone) == 0 {
		return
	}
	for _, table := range d.engine.Tables() {
		if gone[table.ID] {
			_ = d.fail(sdk.Damage{File: tableName(uint32(table.ID)), Problem: wasRemoved})
		}
	}
}
