package datadir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/esb/esb/internal/atomicfile"
	"github.com/esb/esb/internal/userfile"
)

// WayOut ends a message about damage.
const WayOut = "`esb data salvage --to DIR` copies all that is readable to a new data directory, and `esb data restore` puts back a backup"

// firstChecked is the version from which the small files end in a checksum.
const firstChecked = 2

// DamageError is a file that is not as esb wrote it.
type DamageError struct {
	Path string
	// Problem follows the path in a sentence, as "is missing" does.
	Problem string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the data directory is damaged: %s %s. Put back any file that was moved. Otherwise, %s", e.Path, e.Problem, WayOut)
}

// ReadError returns the error of reading a file as a [DamageError], unless the fault is the user's or the path's.
func ReadError(path string, err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOTDIR):
		return err
	case errors.Is(err, fs.ErrNotExist):
		return &DamageError{Path: path, Problem: "is missing"}
	}
	return &DamageError{Path: path, Problem: fmt.Sprintf("cannot be read (%v)", userfile.WithoutPath(err))}
}

// newerError tells a later release's file from one whose version was damaged by whether it is intact.
func newerError(path string, version, latest int, intact bool) error {
	newer := fmt.Sprintf("has format %d, and this esb reads up to %d", version, latest)
	if intact {
		return fmt.Errorf("%s %s; run the release that wrote it", path, newer)
	}
	return &DamageError{Path: path, Problem: newer + ", but it fails its checksum (if it is newer, run the release that wrote it)"}
}

// ReadFile reads one of the small files. It returns nil if the directory has never had it.
func ReadFile(dir, name string) ([]byte, error) {
	path := filepath.Join(dir, name)
	data, err := os.ReadFile(path)
	if err == nil {
		return data, nil
	}
	if format, _ := readFormat(dir); format < formatComplete && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return nil, ReadError(path, err)
}

// Decode checks a small file and fills object from it. Version points to the object's own field.
func Decode(path string, data []byte, object any, version *int, latest int) error {
	// A value of the wrong type does not end decoding, so a newer version is seen whatever its shape.
	invalid := json.Unmarshal(data, object)
	checked, err := UnmarshalChecked(data, new(struct{}))
	intact := checked && err == nil
	switch {
	case *version > latest:
		return newerError(path, *version, latest, intact)
	case !intact && (checked || *version >= firstChecked):
		return &DamageError{Path: path, Problem: "fails its checksum"}
	case invalid != nil:
		return &DamageError{Path: path, Problem: fmt.Sprintf("is cut short or damaged (%v)", invalid)}
	case *version < 1:
		return &DamageError{Path: path, Problem: "is damaged: it has no version"}
	}
	return nil
}

// WriteFile replaces a file of the directory, and makes its folder if need be.
func WriteFile(dir, name string, content []byte) error {
	path := filepath.Join(dir, name)
	// A directory that was removed under a running server is not made again.
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	if err := makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	return atomicfile.Write(path, bytes.NewReader(content), 0o600)
}
