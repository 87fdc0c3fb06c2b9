package rawfile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"iter"
)

// A write-ahead log and a value log have one layout: a header, entries, and perhaps zeros. An entry is
//
//	flags:1 user flags:1 key length, value length, expiry: varints; key value CRC-32C:4
const (
	// LogHeaderLen covers the ID of an encryption key, which is 0 for none, and a random number.
	LogHeaderLen = 20
	keyIDLen     = 8

	// maxKeyLen is far above any key of ours. It keeps the search for the next entry quick.
	maxKeyLen = 256
)

// LogHeaderIsDamaged reports whether Badger would refuse a log that starts with these bytes.
func LogHeaderIsDamaged(start []byte) bool {
	return len(start) >= keyIDLen && binary.BigEndian.Uint64(start) != 0
}

// parseLogEntry reads the entry that data starts with, without checking it. The size is 0 if no
// entry can start there.
func parseLogEntry(data []byte) (e Entry, size int) {
	if len(data) < 2 || data[1] != 0 {
		return e, 0
	}
	at := 2
	var numbers [3]uint64
	for i := range numbers {
		number, n := binary.Uvarint(data[at:])
		if n <= 0 {
			return e, 0
		}
		numbers[i] = number
		at += n
	}
	keyLen, valueLen := numbers[0], numbers[1]
	left := uint64(len(data) - at)
	if keyLen <= versionLen || keyLen > maxKeyLen || valueLen > left || keyLen+valueLen+checksumLen > left {
		return e, 0
	}
	e.flags = data[0]
	e.ExpiresAt = numbers[2]
	e.setKey(data[at : at+int(keyLen)])
	at += int(keyLen)
	e.Value = data[at : at+int(valueLen)]
	return e, at + int(valueLen) + checksumLen
}

// LogEntryLen is what a key that never expires takes in a log, with its value.
func LogEntryLen(key, value []byte) int64 {
	var room [2 * binary.MaxVarintLen64]byte
	lengths := binary.AppendUvarint(binary.AppendUvarint(room[:0], uint64(len(key)+versionLen)), uint64(len(value)))
	return int64(2 + len(lengths) + 1 + len(key) + versionLen + len(value) + checksumLen)
}

// checkedLogEntry is parseLogEntry for an entry that must pass its checksum.
func checkedLogEntry(data []byte) (e Entry, size int) {
	e, size = parseLogEntry(data)
	if size == 0 {
		return e, 0
	}
	end := size - checksumLen
	if crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
		return Entry{}, 0
	}
	return e, size
}

// ValueOf takes the bytes that a key's [Pointer] leads to, and returns the value. If they are damaged
// or another key's, it returns the bytes that stand where the value should.
func ValueOf(key, data []byte) (value []byte, intact bool) {
	e, size := checkedLogEntry(data)
	if size == len(data) && bytes.Equal(e.Key, key) {
		return e.Value, true
	}
	// The lengths in the entry cannot be trusted, so the value's is worked out from the whole.
	const fixedLen = 2 + 1 + 1 + versionLen + checksumLen
	rest := len(data) - fixedLen - len(key)
	for lengthLen := 1; lengthLen < rest; lengthLen++ {
		valueLen := rest - lengthLen
		if len(binary.AppendUvarint(nil, uint64(valueLen))) == lengthLen {
			end := len(data) - checksumLen
			return data[end-valueLen : end], false
		}
	}
	return data, false
}

// LogEntry is an intact entry of a log.
type LogEntry struct {
	Entry
	// Offset and End are its place in the file.
	Offset, End int
}

// ScanLog yields the intact entries of a whole log file, which they share memory with. After damage
// it goes on with the next entry that it can find.
func ScanLog(data []byte) iter.Seq[LogEntry] {
	return func(yield func(LogEntry) bool) {
		written := len(bytes.TrimRight(data, "\x00"))
		for at := LogHeaderLen; at < written; {
			e, size := checkedLogEntry(data[at:])
			if size == 0 {
				at = nextLogEntry(data, at, written)
				continue
			}
			if !yield(LogEntry{Entry: e, Offset: at, End: at + size}) {
				return
			}
			at += size
		}
	}
}

// nextLogEntry returns the start of the first intact entry after a damaged one, or end.
func nextLogEntry(data []byte, damaged, end int) int {
	// The damaged entry's own length comes first, since its value may hold what looks like an entry.
	_, size := parseLogEntry(data[damaged:])
	if size > 0 {
		_, following := checkedLogEntry(data[damaged+size:])
		if following > 0 && !hidesEntry(data[damaged:damaged+size]) {
			return damaged + size
		}
	}
	for at := damaged + 1; at < end; at++ {
		if _, size := checkedLogEntry(data[at:]); size > 0 {
			return at
		}
	}
	return end
}

// hidesEntry reports whether a damaged entry's length has grown to take in its neighbours: the bytes
// then end just where an intact entry does, which is not so for one that merely lies inside a value.
func hidesEntry(damaged []byte) bool {
	for at := 1; at < len(damaged); at++ {
		if _, size := parseLogEntry(damaged[at:]); size != len(damaged)-at {
			continue
		}
		if _, size := checkedLogEntry(damaged[at:]); size > 0 {
			return true
		}
	}
	return false
}

// WriteAheadLog is what a write-ahead log holds.
type WriteAheadLog struct {
	// Replayed are the entries that Badger takes when it opens: the whole transactions before the
	// first bad byte. It cuts off the rest, of which Dropped are intact.
	Replayed, Dropped []Entry
	// End is where the replayed entries end.
	End int
	// DropsConfirmed is set if a transaction was begun after one that is dropped. A transaction is
	// synced before the next is written, so this is damage, and no torn last write.
	DropsConfirmed bool
}

// ReadWriteAheadLog takes a whole file.
func ReadWriteAheadLog(data []byte) WriteAheadLog {
	log := WriteAheadLog{End: LogHeaderLen}
	next := LogHeaderLen
	broken := false
	var firstDropped uint64
	for e := range ScanLog(data) {
		broken = broken || e.Offset != next
		next = e.End
		inTransaction := e.flags&(flagTransaction|flagEndTransaction) != 0
		if inTransaction && firstDropped == 0 {
			firstDropped = e.Version
		}
		if inTransaction && e.Version != firstDropped {
			log.DropsConfirmed = true
		}
		if e.flags&flagEndTransaction == 0 {
			log.Dropped = append(log.Dropped, e.Entry)
		}
		if !broken && e.flags&flagTransaction == 0 {
			log.Replayed = append(log.Replayed, log.Dropped...)
			log.Dropped = log.Dropped[:0]
			log.End = e.End
			firstDropped = 0
		}
	}
	return log
}
