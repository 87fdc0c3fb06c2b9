package sdk

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// recordFormat is the first byte of an encoded record. The rest is the message Record of
// plugins/protocol, written without generated code so that a Wasm guest does not link its runtime.
const recordFormat = 1

// MarshalBinary encodes the record in a versioned format that every later release reads.
func (r *Record) MarshalBinary() ([]byte, error) {
	return r.AppendBinary(make([]byte, 0, r.Size()+16*(len(r.Headers)+len(r.Properties))+96))
}

// AppendBinary appends what [Record.MarshalBinary] returns. It never fails.
func (r *Record) AppendBinary(b []byte) ([]byte, error) {
	b = append(b, recordFormat)
	b = appendText(b, 1, r.ID)
	b = appendTime(b, 2, r.StoredAt)
	b = appendText(b, 3, r.Method)
	b = appendText(b, 4, r.To)
	var room [256]byte
	for _, h := range r.Headers {
		b = appendNested(b, 5, appendText(appendText(room[:0], 1, h.Name), 2, h.Value))
	}
	for _, p := range r.Properties {
		part := appendText(appendText(room[:0], 1, p.Scope), 2, p.Name)
		b = appendNested(b, 6, appendText(appendText(part, 3, p.Type), 4, p.Value))
	}
	if f := r.Failure; f != nil {
		part := appendTime(appendText(appendText(room[:0], 1, f.Store), 2, f.Processor), 3, f.At)
		part = appendInt(appendInt(part, 4, int64(f.Attempts)), 5, int64(f.Status))
		part = appendText(appendText(part, 6, f.Error), 7, f.Reply)
		b = appendNested(b, 7, append(part, f.Unknown...))
	}
	b = appendText(b, 8, r.Body)
	return append(b, r.Unknown...), nil
}

// Size is the number of bytes in the record's body and text, which is what limits count.
func (r *Record) Size() int {
	n := len(r.ID) + len(r.Method) + len(r.To) + len(r.Body) + len(r.Unknown)
	for _, h := range r.Headers {
		n += len(h.Name) + len(h.Value)
	}
	for _, p := range r.Properties {
		n += len(p.Scope) + len(p.Name) + len(p.Type) + len(p.Value)
	}
	if f := r.Failure; f != nil {
		n += len(f.Store) + len(f.Processor) + len(f.Error) + len(f.Reply) + len(f.Unknown)
	}
	return n
}

// UnmarshalBinary decodes a record. It keeps no reference to data.
func (r *Record) UnmarshalBinary(data []byte) error {
	if len(data) == 0 {
		return errors.New("decode record: no bytes")
	}
	if data[0] != recordFormat {
		return fmt.Errorf("decode record: format %d is not known to this release, which reads %d", data[0], recordFormat)
	}
	*r = Record{}
	var d decoder
	d.fields(data[1:], func(f field) {
		switch f.number {
		case 1:
			r.ID = string(f.bytes)
		case 2:
			r.StoredAt = f.time()
		case 3:
			r.Method = string(f.bytes)
		case 4:
			r.To = string(f.bytes)
		case 5:
			t := d.texts(f.bytes)
			r.Headers = append(r.Headers, Header{Name: t[0], Value: t[1]})
		case 6:
			t := d.texts(f.bytes)
			r.Properties = append(r.Properties, Property{Scope: t[0], Name: t[1], Type: t[2], Value: t[3]})
		case 7:
			r.Failure = d.failure(f.bytes)
		case 8:
			r.Body = append([]byte(nil), f.bytes...)
		default:
			r.Unknown = append(r.Unknown, f.encoded...)
		}
	})
	if d.err != nil {
		return fmt.Errorf("decode record: %w", d.err)
	}
	return nil
}

func appendNested(b []byte, n protowire.Number, part []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, n, protowire.BytesType), part)
}

func appendText[T string | []byte](b []byte, n protowire.Number, text T) []byte {
	if len(text) == 0 {
		return b
	}
	b = protowire.AppendTag(b, n, protowire.BytesType)
	return append(protowire.AppendVarint(b, uint64(len(text))), text...)
}

func appendInt(b []byte, n protowire.Number, v int64) []byte {
	if v == 0 {
		return b
	}
	return protowire.AppendVarint(protowire.AppendTag(b, n, protowire.VarintType), uint64(v))
}

func appendTime(b []byte, n protowire.Number, t time.Time) []byte {
	if t.IsZero() {
		return b
	}
	return appendInt(b, n, t.UnixNano())
}

type field struct {
	number protowire.Number
	varint uint64
	bytes  []byte
	// encoded is the whole field, with its tag.
	encoded []byte
}

func (f field) time() time.Time {
	if f.varint == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(f.varint)).UTC()
}

// decoder keeps the first error, so that nested parts need no checks of their own.
type decoder struct{ err error }

func (d *decoder) fields(b []byte, visit func(field)) {
	for len(b) > 0 && d.err == nil {
		start := b
		number, kind, n := protowire.ConsumeTag(b)
		f := field{number: number}
		if n >= 0 {
			b = b[n:]
			switch kind {
			case protowire.VarintType:
				f.varint, n = protowire.ConsumeVarint(b)
			case protowire.BytesType:
				f.bytes, n = protowire.ConsumeBytes(b)
			default:
				n = protowire.ConsumeFieldValue(number, kind, b)
			}
		}
		if d.err = protowire.ParseError(n); d.err == nil {
			b = b[n:]
			f.encoded = start[:len(start)-len(b)]
			visit(f)
		}
	}
}

// texts reads a part whose fields are all text, numbered from 1.
func (d *decoder) texts(b []byte) (t [4]string) {
	d.fields(b, func(f field) {
		if int(f.number) <= len(t) {
			t[f.number-1] = string(f.bytes)
		}
	})
	return t
}

func (d *decoder) failure(b []byte) *Failure {
	var out Failure
	d.fields(b, func(f field) {
		switch f.number {
		case 1:
			out.Store = string(f.bytes)
		case 2:
			out.Processor = string(f.bytes)
		case 3:
			out.At = f.time()
		case 4:
			out.Attempts = int(f.varint)
		case 5:
			out.Status = int(f.varint)
		case 6:
			out.Error = string(f.bytes)
		case 7:
			out.Reply = append([]byte(nil), f.bytes...)
		default:
			out.Unknown = append(out.Unknown, f.encoded...)
		}
	})
	return &out
}
