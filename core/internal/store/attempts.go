package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/sdk"
)

// This file keeps the failed attempts of messages whose store or broker cannot: one small file for
// each. None is synced, so they survive a kill and may not survive a power cut. Losing one only
// starts a count again, so no fault here stops esb or a delivery.

const (
	attemptsFormat = 1
	// keepAttemptsFor ends the file of a message that does not come back, as when another node has delivered it.
	keepAttemptsFor = 30 * 24 * time.Hour
	pruneInterval   = time.Hour
	// partialSuffix ends a file's name until it is whole.
	partialSuffix = ".partial"
	// pageSize is the most that a kill cannot cut short, when it is written at the start of a file.
	pageSize = 4096
	// objectEnd occurs once in what [datadir.MarshalChecked] gives.
	objectEnd = "\n}\n"
)

// attemptsName matches a digest of the queue and the message's ID, either of which may be any text.
var attemptsName = regexp.MustCompile(`^[0-9a-f]{32}$`)

// savedAttempts is the content of a file.
type savedAttempts struct {
	Format int `json:"format"`
	// Attempts is what [sdk.Record.Attempts] returns.
	Attempts string `json:"attempts"`
	// Deliveries is the broker's own count at the first of them, if it keeps one.
	Deliveries int `json:"deliveries,omitempty"`
}

// readAttempts also returns the file's content.
func readAttempts(path string) (saved savedAttempts, data []byte, err error) {
	// The first read may meet a write.
	for range 2 {
		data, err = os.ReadFile(path)
		if err != nil {
			break
		}
		saved, err = decodeAttempts(data)
		if err == nil {
			break
		}
	}
	return saved, data, err
}

func decodeAttempts(data []byte) (savedAttempts, error) {
	// A kill may leave the end of an earlier, longer content.
	if end := bytes.Index(data, []byte(objectEnd)); end >= 0 {
		data = data[:end+len(objectEnd)]
	}
	var saved savedAttempts
	checked, err := datadir.UnmarshalChecked(data, &saved)
	switch {
	case err != nil || !checked:
		return savedAttempts{}, datadir.ErrChecksum
	case saved.Format != attemptsFormat:
		return savedAttempts{}, fmt.Errorf("it has format %d, and this esb reads %d", saved.Format, attemptsFormat)
	}
	return saved, nil
}

// attemptFiles is the folder of them. Its methods may be called concurrently.
type attemptFiles struct {
	dir    *datadir.Dir
	logger *slog.Logger

	mu sync.Mutex
	// holders has the name of every file, so that a message without one costs no I/O. The value is the
	// lease that the file is about, or nil. It keeps a second message with the same ID from sharing the file.
	holders map[string]*heldLease
}

// openAttemptFiles writes nothing.
func openAttemptFiles(dir *datadir.Dir, logger *slog.Logger) *attemptFiles {
	f := &attemptFiles{dir: dir, logger: logger, holders: map[string]*heldLease{}}
	found, err := listFolder(dir.File(datadir.AttemptsFolder))
	if err != nil {
		logger.Warn("the attempts of messages on brokers cannot be read, so their counts start again", "error", err)
	}
	for _, file := range found {
		if attemptsName.MatchString(file.Name()) {
			f.holders[file.Name()] = nil
		}
	}
	return f
}

func attemptsFileName(queue identity, id string) string {
	return fmt.Sprintf("%x", digestOfTexts(queue.name, queue.class, id))
}

func (f *attemptFiles) path(name string) string {
	return filepath.Join(f.dir.File(datadir.AttemptsFolder), name)
}

func (f *attemptFiles) isEmpty() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.holders) == 0
}

// read returns what is saved for a message, if anything is.
func (f *attemptFiles) read(name string) (savedAttempts, bool) {
	f.mu.Lock()
	_, exists := f.holders[name]
	f.mu.Unlock()
	if !exists {
		return savedAttempts{}, false
	}
	saved, _, err := readAttempts(f.path(name))
	// A look at a store may meet a file that an acknowledgement is removing.
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.logger.Warn("a message's attempts cannot be read, so its count starts again", "file", f.path(name), "error", err)
	}
	return saved, err == nil
}

