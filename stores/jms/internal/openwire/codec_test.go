package openwire

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func unhex(s string) []byte {
	raw, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		panic(err)
	}
	return raw
}

func deflate(plain []byte) []byte {
	var out bytes.Buffer
	w := zlib.NewWriter(&out)
	_, _ = w.Write(plain)
	w.Close()
	return out.Bytes()
}

func everyType() map[string]any {
	return map[string]any{
		"nil": nil, "bool": true, "byte": int8(-2), "char": Char('é'), "short": int16(-3), "int": int32(-4),
		"long": int64(-1 << 40), "float": float32(1.5), "double": -2.25, "string": "a\x00é😀", "bytes": []byte{0, 255},
		"big": strings.Repeat("é", 40000), "list": []any{"😀", nil, int32(1)}, "map": map[string]any{"😀": "\x00"},
	}
}

// delivery is a dispatch to consumer 1, written without the product's message encoder.
type delivery struct {
	kind                        Kind
	content, properties, nested []byte
	compressed                  bool
}

func (v delivery) raw() []byte {
	var e encoder
	e.raw(unhex("15 00000000 00  01 7a 01 0001 63 0000000000000001 0000000000000001  01 64 01 0001 71"))
	e.object(typeMessage + byte(v.kind))
	e.raw(unhex("00000000 00  00  01 64 01 0001 71  00 00"))
	e.raw(unhex("01 6e 00 01 7b 01 0004 49443a70 0000000000000003 0000000000000002 0000000000000004 0000000000000009"))
	e.zeros(1 + 1 + 4 + 1 + 1 + 8 + 1 + 1 + 8 + 1)
	e.bytes(v.content)
	e.bytes(v.properties)
	e.bool(v.nested != nil)
	e.raw(v.nested)
	e.zeros(1)
	e.bool(v.compressed)
	e.zeros(34)
	e.int32(7)
	return e.buf
}

func TestModifiedUTF8IsJavas(t *testing.T) {
	for text, java := range map[string]string{
		"": "", "abcdefghi": "616263646566676869", "abc\x00efghi": "616263 c080 6566676869",
		"é€\uFFFD": "c3a9 e282ac efbfbd", "a😀b": "61 eda0bd edb880 62", "\x00\uFFFD": "c080 efbfbd",
	} {
		if got, err := toModified([]byte(text)); err != nil || !bytes.Equal(got, unhex(java)) {
			t.Errorf("toModified(%q) = %x, %v", text, got, err)
		}
		for _, form := range [][]byte{unhex(java), []byte(text)} {
			if got, err := fromModified(form); err != nil || string(got) != text {
				t.Errorf("fromModified(%x) = %q, %v", form, got, err)
			}
		}
	}
	for _, bad := range []string{"ff", "c0", "eda0bd", "edb880 eda0bd", "eda0bd 61 61 61"} {
		if got, err := fromModified(unhex(bad)); err == nil || !utf8.Valid(got) {
			t.Errorf("fromModified(%s) = %q, %v", bad, got, err)
		}
	}
}

func TestPrimitivesHaveJavasTags(t *testing.T) {
	for wire, value := range map[string]any{
		"00": nil, "01 01": true, "02 fe": int8(-2), "03 00e9": Char('é'), "04 fffd": int16(-3),
		"05 00000004": int32(4), "06 0000000000000005": int64(5), "07 3ff8000000000000": 1.5, "08 3fc00000": float32(1.5),
		"09 0004 f09f9880": "😀", "0a 00000001 ff": []byte{255}, "0b 00000000": map[string]any{},
		"0c 00000002 09 0001 61 0d 00000006 eda0bdedb880": []any{"a", "😀"},
	} {
		m, raw := map[string]any{"k": value}, unhex("00000001 0001 6b"+wire)
		if got, err := encodeMap(m); err != nil || !bytes.Equal(got, raw) {
			t.Errorf("%#v is encoded as %x, %v", value, got, err)
		}
		if got, err := decodeMap(raw); err != nil || !reflect.DeepEqual(got, m) {
			t.Errorf("%s is decoded as %#v, %v", wire, got, err)
		}
	}
}

func TestMapsAreBounded(t *testing.T) {
	for raw, want := range map[string]error{
		"7fffffff":                     errShort,
		"00000001 0000 0a 7fffffff":    errShort,
		"00000001 0000 0d ffffffff 00": errShort,
		"00000001 0000" + strings.Repeat("0c 00000001", 100) + "00":      errDeep,
		"00000001 0000 0c 7fffffff" + strings.Repeat("00", maxValues+10): errMany,
	} {
		if _, err := decodeMap(unhex(raw)); !errors.Is(err, want) {
			t.Errorf("%.40s: %v, want %v", raw, err, want)
		}
	}
	loop := map[string]any{}
	loop["self"] = loop
	if _, err := encodeMap(loop); !errors.Is(err, errDeep) {
		t.Errorf("a map that holds itself: %v", err)
	}
}

