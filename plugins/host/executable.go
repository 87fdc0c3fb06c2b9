package host

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// executable holds a program's file open. So a restart runs the version that was checked against
// the configuration, even after an install has replaced the file or someone has removed it.
type executable struct {
	path string
	file *os.File
}

func openExecutable(path string) (*executable, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &executable{path: path, file: file}, nil
}

// inPlace reports whether the path still leads to the file that is held.
func (e *executable) inPlace() bool {
	held, err := e.file.Stat()
	if err != nil {
		return false
	}
	now, err := os.Stat(e.path)
	return err == nil && os.SameFile(held, now)
}

// copyOut writes the held file where it can be run, since macOS cannot run an open file. The caller
// removes the copy once it has started. Its own folder comes first, for a program that looks
// for files beside itself, but may be read-only.
func (e *executable) copyOut() (string, error) {
	var errs []error
	for _, dir := range []string{filepath.Dir(e.path), os.TempDir()} {
		path, err := e.copyTo(dir)
		if err == nil {
			return path, nil
		}
		errs = append(errs, err)
	}
	return "", fmt.Errorf("its file was replaced, and no copy of the version that ran could be made: %w", errors.Join(errs...))
}

func (e *executable) copyTo(dir string) (string, error) {
	out, err := os.CreateTemp(dir, ".esb-plugin-")
	if err != nil {
		return "", err
	}
	_, err = io.Copy(out, io.NewSectionReader(e.file, 0, math.MaxInt64))
	err = errors.Join(err, out.Chmod(0o500), out.Close())
	if err == nil && unix.Access(out.Name(), unix.X_OK) != nil {
		err = fmt.Errorf("programs may not run from %s", dir)
	}
	if err != nil {
		return "", errors.Join(err, os.Remove(out.Name()))
	}
	return out.Name(), nil
}

func (e *executable) close() {
	if e != nil {
		_ = e.file.Close()
	}
}
