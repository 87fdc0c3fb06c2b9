package badger

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"

	"github.com/esb/esb/stores/internal/queue"
)

// The keys, with numbers in big-endian order:
//
//	'd' partition:4 seq:8                              -> the saved attempts of a deferred record
//	'd' partition:4 seq:8 hash:4 size:4 [group:16] parts:1 part:1 -> a part of a deferred record
//	'e' partition:4 seq:8                              -> its place: due [previous next group:16]
//	'f' partition:4 due:8 seq:8                        -> nothing; the timer of one that is behind no other
//	'g' partition:4 group:16                           -> the number of the group's last record
//	'i' partition:4 sha256(idempotency key):32         -> Unix nanoseconds:8 [version:1 note]
//	'm' partition:4 seq:8                              -> the saved attempts of a queued record
//	'm' partition:4 seq:8 hash:4 size:4 parts:1 part:1 -> a part of the encoded record
//	's' partition:4 sha256(store name):32              -> the queue's contents
//	't'                                                -> the last commit: number:8 digest:8 [clock:8 wall:8]
//
// Format 2 adds the key 't' and the files CONFIRMED and STORES. Format 3 adds attempts, the keys 'd' to 'g',
// and what 's' and 't' say of them. Neither changes anything else.
const (
	formatVersion = 3
	formatFile    = "FORMAT"

	deferredKind = 'd'
	placeKind    = 'e'
	timerKind    = 'f'
	groupKind    = 'g'
	markKind     = 'i'
	recordKind   = 'm'
	contentsKind = 's'
	commitKind   = 't'

	prefixLen      = 1 + 4
	seqKeyLen      = prefixLen + 8
	groupLen       = len(queue.Group{})
	recordKeyLen   = seqKeyLen + 4 + 4 + 1 + 1
	contentsKeyLen = prefixLen + sha256.Size

	// A value cannot be larger than a value log file, and those are small so that they die young.
	partSize  = 4 << 20
	maxRecord = 250 * partSize
)

// upgradeFormat brings a new or intact directory to this release's format. FORMAT comes last, so
// the upgrade starts over if it is interrupted.
func upgradeFormat(dir string, confirmed uint64) error {
	if err := replaceFile(dir, confirmedFile, encodeConfirmed(confirmed)); err != nil {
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
	// Clock is zero until a record has been deferred.
	Clock queue.Reading `json:"clock,omitzero"`
}

func (c commit) encode() []byte {
	b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, c.Number), c.Digest)
	if c.Clock == (queue.Reading{}) {
		return b
	}
	return appendReading(b, c.Clock)
}

// decodeCommit returns the zero commit for a value that is none.
func decodeCommit(value []byte) commit {
	if len(value) != 16 && len(value) != 16+readingLen {
		return commit{}
	}
	return commit{Number: binary.BigEndian.Uint64(value), Digest: binary.BigEndian.Uint64(value[8:]), Clock: decodeReading(value[16:])}
}

const readingLen = 16

func appendReading(b []byte, r queue.Reading) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(r.Now)), uint64(r.Wall))
}

// decodeReading returns the zero reading for a value that is none.
func decodeReading(b []byte) queue.Reading {
	if len(b) != readingLen {
		return queue.Reading{}
	}
	return queue.Reading{Now: queue.Instant(binary.BigEndian.Uint64(b)), Wall: int64(binary.BigEndian.Uint64(b[8:]))}
}

// contentsDigest is 0 for a queue that was never written to, and so has no key.
func contentsDigest(key []byte, c queue.Contents) uint64 {
	if c.IsNew() {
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
func isMarkKey(key []byte) bool     { return len(key) == prefixLen+sha256.Size && key[0] == markKind }

func isRecordKey(key []byte) bool {
	if len(key) == recordKeyLen+groupLen {
		return key[0] == deferredKind
	}
	return len(key) == recordKeyLen && (key[0] == recordKind || key[0] == deferredKind)
}

// kindOf returns the kind of the keys of a section's records.
func kindOf(section queue.Section) byte {
	if section == queue.Deferred {
		return deferredKind
	}
	return recordKind
}

// seqKey starts all the keys of one kind that a record has.
func seqKey(kind byte, partition uint32, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(prefix(kind, partition), seq)
}

func seqOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[prefixLen:]) }

