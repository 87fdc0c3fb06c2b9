package openwire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// The type bytes of commands and of the objects nested in them.
const (
	typeWireFormat         = 1
	typeBrokerInfo         = 2
	typeConnectionInfo     = 3
	typeSessionInfo        = 4
	typeConsumerInfo       = 5
	typeProducerInfo       = 6
	typeTransactionInfo    = 7
	typeDestinationInfo    = 8
	typeRemoveSubscription = 9
	typeKeepAlive          = 10
	typeShutdown           = 11
	typeRemove             = 12
	typeConnectionError    = 16
	typeConsumerControl    = 17
	typeProducerAck        = 19
	typeDispatch           = 21
	typeAck                = 22
	typeMessage            = 23 // plus the Kind
	typeResponse           = 30
	typeExceptionResponse  = 31
	typeQueue              = 100
	typeTopic              = 101
	typeTempQueue          = 102
	typeTempTopic          = 103
	typeMessageID          = 110
	typeTransactionID      = 111
	typeXAID               = 112
	typeConnectionID       = 120
	typeSessionID          = 121
	typeConsumerID         = 122
	typeProducerID         = 123
	typeBrokerID           = 124
)

// maxDepth bounds the nesting of objects, maps and lists.
const maxDepth = 32

var (
	errShort = errors.New("a field runs past the end")
	errDeep  = fmt.Errorf("nested more than %d deep", maxDepth)
)

// A frame is an encoded command. It comes in parts so that a message's body is
// written from the caller's memory.
type frame struct {
	id               int32
	awaited          bool
	head, body, tail []byte
}

func (f frame) size() int { return len(f.head) + len(f.body) + len(f.tail) }

// An encoder appends fields in the loose encoding and keeps its first error.
type encoder struct {
	buf []byte
	err error
}

func (e *encoder) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

func (e *encoder) byte(v byte)     { e.buf = append(e.buf, v) }
func (e *encoder) raw(v []byte)    { e.buf = append(e.buf, v...) }
func (e *encoder) uint16(v uint16) { e.buf = binary.BigEndian.AppendUint16(e.buf, v) }
func (e *encoder) int32(v int32)   { e.buf = binary.BigEndian.AppendUint32(e.buf, uint32(v)) }
func (e *encoder) int64(v int64)   { e.buf = binary.BigEndian.AppendUint64(e.buf, uint64(v)) }

// zeros writes n bytes of fields that are null, false or 0.
func (e *encoder) zeros(n int) { e.buf = append(e.buf, make([]byte, n)...) }

func (e *encoder) bool(v bool) {
	if v {
		e.byte(1)
	} else {
		e.byte(0)
	}
}

// object starts a nested object.
func (e *encoder) object(kind byte) { e.buf = append(e.buf, 1, kind) }

// utf writes a string as Java's writeUTF does.
func (e *encoder) utf(what, s string) {
	text, err := toModified([]byte(s))
	if err != nil {
		e.fail(fmt.Errorf("the %s: %w", what, err))
	}
	if len(text) > math.MaxUint16 {
		e.fail(fmt.Errorf("the %s has %d bytes, and the limit is %d", what, len(text), math.MaxUint16))
	}
	e.uint16(uint16(len(text)))
	e.raw(text)
}

// string writes the empty string as null.
func (e *encoder) string(what, s string) {
	e.bool(s != "")
	if s != "" {
		e.utf(what, s)
	}
}

// bytes writes an empty slice as null.
func (e *encoder) bytes(v []byte) {
	e.bool(len(v) > 0)
	if len(v) > 0 {
		e.int32(int32(len(v)))
		e.raw(v)
	}
}

func (e *encoder) destination(d Destination) {
	switch {
	case d.Name == "":
		e.byte(0)
		return
	case d.Topic:
		e.object(typeTopic)
	default:
		e.object(typeQueue)
	}
	e.string("destination's name", d.Name)
}

// A decoder reads fields. After its first error every field reads as zero.
type decoder struct {
	buf    []byte
	err    error
	values int // read so far from maps and lists
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.buf = nil
}

func (d *decoder) take(n int) []byte {
	if n < 0 || n > len(d.buf) {
		d.fail(errShort)
		return nil
	}
	v := d.buf[:n:n]
	d.buf = d.buf[n:]
	return v
}

func (d *decoder) number(size int) (v uint64) {
	for _, b := range d.take(size) {
		v = v<<8 | uint64(b)
	}
	return v
}

func (d *decoder) byte() byte   { return byte(d.number(1)) }
func (d *decoder) bool() bool   { return d.byte() != 0 }
func (d *decoder) int32() int32 { return int32(d.number(4)) }
func (d *decoder) int64() int64 { return int64(d.number(8)) }

