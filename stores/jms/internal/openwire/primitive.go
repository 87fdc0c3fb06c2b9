package openwire

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
)

// Char is a Java char: one UTF-16 unit.
type Char uint16

const (
	tagNull = iota
	tagBool
	tagByte
	tagChar
	tagInt16
	tagInt32
	tagInt64
	tagFloat64
	tagFloat32
	tagString
	tagBytes
	tagMap
	tagList
	tagLongString
)

const (
	// maxValues bounds a map with all that is nested in it, because a value of
	// one byte on the wire takes many in memory.
	maxValues = 1 << 20
	// longString is the length from which Java writes tagLongString.
	longString = 8191
)

var errMany = fmt.Errorf("more than %d values", maxValues)

// encodeMap encodes a primitive map, within the limits that decodeMap has.
func encodeMap(m map[string]any) ([]byte, error) {
	e := mapEncoder{encoder: encoder{buf: make([]byte, 0, 4+48*len(m))}}
	e.entries(m, 0)
	return e.buf, e.err
}

type mapEncoder struct {
	encoder
	values int
}

func (e *mapEncoder) entries(m map[string]any, depth int) {
	e.int32(int32(len(m)))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		e.utf("key", key)
		e.value(m[key], depth)
		if e.err != nil {
			if depth == 0 {
				e.err = fmt.Errorf("%.80q: %w", key, e.err)
			}
			return
		}
	}
}

func (e *mapEncoder) value(value any, depth int) {
	if e.values++; e.values > maxValues {
		e.fail(errMany)
	}
	if depth > maxDepth {
		e.fail(errDeep)
	}
	if e.err != nil {
		return
	}
	switch v := value.(type) {
	case nil:
		e.byte(tagNull)
	case bool:
		e.byte(tagBool)
		e.bool(v)
	case int8:
		e.byte(tagByte)
		e.byte(byte(v))
	case Char:
		e.byte(tagChar)
		e.uint16(uint16(v))
	case int16:
		e.byte(tagInt16)
		e.uint16(uint16(v))
	case int32:
		e.byte(tagInt32)
		e.int32(v)
	case int64:
		e.byte(tagInt64)
		e.int64(v)
	case float64:
		e.byte(tagFloat64)
		e.int64(int64(math.Float64bits(v)))
	case float32:
		e.byte(tagFloat32)
		e.int32(int32(math.Float32bits(v)))
	case string:
		e.text([]byte(v), depth > 0)
	case []byte:
		e.byte(tagBytes)
		e.int32(int32(len(v)))
		e.raw(v)
	case map[string]any:
		e.byte(tagMap)
		e.entries(v, depth+1)
	case []any:
		e.byte(tagList)
		e.int32(int32(len(v)))
		for _, item := range v {
			e.value(item, depth+1)
		}
	default:
		e.fail(fmt.Errorf("JMS has no type for a %T", v))
	}
}

// text writes the form that Java reads: standard UTF-8 at the top level and
// modified below it. ActiveMQ 6 reads short nested strings as standard, so one
// whose forms differ goes as a long string.
func (e *mapEncoder) text(text []byte, nested bool) {
	modified, err := toModified(text)
	if err != nil {
		e.fail(err)
	}
	long := len(text) >= longString
	if nested && len(modified) != len(text) {
		text, long = modified, true
	}
	if long {
		e.byte(tagLongString)
		e.int32(int32(len(text)))
	} else {
		e.byte(tagString)
		e.uint16(uint16(len(text)))
	}
	e.raw(text)
}

// decodeMap decodes a primitive map. The result shares no memory with raw.
func decodeMap(raw []byte) (map[string]any, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	d := decoder{buf: raw}
	m := d.entries(0)
	if d.err != nil {
		return nil, d.err
	}
	return m, nil
}

func (d *decoder) entries(depth int) map[string]any {
	n := d.int32()
	if n < 0 {
		return nil
	}
	m := map[string]any{}
	for ; n > 0 && d.err == nil; n-- {
		key := d.text(d.short())
		m[key] = d.value(depth)
	}
	return m
}

func (d *decoder) text(raw []byte) string {
	text, err := fromModified(raw)
	if err != nil {
		d.fail(err)
	}
	return string(text)
}

func (d *decoder) value(depth int) any {
	if d.values++; d.values > maxValues {
		d.fail(errMany)
	}
	if depth > maxDepth {
		d.fail(errDeep)
	}
	switch tag := d.byte(); tag {
	case tagNull:
		return nil
	case tagBool:
		return d.bool()
	case tagByte:
		return int8(d.byte())
	case tagChar:
		return Char(d.number(2))
	case tagInt16:
		return int16(d.number(2))
	case tagInt32:
		return d.int32()
	case tagInt64:
		return d.int64()
	case tagFloat64:
		return math.Float64frombits(d.number(8))
	case tagFloat32:
		return math.Float32frombits(uint32(d.number(4)))
	case tagString:
		return d.text(d.short())
	case tagLongString:
		return d.text(d.long())
	case tagBytes:
		return bytes.Clone(d.long())
	case tagMap:
		return d.entries(depth + 1)
	case tagList:
		list := []any{}
		for n := d.int32(); n > 0 && d.err == nil; n-- {
			list = append(list, d.value(depth+1))
		}
		return list
	default:
		d.fail(fmt.Errorf("a value has the unknown tag %d", tag))
		return nil
	}
}
