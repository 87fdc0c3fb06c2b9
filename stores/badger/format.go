package badger

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"path/filepath"

	"github.com/esb/esb/stores/internal/queue"
)

// The keys, with numbers in big-endian order:
//
//	'i' partition:4 sha256(idempotency key):32         -> Unix nanoseconds:8 [version:1 note]
//	'm' partition:4 seq:8 hash:4 size:4 parts:1 part:1 -> a part of the encoded record
//	's' partition:4 sha256(store name):32              -> the queue's contents
//	't'                                                -> the last commit: number:8 digest:8
//
// Format 2 adds the key 't' and the files CONFIRMED and STORES, and changes nothing else.
const (
	formatVersion = 2
	formatFile    = "FORMAT"

	markKind     = 'i'
	recordKind   = 'm'
	contentsKind = 's'
	commitKind   = 't'

	prefixLen      = 1 + 4
	recordKeyLen   = prefixLen + 8 + 4 + 4 + 1 + 1
	contentsKeyLen = prefixLen + sha256.Size

	// A value cannot be larger than a value log file, and those are small so that they die young.
	partSize  = 4 << 20
	maxRecord = 250 * partSize
)

// upgradeFormat brings a new or intact directory to this release's format. FORMAT comes last, so
// the upgrade starts over if it is interrupted.
func upgradeFormat(dir string) error {
	if err := replaceFile(dir, confirmedFile, encodeConfirmed(0)); err != nil {
		return err
	}
	if err := replaceFile(dir, formatFile, fmt.Appendln(nil, formatVersion)); err != nil {
		return err
	}
	return syncPath(filepath.Dir(dir))
}

var commitKey = []byte{commitKind}

// commit identifies the state that one transaction of the writer left. Numbers have no gaps, which
// shows whether a transaction is gone. The digest is the sum of [contentsDigest] over all queues,
// which shows whether one of them is.
type commit struct {
	Number uint64 `json:"number"`
	Digest uint64 `json:"digest"`
}

func (c commit) encode() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, c.Number), c.Digest)
}

// decodeCommit returns the zero commit for a value that is none.
func decodeCommit(value []byte) commit {
	if len(value) != 16 {
		return commit{}
	}
	return commit{Number: binary.BigEndian.Uint64(value), Digest: binary.BigEndian.Uint64(value[8:])}
}

// contentsDigest is 0 for a queue that was never written to, and so has no key.
func contentsDigest(key []byte, c queue.Contents) uint64 {
	if c.Next == 0 {
		return 0
	}
	return uint64(crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, encodeContents(c)))
}

type nameHash = [sha256.Size]byte

func prefix(kind byte, partition uint32) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, recordKeyLen), kind), partition)
}

func partitionOf(key []byte) uint32 { return binary.BigEndian.Uint32(key[1:]) }

func contentsKey(partition uint32, name nameHash) []byte {
	return append(prefix(contentsKind, partition), name[:]...)
}

func isContentsKey(key []byte) bool { return len(key) == contentsKeyLen && key[0] == contentsKind }
func isRecordKey(key []byte) bool   { return len(key) == recordKeyLen && key[0] == recordKind }
func isMarkKey(key []byte) bool     { return len(key) == prefixLen+sha256.Size && key[0] == markKind }

// seekKey sorts just before the keys of a record.
func seekKey(partition uint32, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(prefix(recordKind, partition), seq)
}

// recordKey carries all that Find and Ack need, so that neither reads a value.
type recordKey []byte

func newRecordKey(partition uint32, seq uint64, id string, size int64, encodedLen int) recordKey {
	k := binary.BigEndian.AppendUint32(seekKey(partition, seq), hashID(id))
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
