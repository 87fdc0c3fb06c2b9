package badger

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/esb/esb/stores/internal/queue"
)

// The keys, with numbers in big-endian order:
//
//	'i' shelf:4 sha256(idempotency key):32         -> Unix nanoseconds:8 [version:1 note]
//	'm' shelf:4 seq:8 hash:4 size:4 parts:1 part:1 -> a part of the encoded record
//	's' shelf:4 sha256(store name):32              -> the queue's contents
const (
	formatVersion = 1
	formatFile    = "FORMAT"

	markKind     = 'i'
	recordKind   = 'm'
	contentsKind = 's'

	prefixLen    = 1 + 4
	recordKeyLen = prefixLen + 8 + 4 + 4 + 1 + 1

	// A value cannot be larger than a value log file, and those are small so that they die young.
	partSize  = 4 << 20
	maxRecord = 250 * partSize
)

// checkFormat refuses, and leaves as it is, a directory that this release cannot read.
func checkFormat(dir string) error {
	path := filepath.Join(dir, formatFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return writeFormat(path)
	} else if err != nil {
		return err
	}
	switch version, err := strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil || version < 1:
		return fmt.Errorf("the file %s does not hold a format version; restore it from a back-up", formatFile)
	case version > formatVersion:
		return fmt.Errorf("its data has format %d and this release reads up to %d; use the newer esb that wrote it", version, formatVersion)
	}
	return nil
}

func writeFormat(path string) error {
	draft, dir := path+".new", filepath.Dir(path)
	if err := os.WriteFile(draft, fmt.Appendln(nil, formatVersion), 0o600); err != nil {
		return err
	}
	if err := syncPath(draft); err != nil {
		return err
	}
	return errors.Join(os.Rename(draft, path), syncPath(dir), syncPath(filepath.Dir(dir)))
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

type nameHash = [sha256.Size]byte

func prefix(kind byte, shelf uint32) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, recordKeyLen), kind), shelf)
}

// seekKey sorts just before the keys of a record.
func seekKey(shelf uint32, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(prefix(recordKind, shelf), seq)
}

// recordKey carries all that Find and Ack need, so that neither reads a value.
type recordKey []byte

func newRecordKey(shelf uint32, seq uint64, id string, size int64, encodedLen int) recordKey {
	k := binary.BigEndian.AppendUint32(seekKey(shelf, seq), hashID(id))
	return append(binary.BigEndian.AppendUint32(k, uint32(size)), byte((encodedLen+partSize-1)/partSize), 0)
}

func hashID(id string) uint32 { return crc32.ChecksumIEEE([]byte(id)) }

func (k recordKey) seq() uint64  { return binary.BigEndian.Uint64(k[prefixLen:]) }
func (k recordKey) hash() uint32 { return binary.BigEndian.Uint32(k[prefixLen+8:]) }
func (k recordKey) size() int64  { return int64(binary.BigEndian.Uint32(k[prefixLen+12:])) }
func (k recordKey) parts() int   { return int(k[recordKeyLen-2]) }
func (k recordKey) part() int    { return int(k[recordKeyLen-1]) }

// withPart returns a copy that names one of the record's parts.
func (k recordKey) withPart(part int) recordKey {
	return append(append(make(recordKey, 0, recordKeyLen), k[:recordKeyLen-1]...), byte(part))
}

// encodeContents writes varints: Next, Bytes, then each run's distance from the last and its length.
func encodeContents(c queue.Contents) []byte {
	b := binary.AppendUvarint(binary.AppendUvarint(make([]byte, 0, 32), c.Next), uint64(c.Bytes))
	var end uint64
	for _, r := range c.Held {
		b = binary.AppendUvarint(binary.AppendUvarint(b, r.From-end), r.To-r.From)
		end = r.To
	}
	return b
}

func decodeContents(b []byte) (c queue.Contents, ok bool) {
	var numbers []uint64
	for len(b) > 0 {
		v, n := binary.Uvarint(b)
		if n <= 0 || v >= 1<<62 {
			return c, false
		}
		numbers, b = append(numbers, v), b[n:]
	}
	if len(numbers) < 2 || len(numbers)%2 != 0 {
		return c, false
	}
	c.Next, c.Bytes = numbers[0], int64(numbers[1])
	var end uint64
	for i := 2; i < len(numbers); i += 2 {
		from := end + numbers[i]
		if end = from + numbers[i+1]; end > c.Next {
			return c, false
		}
		c.Held.Add(queue.Run{From: from, To: end})
		c.Messages += int64(end - from)
	}
	return c, true
}
