package badger

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/esb/esb/stores/internal/queue"
)

// These are the keys of deferred records and of attempts, which format.go lists. No list in memory says
// which of them exist. Instead, a queue's contents carry their [checksums].

func isAttemptsKey(key []byte) bool {
	return len(key) == seqKeyLen && (key[0] == recordKind || key[0] == deferredKind)
}

func isPlaceKey(key []byte) bool { return len(key) == seqKeyLen && key[0] == placeKind }

func isIndexKey(key []byte) bool {
	return len(key) > prefixLen && (key[0] == placeKind || key[0] == timerKind || key[0] == groupKind)
}

// isSummed reports whether a key counts in its queue's checksums.
func isSummed(key []byte) bool {
	return isAttemptsKey(key) || isIndexKey(key) || isRecordKey(key) && key[0] == deferredKind
}

// checksums are sums of [keyChecksum]. Each summed key counts in one of them.
type checksums [3]uint32

const (
	// recordsSum is of the deferred records. With it, salvage can tell whether it has just the right ones.
	recordsSum = iota
	// lookUpsSum is of the timers and the groups. No other key leads to these, so no read can tell that one has gone.
	lookUpsSum
	// restSum is of the places and the attempts.
	restSum
)

func sumOf(key []byte) int {
	switch {
	case isRecordKey(key):
		return recordsSum
	case key[0] == timerKind, key[0] == groupKind:
		return lookUpsSum
	}
	return restSum
}

func (c *checksums) add(key, value []byte)      { c[sumOf(key)] += keyChecksum(key, value) }
func (c *checksums) subtract(key, value []byte) { c[sumOf(key)] -= keyChecksum(key, value) }

func (c checksums) plus(other checksums) checksums {
	for i := range c {
		c[i] += other[i]
	}
	return c
}

// keyChecksum covers a value only if it is the index's, since any other may be in a value log.
func keyChecksum(key, value []byte) uint32 {
	sum := crc32.ChecksumIEEE(key)
	if isIndexKey(key) {
		sum = crc32.Update(sum, crc32.IEEETable, value)
	}
	return sum
}

func attemptsKey(partition uint32, t queue.Ticket) []byte {
	return seqKey(kindOf(t.Section), partition, t.Seq)
}

func groupKey(partition uint32, group queue.Group) []byte {
	return append(prefix(groupKind, partition), group[:]...)
}

func timerKey(partition uint32, t queue.Timer) []byte {
	return binary.BigEndian.AppendUint64(seqKey(timerKind, partition, uint64(t.Due)), t.Seq)
}

func timerOf(key []byte) queue.Timer {
	return queue.Timer{Due: queue.Instant(seqOf(key)), Seq: binary.BigEndian.Uint64(key[seqKeyLen:])}
}

// encodePlace returns nil for no place.
func encodePlace(p queue.Place) []byte {
	if p == (queue.Place{}) {
		return nil
	}
	b := binary.AppendUvarint(nil, uint64(p.Due))
	if p.Group == (queue.Group{}) {
		return b
	}
	return append(binary.AppendUvarint(binary.AppendUvarint(b, p.Prev), p.Next), p.Group[:]...)
}

// decodePlace returns the zero place for a value that is none.
func decodePlace(b []byte) (p queue.Place) {
	due, b, ok := cutNumber(b)
	if !ok || due == 0 {
		return queue.Place{}
	}
	p.Due = queue.Instant(due)
	if len(b) == 0 {
		return p
	}
	p.Prev, b, _ = cutNumber(b)
	p.Next, b, _ = cutNumber(b)
	if len(b) != groupLen || queue.Group(b) == (queue.Group{}) {
		return queue.Place{}
	}
	p.Group = queue.Group(b)
	return p
}

// encodeLast returns nil for a group with no record.
func encodeLast(seq uint64) []byte {
	if seq == 0 {
		return nil
	}
	return binary.AppendUvarint(nil, seq)
}

// unreadableFormat starts the value of a record that was unreadable when it was deferred, whose copy would
// otherwise pass for intact. The cause's length, the cause and the record follow.
const unreadableFormat = 0

func encodeDeferred(e queue.Entry) ([]byte, error) {
	if e.Unreadable == nil {
		return e.Record.MarshalBinary()
	}
	cause := e.Unreadable.Error()
	b := binary.AppendUvarint([]byte{unreadableFormat}, uint64(len(cause)))
	return e.Record.AppendBinary(append(b, cause...))
}

// cutUnreadable returns a deferred record's encoding, and why it is unreadable if its value says that it is.
func cutUnreadable(value []byte) (record []byte, cause error) {
	if len(value) == 0 || value[0] != unreadableFormat {
		return value, nil
	}
	length, rest, ok := cutNumber(value[1:])
	if !ok || length > uint64(len(rest)) {
		return value, nil
	}
	return rest[length:], errors.New(string(rest[:length]))
}
