package badger

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/esb/esb/stores/badger/internal/rawfile"
)

// valueThreshold is the size from which a value goes to the value log. A mark must stay under it.
const valueThreshold = 128

const (
	// memTableSize may grow but never shrink: a crashed release's log has to fit.
	memTableSize = 4 << 20
	valueLogSize = 16 << 20
)

// openEngine opens Badger in a directory that the caller has locked, and knows to be intact. It returns
// the number of the value log that Badger writes to.
func openEngine(dir string, log *slog.Logger) (*badger.DB, uint32, error) {
	opts := badger.DefaultOptions(dir).
		WithLogger(engineLog{log}).
		WithMetricsEnabled(false).
		WithBypassLockGuard(true).
		WithSyncWrites(true).
		WithVerifyValueChecksum(true).
		// Otherwise a compaction would give damaged entries a new, valid checksum.
		WithChecksumVerificationMode(options.OnBlockRead).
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
		// With four tables Badger may merge level 0 into itself and lose their order. In data of
		// format 1, that alone tells a value's new place from the one that its collector has deleted.
		WithNumLevelZeroTables(1).
		WithNumLevelZeroTablesStall(3).
		WithCompactL0OnClose(true)
	opts.TableSizeMultiplier = 1

	newest, err := prepareFiles(dir)
	if err != nil {
		return nil, 0, err
	}
	db, err := badger.Open(opts)
	return db, newest + 1, err
}

// prepareFiles keeps Badger from cutting a value log, and from failing on files that hold nothing of
// ours. It returns the number of the newest value log.
func prepareFiles(dir string) (uint32, error) {
	files, err := listFiles(dir)
	if err != nil {
		return 0, err
	}
	// Badger cuts the newest value log at its first damaged entry, so it is given an empty one.
	newest := files.valueLogs.newest() + 1
	err = os.WriteFile(filepath.Join(dir, valueLogName(newest)), make([]byte, rawfile.LogHeaderLen), 0o600)
	if err != nil {
		return 0, err
	}
	// A kill may have come before the manifest's sync, and Badger deletes the tables that it has replaced.
	if err := syncPath(filepath.Join(dir, manifestFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	// These are the encryption keys, of which there are none, and the statistics of Badger's collector.
	unneeded := []string{"KEYREGISTRY", "DISCARD"}
	for number, size := range files.valueLogs {
		if size <= rawfile.LogHeaderLen {
			unneeded = append(unneeded, valueLogName(number))
		}
	}
	for number, size := range files.writeAheadLogs {
		name := writeAheadLogName(number)
		if size <= rawfile.LogHeaderLen {
			unneeded = append(unneeded, name)
			continue
		}
		// A kill may have come between a commit's write and its sync, and the next commit builds on it.
		if err := syncPath(filepath.Join(dir, name)); err != nil {
			return 0, err
		}
	}
	for _, name := range unneeded {
		if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
	}
	return newest, nil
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
	// A value that cannot be read is reported by its reader, and a failed Open returns its error.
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
