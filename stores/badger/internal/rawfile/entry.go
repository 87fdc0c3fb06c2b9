// Package rawfile reads Badger's files without opening the database. Badger cannot do that safely:
// it cuts a log at the first bad byte, deletes the tables that its manifest does not list, and
// panics on a damaged index. Here, whatever passes its checksum is returned, the rest is skipped,
// and nothing is written.
//
// The layouts are those of Badger 4, without compression or encryption. The tests pin them against
// files that Badger writes.
package rawfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"math"
	"reflect"

	"github.com/dgraph-io/badger/v4"
)

// The flags of an entry.
const (
	flagDeleted        = 1 << 0
	flagPointer        = 1 << 1
	flagTransaction    = 1 << 6
	flagEndTransaction = 1 << 7
)

const (
	versionLen  = 8
	pointerLen  = 12
	checksumLen = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Entry is one version of a key.
type Entry struct {
	Key     []byte
	Version uint64
	// Value is the value itself, unless the entry has a [Entry.Pointer].
	Value []byte
	// ExpiresAt is in Unix seconds, or 0 for never.
	ExpiresAt uint64
	flags     byte
}

// Pointer is the place of an entry in a value log.
type Pointer struct {
	File, Length, Offset uint32
}

// End is the size that the value log needs to hold the entry.
func (p Pointer) End() int64 { return int64(p.Offset) + int64(p.Length) }

// Deleted reports whether the entry records its key's deletion.
func (e Entry) Deleted() bool { return e.flags&flagDeleted != 0 }

// Pointer returns the value's place, if the value is in a value log.
func (e Entry) Pointer() (Pointer, bool) {
	if e.flags&flagPointer == 0 || len(e.Value) != pointerLen {
		return Pointer{}, false
	}
	return Pointer{
		File:   binary.NativeEndian.Uint32(e.Value),
		Length: binary.NativeEndian.Uint32(e.Value[4:]),
		Offset: binary.NativeEndian.Uint32(e.Value[8:]),
	}, true
}

// Clone returns an entry that shares no memory with this one.
func (e Entry) Clone() Entry {
	e.Key = bytes.Clone(e.Key)
	e.Value = bytes.Clone(e.Value)
	return e
}

// setKey splits a key as it is stored, which ends in its inverted version.
func (e *Entry) setKey(stored []byte) {
	end := len(stored) - versionLen
	e.Key = stored[:end]
	e.Version = math.MaxUint64 - binary.BigEndian.Uint64(stored[end:])
}

// Compare orders entries by key, and those of one key from the newest to the oldest.
func Compare(a, b Entry) int { return compare(&a, &b) }

func compare(a, b *Entry) int {
	if order := bytes.Compare(a.Key, b.Key); order != 0 {
		return order
	}
	if a.Version != b.Version {
		return cmp.Compare(b.Version, a.Version)
	}
	// Badger's collector copies a value to a later file under the same version.
	placeA, _ := a.Pointer()
	placeB, _ := b.Pointer()
	return cmp.Compare(placeB.File, placeA.File)
}

var (
	itemValue, _ = reflect.TypeFor[badger.Item]().FieldByName("vptr")
	itemFlags, _ = reflect.TypeFor[badger.Item]().FieldByName("meta")
)

// EntryOf returns an open database's item, and is valid for as long as the item is. Badger keeps a
// value's place to itself, and gives an empty value for one that it cannot read, so the place is taken
// by reflection. With it, a reader can name the damaged file and keep the bytes that are left.
func EntryOf(item *badger.Item) Entry {
	fields := reflect.ValueOf(item).Elem()
	return Entry{
		Key:       item.Key(),
		Version:   item.Version(),
		Value:     fields.Field(itemValue.Index[0]).Bytes(),
		ExpiresAt: item.ExpiresAt(),
		flags:     byte(fields.Field(itemFlags.Index[0]).Uint()),
	}
}