// short and long read bytes that follow a 16-bit and a 32-bit count.
func (d *decoder) short() []byte { return d.take(int(d.number(2))) }
func (d *decoder) long() []byte  { return d.take(int(d.int32())) }

// string replaces what it cannot decode: a header is not worth a connection.
func (d *decoder) string() string {
	if !d.bool() {
		return ""
	}
	text, _ := fromModified(d.short())
	return string(text)
}

func (d *decoder) bytes() []byte {
	if !d.bool() {
		return nil
	}
	return d.long()
}

// object starts a nested object that must be present and of this type.
func (d *decoder) object(want byte) {
	if !d.bool() || d.byte() != want {
		d.fail(fmt.Errorf("an object of type %d is missing", want))
	}
}

func (d *decoder) destination() Destination {
	if !d.bool() {
		return Destination{}
	}
	kind := d.byte()
	if kind < typeQueue || kind > typeTempTopic {
		d.fail(fmt.Errorf("type %d is not a destination", kind))
	}
	return Destination{Name: d.string(), Topic: kind == typeTopic || kind == typeTempTopic}
}

func (d *decoder) exception() *Exception {
	if !d.bool() {
		return &Exception{Text: "the broker gave no reason"}
	}
	return &Exception{Class: d.string(), Text: d.string()}
}

// since returns what was read after the decoder stood at mark.
func (d *decoder) since(mark []byte) []byte { return mark[:len(mark)-len(d.buf)] }

const messageLayout = "iz" + "oooooo" + "siszlbols" + "yy" + "oozi" + "alszzallz"

// layouts lists the fields of the objects that can be skipped: ids, and what
// advisories carry. A nested object has no size, so no other can be.
// z is a bool, b a byte, i an int32, l an int64, s a string, y bytes,
// o an object and a an array of objects.
var layouts = [256]string{
	typeConnectionInfo: "izosssazzzzzs", typeSessionInfo: "izo",
	typeConsumerInfo: "izozoiizssszzzbaozzza", typeProducerInfo: "izooazi",
	typeDestinationInfo: "izoobla", typeRemoveSubscription: "izoss", typeRemove: "izol",
	typeMessage + Empty: messageLayout, typeMessage + Bytes: messageLayout, typeMessage + Map: messageLayout,
	typeMessage + Object: messageLayout, typeMessage + Stream: messageLayout, typeMessage + Text: messageLayout,
	typeMessage + Blob: messageLayout + "ssz",
	typeQueue:          "s", typeTopic: "s", typeTempQueue: "s", typeTempTopic: "s",
	typeMessageID: "soll", typeTransactionID: "lo", typeXAID: "iyy",
	typeConnectionID: "s", typeSessionID: "sl", typeConsumerID: "sll", typeProducerID: "sll", typeBrokerID: "s",
}

// unknownType is a nested object that has no layout.
type unknownType byte

func (u unknownType) Error() string {
	return fmt.Sprintf("a nested object has type %d, which this client cannot read", byte(u))
}

// skip passes over fields, given in the letters of layouts.
func (d *decoder) skip(fields string, depth int) {
	if depth > maxDepth {
		d.fail(errDeep)
	}
	for i := 0; i < len(fields) && d.err == nil; i++ {
		switch field := fields[i]; {
		case field == 'z' || field == 'b':
			d.take(1)
		case field == 'i':
			d.take(4)
		case field == 'l':
			d.take(8)
		case !d.bool():
		case field == 's':
			d.short()
		case field == 'y':
			d.long()
		case field == 'a':
			for n := d.number(2); n > 0 && d.err == nil; n-- {
				d.skip("o", depth+1)
			}
		default:
			kind := d.byte()
			if layouts[kind] == "" {
				d.fail(unknownType(kind))
			}
			d.skip(layouts[kind], depth+1)
		}
	}
}

// readFrame returns a frame's type byte and fields. The size is only the
// peer's claim, so the buffer grows as the bytes arrive.
func readFrame(r io.Reader, limit int) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	claimed := binary.BigEndian.Uint32(prefix[:])
	if claimed == 0 || uint64(claimed) > uint64(limit) {
		return nil, fmt.Errorf("the broker sent a frame of %d bytes, outside the limits of 1 to %d", claimed, limit)
	}
	var buf []byte
	for size := int(claimed); len(buf) < size; {
		grown := make([]byte, min(size, max(128<<10, 4*len(buf))))
		if _, err := io.ReadFull(r, grown[copy(grown, buf):]); err != nil {
			return nil, err
		}
		buf = grown
	}
	return buf, nil
}
