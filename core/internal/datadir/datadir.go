// Package datadir owns the layout of the data directory, its lock and its format version.
package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/esb/esb/internal/atomicfile"
)

const (
	format     = "1"
	formatFile = "format"
	lockFile   = "lock"
	tokenFile  = "admin.token"
)

// Dir is a data directory that this process has to itself.
type Dir struct {
	path string
	lock *os.File
}

// Open creates or opens a data directory. One from a newer release is refused untouched.
func Open(path string) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	found, err := os.ReadFile(filepath.Join(path, formatFile))
	fresh := errors.Is(err, fs.ErrNotExist)
	if err != nil && !fresh {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	if version := strings.TrimSpace(string(found)); !fresh && version != format {
		return nil, fmt.Errorf("data directory %s has format %.20q, and this esb reads format %s; run the release that wrote it", path, version, format)
	}
	if err := makeDir(path); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	d := &Dir{path: path}
	if d.lock, err = os.OpenFile(d.File(lockFile), os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	err = syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = errors.New("already in use by another esb; stop that one, or choose another with --data")
	}
	if err == nil && fresh {
		err = atomicfile.Write(d.File(formatFile), strings.NewReader(format+"\n"), 0o600)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", path, err), d.Close())
	}
	return d, nil
}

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
	return token, atomicfile.Write(d.File(tokenFile), strings.NewReader(token+"\n"), 0o600)
}

// ReadToken reads the admin token of a data directory that another process may hold.
func ReadToken(path string) (string, error) {
	path = filepath.Join(path, tokenFile)
	data, err := os.ReadFile(path)
	token := strings.TrimSpace(string(data))
	if err == nil && token == "" {
		err = fmt.Errorf("%s is empty; delete it, and the next start makes a new token", path)
	}
	return token, err
}

// Close lets another process have the directory.
func (d *Dir) Close() error { return d.lock.Close() }
