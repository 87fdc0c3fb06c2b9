package badger

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

// valueThreshold is the size from which a value goes to the value log. A mark must stay under it.
const valueThreshold = 128

const (
	// memTableSize may grow but never shrink: a crashed release's log has to fit.
	memTableSize = 4 << 20
	valueLogSize = 16 << 20
)

// openEngine opens Badger in a directory that the caller has locked.
func openEngine(dir string, log *slog.Logger) (*badger.DB, error) {
	opts := badger.DefaultOptions(dir).
		WithLogger(engineLog{log}).
		WithMetricsEnabled(false).
		WithBypassLockGuard(true).
		WithSyncWrites(true).
		WithVerifyValueChecksum(true).
		WithDetectConflicts(false).
		// Records go to the value log, so that the tree holds little but keys and stays small.
		WithValueThreshold(valueThreshold).
		WithValueLogFileSize(valueLogSize).
		WithMemTableSize(memTableSize).
		WithNumMemtables(2).
		// Tables are built in memory, several at a time.
		WithBaseTableSize(1 << 20).
		WithBlockCacheSize(0).
		WithCompression(options.None).
		WithNumCompactors(2).
		// With four tables Badger may merge level 0 into itself and lose their order, which alone
		// tells a value's new place from the one that garbage collection has deleted.
		WithNumLevelZeroTables(1).
		WithNumLevelZeroTablesStall(3).
		WithCompactL0OnClose(true)
	opts.TableSizeMultiplier = 1

	// Badger cuts only the newest value log to its length. One that keeps its mapped size looks too
	// alive to collect, and holds up the collection of all smaller ones. So an empty newest one goes.
	if removed, err := removeEmptyValueLog(dir); err != nil {
		return nil, err
	} else if removed {
		// This uses up its number, so that nothing that pointed into it finds another record.
		db, err := openRepairing(opts)
		if err == nil {
			err = db.Close()
		}
		if err != nil {
			return nil, err
		}
	}
	return openRepairing(opts)
}

func removeEmptyValueLog(dir string) (bool, error) {
	entries, err := os.ReadDir(dir)
	for _, e := range slices.Backward(entries) {
		if filepath.Ext(e.Name()) == ".vlog" {
			if info, err := e.Info(); err != nil || info.Size() > 0 {
				return false, err
			}
			return true, os.Remove(filepath.Join(dir, e.Name()))
		}
	}
	return false, err
}

func openRepairing(opts badger.Options) (*badger.DB, error) {
	// A kill can leave log files empty. Each attempt fails on one of them, and repairs it.
	for attempt := 0; ; attempt++ {
		db, err := badger.Open(opts)
		if err == nil || attempt == 100 || !strings.Contains(err.Error(), "Create a new file") {
			return db, err
		}
	}
}

// die ends the process, which the host starts again.
func die(log *slog.Logger, cause error) {
	log.Error("the Badger store stops, because it cannot vouch for what is on disk", "error", cause)
	os.Exit(1)
}

// engineLog is Badger's logger.
type engineLog struct{ log *slog.Logger }

// Errorf is fatal, since it is all that Badger does about a failed sync of the value log: the
// commit would go on to succeed.
func (l engineLog) Errorf(format string, args ...any) {
	cause := strings.TrimSpace(fmt.Sprintf(format, args...))
	// A damaged value becomes an unreadable lease, and a failed Open returns its error.
	for _, reported := range []string{"Unable to read: ", "Key: ", "Invalid read: ", "Received err: "} {
		if strings.HasPrefix(format, reported) {
			l.log.Debug("Badger reports an error", "error", cause)
			return
		}
	}
	die(l.log, fmt.Errorf("badger: %s", cause))
}

func (l engineLog) Warningf(format string, args ...any) {
	if cause := strings.TrimSpace(fmt.Sprintf(format, args...)); !strings.Contains(cause, nothingToCompact) {
		l.log.Warn("Badger warns", "warning", cause)
	}
}

func (engineLog) Infof(string, ...any)  {}
func (engineLog) Debugf(string, ...any) {}

const nothingToCompact = "Unable to fill tables"