// claim gives a lease its message's file, unless there is none or another lease has it.
func (f *attemptFiles) claim(name string, lease *heldLease) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	holder, exists := f.holders[name]
	if !exists || holder != nil {
		return false
	}
	f.holders[name] = lease
	return true
}

// unclaim leaves the file for the message's next lease.
func (f *attemptFiles) unclaim(name string, lease *heldLease) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.holders[name] == lease {
		f.holders[name] = nil
	}
}

// save returns no error but [sdk.ErrFull].
func (f *attemptFiles) save(name string, lease *heldLease, saved savedAttempts) error {
	saved.Format = attemptsFormat
	data, err := datadir.MarshalChecked(saved)
	if err == nil {
		err = f.write(name, data)
	}
	if isDiskFull(err) {
		return fmt.Errorf("%w: the data directory has no room for a message's attempts: %w", sdk.ErrFull, err)
	}
	if err != nil {
		f.logger.Warn("a message's attempts were not saved, so a restart would lose count of them", "error", err)
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.holders[name] = lease
	return nil
}

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// write overwrites a file where that is safe, since replacing one costs some twenty times as much.
func (f *attemptFiles) write(name string, data []byte) error {
	if len(data) > pageSize {
		return f.replace(name, data)
	}
	file, err := os.OpenFile(f.path(name), os.O_WRONLY, 0)
	if err != nil {
		return f.replace(name, data)
	}
	_, err = file.Write(data)
	if err == nil {
		err = file.Truncate(int64(len(data)))
	}
	return errors.Join(err, file.Close())
}

func (f *attemptFiles) replace(name string, data []byte) error {
	partial := f.path(name + partialSuffix)
	err := os.WriteFile(partial, data, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		// Not MkdirAll: a data directory that was removed under a running server is not made again.
		err = os.Mkdir(filepath.Dir(partial), 0o700)
		if err == nil || errors.Is(err, fs.ErrExist) {
			err = os.WriteFile(partial, data, 0o600)
		}
	}
	if err == nil {
		err = os.Rename(partial, f.path(name))
	}
	if err != nil {
		_ = os.Remove(partial) // prune tries again
	}
	return err
}

// forget removes a message's file, unless a lease other than this one has it.
func (f *attemptFiles) forget(name string, lease *heldLease) {
	f.mu.Lock()
	defer f.mu.Unlock()
	holder, exists := f.holders[name]
	if exists && (holder == nil || holder == lease) {
		delete(f.holders, name)
		f.remove(name)
	}
}

func (f *attemptFiles) remove(name string) {
	err := os.Remove(f.path(name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.logger.Warn("a file of attempts that is no longer needed was not removed", "error", err)
	}
}

// prune removes the old files that no lease has, and what kills have left half written.
func (f *attemptFiles) prune() {
	found, _ := listFolder(f.dir.File(datadir.AttemptsFolder)) // a save or the start has logged what is wrong
	for _, file := range found {
		info, err := file.Info()
		if err != nil {
			continue
		}
		age := time.Since(info.ModTime())
		switch {
		case strings.HasSuffix(file.Name(), partialSuffix) && age > pruneInterval:
			f.remove(file.Name())
		case age > keepAttemptsFor:
			f.forget(file.Name(), nil)
		}
	}
}

// IsAttemptsFile reports whether a name in [datadir.AttemptsFolder] is that of a message's attempts.
func IsAttemptsFile(name string) bool { return attemptsName.MatchString(name) }

// CopyAttempts returns the content of such a file, or what is wrong with it.
func CopyAttempts(path string) ([]byte, error) {
	_, data, err := readAttempts(path)
	return data, err
}
