package badger

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger/internal/rawfile"
)

const isCutShort = "is cut short"

// errChecksum comes with the bytes that stand where a value should.
var errChecksum = errors.New(failsChecksum)

// valueReader reads the values of entries. It reads the value logs itself, since Badger's mappings
// end the process on a read error, and say nothing of what is damaged.
type valueReader struct {
	dir    string
	number uint32
	file   *os.File
	buffer []byte
}

// read returns a value that is valid until the next call.
func (r *valueReader) read(e rawfile.Entry) ([]byte, error) {
	place, inValueLog := e.Pointer()
	if !inValueLog {
		return e.Value, nil
	}
	if r.file == nil || r.number != place.File {
		r.close()
		file, err := os.Open(filepath.Join(r.dir, valueLogName(place.File)))
		if err != nil {
			return nil, err
		}
		r.file = file
		r.number = place.File
	}
	r.buffer = slices.Grow(r.buffer[:0], int(place.Length))[:place.Length]
	if _, err := r.file.ReadAt(r.buffer, int64(place.Offset)); err != nil {
		return nil, err
	}
	value, intact := rawfile.ValueOf(e.Key, r.buffer)
	if !intact {
		return value, errChecksum
	}
	return value, nil
}

func (r *valueReader) close() {
	if r.file != nil {
		_ = r.file.Close() // It was only read.
		r.file = nil
	}
}

// fileOf names the value log that an entry points to.
func fileOf(e rawfile.Entry) string {
	place, _ := e.Pointer()
	return valueLogName(place.File)
}

// damageOf returns what an error in reading a file says about the file. It is false for an error that
// says nothing about it, such as a lack of permission or of file descriptors.
func damageOf(file string, err error) (sdk.Damage, bool) {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return sdk.Damage{File: file, Problem: isMissing}, true
	case errors.Is(err, io.EOF):
		return sdk.Damage{File: file, Problem: isCutShort}, true
	case errors.Is(err, errChecksum):
		return sdk.Damage{File: file, Problem: failsChecksum}, true
	case errors.Is(err, syscall.EIO):
		return sdk.Damage{File: file, Problem: "cannot be read: " + syscall.EIO.Error()}, true
	}
	return sdk.Damage{}, false
}
