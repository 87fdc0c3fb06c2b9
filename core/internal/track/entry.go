package track

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"time"

	"github.com/google/uuid"
)

// An entry is an event as it is stored. What repeats from one to the next comes first, so that it
// compresses as one piece:
//
//	kind                              1 byte: its place in storedKinds, with parkedBit and backdatedBit
//	store, left, processor, error     each a varint length and the text
//	attempt, status                   varints
//	time                              8 bytes, big-endian: microseconds since 1970
//	id, key, origin                   each a name: a text like those above, or uuidMark and 16 bytes

// gap is the kind of an entry that is about no message. Its error says why events may be missing.
const gap Kind = "gap"

// storedKinds is part of the stored format.
var storedKinds = []Kind{gap, Stored, Repeat, Failed, Delivered, Parked, Moved, Replayed, Corrected, Dropped}

const (
	// parkedBit marks a message that was moved as a parked one.
	parkedBit = 0x80
	// backdatedBit marks an event that was recorded with an earlier time.
	backdatedBit = 0x40
	// uuidMark stands in place of a name's length. The lengths are stored plus one.
	uuidMark   = 0
	uuidLength = 36
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// entry is an event and its message.
type entry struct {
	Event
	id, key              string
	wasParked, backdated bool
}

func (e *entry) appendTo(b []byte) []byte {
	kind := byte(slices.Index(storedKinds, e.Kind))
	if e.wasParked {
		kind |= parkedBit
	}
	if e.backdated {
		kind |= backdatedBit
	}
	b = append(b, kind)
	for _, text := range [...]string{e.Store, e.Left, e.Processor, e.Error} {
		b = binary.AppendUvarint(b, uint64(len(text)))
		b = append(b, text...)
	}
	b = binary.AppendUvarint(b, uint64(max(e.Attempt, 0)))
	b = binary.AppendUvarint(b, uint64(max(e.Status, 0)))
	b = binary.BigEndian.AppendUint64(b, uint64(e.At.UnixMicro()))
	for _, text := range [...]string{e.id, e.key, e.Origin} {
		b = appendName(b, text)
	}
	return b
}

// name is an ID or a key in its stored form, by which it is hashed and compared.
type name []byte

func appendName(b []byte, text string) []byte {
	if id, is := asUUID(text); is {
		b = append(b, uuidMark)
		return append(b, id[:]...)
	}
	b = binary.AppendUvarint(b, uint64(len(text)+1))
	return append(b, text...)
}

// asUUID takes only the form that a UUID is written back in.
func asUUID(text string) (uuid.UUID, bool) {
	if len(text) != uuidLength {
		return uuid.Nil, false
	}
	for i := range len(text) {
		if 'A' <= text[i] && text[i] <= 'F' {
			return uuid.Nil, false
		}
	}
	id, err := uuid.Parse(text)
	return id, err == nil
}

func (n name) isEmpty() bool { return len(n) == 1 }

func (n name) String() string {
	if n[0] == uuidMark {
		return uuid.UUID(n[1:]).String()
	}
	_, size := binary.Uvarint(n)
	return string(n[size:])
}

// rawEntry is an entry whose texts still lie in their block, so that reading one allocates nothing.
type rawEntry struct {
	kind                            Kind
	wasParked, backdated            bool
	store, left, processor, problem []byte
	attempt, status                 uint64
	micros                          int64
	id, key, origin                 name
}

func (r *rawEntry) at() time.Time { return time.UnixMicro(r.micros).UTC() }

func (r *rawEntry) entry() entry {
	return entry{
		id: r.id.String(), key: r.key.String(), wasParked: r.wasParked, backdated: r.backdated,
		Event: Event{
			At: r.at(), Kind: r.kind, Store: string(r.store), Left: string(r.left), Processor: string(r.processor),
			Attempt: int(r.attempt), Status: int(r.status), Error: string(r.problem), Origin: r.origin.String(),
		},
	}
}

// eachEntry visits the entries of a block, and reports whether all could be read. visit must not keep its argument.
func eachEntry(block []byte, visit func(*rawEntry)) bool {
	d := decoder{rest: block}
	var r rawEntry
	for len(d.rest) > 0 {
		first := d.take(1)[0]
		code := int(first &^ (parkedBit | backdatedBit))
		r.wasParked = first&parkedBit != 0
		r.backdated = first&backdatedBit != 0
		r.store = d.take(d.number())
		r.left = d.take(d.number())
		r.processor = d.take(d.number())
		r.problem = d.take(d.number())
		r.attempt = d.number()
		r.status = d.number()
		at := d.take(8)
		r.id = d.name()
		r.key = d.name()
		r.origin = d.name()
		if d.failed || code >= len(storedKinds) {
			return false
		}
		r.kind = storedKinds[code]
		r.micros = int64(binary.BigEndian.Uint64(at))
		visit(&r)
	}
	return true
}

// decoder notes a failure and goes on, so that its caller checks once.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.failed = true
		return nil
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.failed = true
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) name() name {
	start := d.rest
	length := d.number()
	switch {
	case d.failed:
	case start[0] == uuidMark:
		d.take(uint64(len(uuid.Nil)))
	default:
		d.take(length - 1)
	}
	return start[:len(start)-len(d.rest)]
}