// partOf returns one part of an encoded record.
func partOf(value []byte, part int) []byte {
	return value[part*partSize : min(len(value), (part+1)*partSize)]
}

// recordKey carries all that Find and Ack need, so that neither reads a value.
type recordKey []byte

func newRecordKey(partition uint32, seq uint64, id string, size int64, encodedLen int) recordKey {
	k := binary.BigEndian.AppendUint32(seqKey(recordKind, partition, seq), hashID(id))
	return append(binary.BigEndian.AppendUint32(k, uint32(size)), byte((encodedLen+partSize-1)/partSize), 0)
}

func hashID(id string) uint32 { return crc32.ChecksumIEEE([]byte(id)) }

func (k recordKey) seq() uint64  { return seqOf(k) }
func (k recordKey) hash() uint32 { return binary.BigEndian.Uint32(k[prefixLen+8:]) }
func (k recordKey) size() int64  { return int64(binary.BigEndian.Uint32(k[prefixLen+12:])) }
func (k recordKey) parts() int   { return int(k[len(k)-2]) }
func (k recordKey) part() int    { return int(k[len(k)-1]) }

// withPart returns a copy that names one of the record's parts.
func (k recordKey) withPart(part int) recordKey {
	return append(append(make(recordKey, 0, len(k)), k[:len(k)-1]...), byte(part))
}

// groupAt is where a deferred record's key has its group. The place has it too, but salvage may find only the record.
const groupAt = recordKeyLen - 2

// deferredIn returns the key that a queued record's would be, were it a deferred one of a group.
func (k recordKey) deferredIn(group queue.Group) recordKey {
	deferred := append(recordKey{deferredKind}, k[1:]...)
	if group == (queue.Group{}) {
		return deferred
	}
	return slices.Insert(deferred, groupAt, group[:]...)
}

func (k recordKey) group() queue.Group {
	if len(k) == recordKeyLen {
		return queue.Group{}
	}
	return queue.Group(k[groupAt:])
}

// encodeContents writes varints: Next, Bytes, then each run's distance from the last and its length.
// LastDeferred, Deferred and the three Checksums follow unless all are 0, and make the count of numbers odd.
func encodeContents(c queue.Contents) []byte {
	b := binary.AppendUvarint(binary.AppendUvarint(make([]byte, 0, 32), c.Next), uint64(c.Bytes))
	var end uint64
	for _, r := range c.Held {
		b = binary.AppendUvarint(binary.AppendUvarint(b, r.From-end), r.To-r.From)
		end = r.To
	}
	if c.LastDeferred == 0 && c.Deferred == 0 && c.Checksums == (checksums{}) {
		return b
	}
	b = binary.AppendUvarint(binary.AppendUvarint(b, c.LastDeferred), uint64(c.Deferred))
	for _, sum := range c.Checksums {
		b = binary.AppendUvarint(b, uint64(sum))
	}
	return b
}

// cutNumber reads a varint that is small enough to be added to. Without one, it returns only zero values.
func cutNumber(b []byte) (number uint64, rest []byte, ok bool) {
	number, n := binary.Uvarint(b)
	if n <= 0 || number >= 1<<62 {
		return 0, nil, false
	}
	return number, b[n:], true
}

func decodeContents(b []byte) (c queue.Contents, ok bool) {
	var numbers []uint64
	for len(b) > 0 {
		number, rest, ok := cutNumber(b)
		if !ok {
			return c, false
		}
		numbers, b = append(numbers, number), rest
	}
	if n := len(numbers); n >= 7 && n%2 == 1 {
		c.LastDeferred = numbers[n-5]
		c.Deferred = int64(numbers[n-4])
		for i, sum := range numbers[n-3:] {
			c.Checksums[i] = uint32(sum)
		}
		numbers = numbers[:n-5]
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
