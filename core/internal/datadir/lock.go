package datadir

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// contactSize is the length to which a contact is padded. The next then overwrites it in place,
// which needs no room on a full disk.
const contactSize = 512

// ErrInUse says that another process holds a directory's lock.
var ErrInUse = errors.New("already in use by another esb")

func lock(dir string, flags, how int) (*os.File, error) {
	f, err := os.OpenFile(filepath.Join(dir, lockFile), flags, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = ErrInUse
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func lockToWrite(dir string) (*os.File, error) {
	return lock(dir, os.O_CREATE|os.O_RDWR, syscall.LOCK_EX)
}

// LockToRead keeps a server from starting on a directory until release is called, and changes no
// file. It returns [ErrInUse] if one is running.
func LockToRead(dir string) (release func(), err error) {
	f, err := lock(dir, os.O_RDONLY, syscall.LOCK_SH)
	if errors.Is(err, fs.ErrNotExist) {
		return func() {}, nil
	}
	if err != nil {
		return nil, err
	}
	return func() { _ = f.Close() }, nil
}

// SetContact writes to the lock file how to reach this process. Only the directory's owner can read that.
func (d *Dir) SetContact(contact []byte) error {
	if err := d.lock.Chmod(0o600); err != nil {
		return err
	}
	_, err := d.lock.WriteAt(fmt.Appendf(nil, "%-*s\n", contactSize-1, contact), 0)
	return err
}

// ReadContact returns what the last server gave [Dir.SetContact]. That server may be gone.
func ReadContact(dir string) ([]byte, error) {
	data, err := os.ReadFile(filepath.Join(dir, lockFile))
	line, _, _ := bytes.Cut(data, []byte("\n"))
	return bytes.TrimSpace(line), err
}
