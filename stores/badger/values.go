package badger

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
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
	// ahead holds the bytes of the open file from the offset aheadFrom on.
	ahead     *[]byte
	aheadFrom int64
}

// minReadAhead is the fewest values that are worth reading in one piece.
const minReadAhead = 16

var aheadBuffers = sync.Pool{New: func() any { return new([]byte) }}

// readAhead reads in one piece the values that some records have in one value log, if those lie close
// together. A system call for each is half the cost of reading a small record. If it fails, each value is
// read by itself, which then tells what is damaged.
func (r *valueReader) readAhead(records []storedRecord) {
	var file uint32
	var from, to, wanted, count int64
	for _, record := range records {
		if len(record.parts) != 1 {
			continue
		}
		place, inValueLog := record.parts[0].Pointer()
		if !inValueLog || count > 0 && place.File != file {
			continue
		}
		if count == 0 {
			file = place.File
			from = int64(place.Offset)
		}
		from = min(from, int64(place.Offset))
		to = max(to, place.End())
		wanted += int64(place.Length)
		count++
	}
	if count < minReadAhead || to-from > min(3*wanted, 3*sdk.MaxBatchBytes) || r.open(file) != nil {
		return
	}
	buffer := aheadBuffers.Get().(*[]byte)
	*buffer = slices.Grow((*buffer)[:0], int(to-from))[:to-from]
	_, err := r.file.ReadAt(*buffer, from)
	if err == nil {
		r.ahead = buffer
		r.aheadFrom = from
	}
}

// read returns a value that is valid until the next call.
func (r *valueReader) read(e rawfile.Entry) ([]byte, error) {
	place, inValueLog := e.Pointer()
	if !inValueLog {
		return e.Value, nil
	}
	data, err := r.bytesAt(place)
	if err != nil {
		return nil, err
	}
	value, intact := rawfile.ValueOf(e.Key, data)
	if !intact {
		return value, errChecksum
	}
	return value, nil
}

func (r *valueReader) bytesAt(place rawfile.Pointer) ([]byte, error) {
	err := r.open(place.File)
	if err != nil {
		return nil, err
	}
	start := int64(place.Offset) - r.aheadFrom
	end := place.End() - r.aheadFrom
	if r.ahead != nil && start >= 0 && end <= int64(len(*r.ahead)) {
		return (*r.ahead)[start:end:end], nil
	}
	r.buffer = slices.Grow(r.buffer[:0], int(place.Length))[:place.Length]
	_, err = r.file.ReadAt(r.buffer, int64(place.Offset))
	return r.buffer, err
}

func (r *valueReader) open(number uint32) error {
	if r.file != nil && r.number == number {
		return nil
	}
	r.close()
	file, err := os.Open(filepath.Join(r.dir, valueLogName(number)))
	if err != nil {
		return err
	}
	r.file = file
	r.number = number
	return nil
}

func (r *valueReader) close() {
	if r.ahead != nil {
		aheadBuffers.Put(r.ahead)
		r.ahead = nil
	}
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