var deliveries = map[string]struct {
	delivery
	body, damage string
}{
	"text":               {delivery{kind: Text, content: unhex("00000003 61 c080")}, "a\x00", ""},
	"null text":          {delivery{kind: Text, content: unhex("ffffffff")}, "", ""},
	"compressed text":    {delivery{kind: Text, content: deflate(unhex("00000001 61")), compressed: true}, "a", ""},
	"padded bytes":       {delivery{kind: Bytes, content: append(unhex("00000002"), deflate([]byte("ab\x00\x00"))...), compressed: true}, "ab", ""},
	"compressed object":  {delivery{kind: Object, content: deflate([]byte("java")), compressed: true}, "java", ""},
	"map":                {delivery{kind: Map, content: unhex("00000001 0000 00"), properties: unhex("00000001 0001 6b 01 01")}, "\x00\x00\x00\x01\x00\x00\x00", ""},
	"advisory":           {delivery{nested: unhex("0c 00000000 00 01 78 01 0001 63 0000000000000000")}, "", ""},
	"unknown advisory":   {delivery{kind: Bytes, content: []byte("x"), nested: unhex("5b 0102")}, "", "type 91"},
	"bad zlib":           {delivery{kind: Text, content: []byte("junk"), compressed: true}, "", "zlib"},
	"bytes claim more":   {delivery{kind: Bytes, content: append(unhex("7fffffff"), deflate([]byte("ab"))...), compressed: true}, "", "claims"},
	"bad text":           {delivery{kind: Text, content: unhex("00000001 ff")}, "", "Unicode"},
	"text claims more":   {delivery{kind: Text, content: unhex("00000009 61")}, "", "past the end"},
	"bad map":            {delivery{kind: Map, content: unhex("00000001 0000 63")}, "", "unknown tag"},
	"damaged properties": {delivery{kind: Bytes, content: []byte("x"), properties: unhex("00000001")}, "", "properties"},
}

func TestContentIsDecodedOrKeptWhole(t *testing.T) {
	for name, c := range deliveries {
		d := decoder{buf: c.raw()[6:]}
		number, m := d.dispatch()
		if d.err != nil || number != 1 || m.ID != "ID:p:2:3:4" || m.Redeliveries != 7 || m.Kind != c.kind {
			t.Fatalf("%s: %+v, %v", name, m, d.err)
		}
		body, properties := []byte(c.body), []byte(nil)
		if c.damage != "" {
			body, properties = c.content, c.properties
		}
		if (m.Damage == nil) != (c.damage == "") || !strings.Contains(fmt.Sprint(m.Damage), c.damage) ||
			!bytes.Equal(m.Body, body) || !bytes.Equal(m.RawProperties, properties) {
			t.Errorf("%s: %+v", name, m)
		}
	}
}

func TestEveryTruncatedDispatchIsRefused(t *testing.T) {
	raw := deliveries["map"].raw()
	for n := 1; n < len(raw); n++ {
		if new(Conn).handle(raw[:n]) == nil {
			t.Errorf("%d of %d bytes were accepted", n, len(raw))
		}
	}
}

func TestInflationIsBounded(t *testing.T) {
	packed := deflate(make([]byte, 1000))
	if _, err := inflate(packed, false, 1000); err != nil {
		t.Error(err)
	}
	if _, err := inflate(packed, false, 999); err == nil {
		t.Error("inflated beyond the limit")
	}
}

func TestAClaimedSizeIsNotAllocated(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := readFrame(bytes.NewReader(unhex("3fffffff 15 00")), 1<<30)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err == nil || used > 16<<20 {
		t.Errorf("allocated %d bytes, %v", used, err)
	}
}

func sized(raw []byte) []byte {
	return slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(raw))), raw)
}

func FuzzFrames(f *testing.F) {
	for _, c := range deliveries {
		f.Add(c.raw())
	}
	f.Add(unhex("1f 00000000 00 00000001 01 01 0001 45 01 0001 78"))
	f.Add(unhex("11 00000000 00 01 64 01 0001 71 01"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if got, err := readFrame(bytes.NewReader(raw), 1<<20); err == nil && !bytes.HasPrefix(raw[4:], got) {
			t.Fatal("the frame is not what was sent")
		}
		c := &Conn{sendLimit: 1 << 30, id: unhex("01 0001 63")}
		c.consumers = map[int64]*Consumer{1: {conn: c, deliver: func(m *Message) {
			if m.Damage != nil {
				return
			}
			// What was read can be sent on, and reads the same again.
			p, err := newPayload(&Message{Kind: m.Kind, Body: m.Body, Map: m.Map, Properties: m.Properties, Timestamp: time.UnixMilli(1)})
			if err != nil {
				t.Fatal(err)
			}
			sent, err := c.messageFrame(p, Destination{Name: "q"}, 0)
			if err != nil {
				return // a URL that grew by replaced bytes
			}
			d := decoder{buf: slices.Concat(sent.head, sent.body, sent.tail)[4:]}
			again := d.message()
			if d.err != nil || len(d.buf) > 0 || again.Damage != nil || len(again.Map) != len(m.Map) ||
				len(again.Properties) != len(m.Properties) || m.Kind != Map && !bytes.Equal(again.Body, m.Body) {
				t.Fatalf("%+v came back as %+v, %v", m, again, d.err)
			}
		}}}
		_ = c.handle(raw) // any error will do
	})
}
