package badger

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// logKinds are how Badger names its write-ahead logs and its value logs.
var logKinds = [...]struct {
	format, suffix string
	size           int64
}{{"%05d.mem", ".mem", memTableSize}, {"%06d.vlog", ".vlog", valueLogSize}}

// logFiles makes the names of new log files durable, which Badger does not. To sync the directory
// for every commit would add a third sync to its two, so it watches for the next names instead.
type logFiles [len(logKinds)]struct{ newest, next string }

func (l *logFiles) syncNames(dir *os.File) error {
	if !l.changed() {
		return nil
	}
	entries, err := os.ReadDir(dir.Name())
	if err != nil {
		return err
	}
	for i, kind := range logKinds {
		newest := 0
		for _, e := range entries {
			if digits, ok := strings.CutSuffix(e.Name(), kind.suffix); ok {
				n, _ := strconv.Atoi(digits)
				newest = max(newest, n)
			}
		}
		if path := filepath.Join(dir.Name(), fmt.Sprintf(kind.format, newest)); path != l[i].newest {
			l[i].newest = path
			useSmallPages(path, kind.size)
		}
		l[i].next = filepath.Join(dir.Name(), fmt.Sprintf(kind.format, newest+1))
	}
	return dir.Sync()
}

func (l *logFiles) changed() bool {
	for _, names := range l {
		if _, err := os.Lstat(names.newest); err != nil {
			return true
		}
		if _, err := os.Lstat(names.next); !errors.Is(err, fs.ErrNotExist) {
			return true
		}
	}
	return false
}
