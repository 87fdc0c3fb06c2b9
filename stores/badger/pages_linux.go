package badger

import (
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
