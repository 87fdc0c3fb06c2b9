package badger

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// useSmallPages puts a new log file into the page cache as single pages. Left to Badger's mapping,
// Linux caches it in large folios, and each sync then writes a whole folio for a few changed bytes.
// It is only advice, so its errors do not matter.
func useSmallPages(path string, size int64) {
	f, err := os.Open(path)
	if err != nil {
		return
	}
	defer f.Close()
	const step = 128 << 10 // one call covers no more than the device's read-ahead
	for at := int64(0); at < size; at += step {
		_ = unix.Fadvise(int(f.Fd()), at, step, unix.FADV_WILLNEED)
	}
}

// allocate makes a file that takes its size from the disk, without writing where that can be done.
func allocate(path string, size int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = unix.Fallocate(int(f.Fd()), 0, 0, size); errors.Is(err, errors.ErrUnsupported) {
		_, err = f.Write(make([]byte, size))
	}
	return errors.Join(err, f.Close())
}
