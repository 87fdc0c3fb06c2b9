// Package datadir owns the layout of the data directory, its lock and its format version.
package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/internal/atomicfile"
)

// The files and folders of a data directory.
const (
	StoresFile     = "stores.json"
	StoresFolder   = "stores"
	StatesFile     = "processors/processors.json"
	DeployedFolder = "deployed"
	DeployedFile   = DeployedFolder + "/list.json"
	TokenFile      = "admin.token"
	// SessionsFile is no part of a backup, and its loss only signs operators out.
	SessionsFile = "sessions.json"
	// AttemptsFolder is made at first need, and a start misses nothing in it.
	AttemptsFolder = "attempts"
	// OriginalsFolder has messages as they were before a correction. It is made at first need.
	OriginalsFolder = "originals"
	// TrackingFolder has messages' events. A start misses nothing in it, and no backup has it.
	TrackingFolder = "tracking"
	// LostAndFound is in every new ext4 volume, which is empty all the same.
	LostAndFound = "lost+found"

	formatFile = "format"
	lockFile   = "lock"
)

// Owns reports whether a name at the top of a data directory is one that esb gives.
func Owns(name string) bool {
	own := []string{StoresFile, StoresFolder, filepath.Dir(StatesFile), DeployedFolder, AttemptsFolder, OriginalsFolder, TrackingFolder, TokenFile, SessionsFile, formatFile, lockFile, LostAndFound}
	// A crash may leave the temporary file of any of them.
	return slices.ContainsFunc(own, func(o string) bool { return name == o || strings.HasPrefix(name, "."+o+".") })
}

// Dir is a data directory that this process has to itself.
type Dir struct {
	path   string
	lock   *os.File
	format int
}

// Open creates or opens a data directory. One whose format is damaged or newer is refused untouched.
func Open(path string) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := Check(path); err != nil && !errors.Is(err, ErrNone) {
		return nil, err
	}
	if err := makeDir(path); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	d := &Dir{path: path}
	d.lock, err = lockToWrite(path)
	if errors.Is(err, ErrInUse) {
		return nil, fmt.Errorf("data directory %s: %w; stop that one, or choose another with --data", path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	// It is read again, since another process may have written it before the lock was taken.
	d.format, err = readFormat(path)
	if errors.Is(err, ErrNone) {
		d.format = formatSparse
		err = writeFormat(path, formatText(d.format))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", path, err), d.Close())
	}
	return d, nil
}

// Path is the directory's absolute path.
func (d *Dir) Path() string { return d.path }

// File is the path of a file in the directory.
func (d *Dir) File(name string) string { return filepath.Join(d.path, name) }

// Sub makes a private folder in the directory, and returns its path.
func (d *Dir) Sub(names ...string) (string, error) {
	path := d.File(filepath.Join(names...))
	return path, makeDir(path)
}

// makeDir syncs the parent of each folder that it makes: a synced file in a forgotten folder is lost.
func makeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return atomicfile.SyncDir(parent)
}

// Token returns the admin token, which the first start makes.
func (d *Dir) Token() (string, error) {
	token, err := ReadToken(d.path)
	if !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token = rand.Text()
	return token, atomicfile.Write(d.File(TokenFile), strings.NewReader(token+"\n"), 0o600)
}

// ReadToken reads the admin token of a data directory that another process may hold.
func ReadToken(path string) (string, error) {
	path = filepath.Join(path, TokenFile)
	data, err := os.ReadFile(path)
	token := strings.TrimSpace(string(data))
	if err == nil && token == "" {
		err = fmt.Errorf("%s is empty; delete it, and the next start makes a new token", path)
	}
	return token, err
}

// Close lets another process have the directory.
func (d *Dir) Close() error { return d.lock.Close() }
