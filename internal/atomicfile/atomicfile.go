// Package atomicfile replaces a file so that a crash leaves the old content or the new, whole.
package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Write replaces the file at path, and returns once the change is on disk. The temporary file's
// name starts with a dot.
func Write(path string, content io.Reader, mode os.FileMode) error {
	return Fill(path, mode, func(f *os.File) error {
		_, err := io.Copy(f, content)
		return err
	})
}

// Fill is [Write] with the content that a function writes. If that fails, nothing is replaced.
func Fill(path string, mode os.FileMode, write func(*os.File) error) error {
	dir := filepath.Dir(path)
	f, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	err = write(f)
	if err = errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return SyncDir(dir)
}

// SyncDir makes the names in a directory durable.
func SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
