package protocol

import (
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	bulkField = 15
	// large is the largest buffer that is pooled.
	large = 1 << 20
)

// pool has a size for every batch. gRPC's own has none between 32 KiB and 1 MiB, and clears the
// whole of a buffer for each use.
var pool = mem.NewTieredBufferPool(2<<10, 8<<10, 16<<10, 32<<10, 64<<10, 128<<10, 256<<10, 512<<10, large)

// codec writes ordinary protobuf, but does not copy the bulk field out of a message that it reads, nor
// into a large one that it writes. That saves two whole copies of a large record. Bulk bytes that were sent must not change.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(grpcproto.Name)} }

// bulk returns a message's bulk field, or nil.
func bulk(v any) (protoreflect.Message, protoreflect.FieldDescriptor) {
	if m, ok := v.(proto.Message); ok {
		message := m.ProtoReflect()
		if f := message.Descriptor().Fields().ByNumber(bulkField); f != nil && f.Kind() == protoreflect.BytesKind {
			return message, f
		}
	}
	return nil, nil
}

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	message, field := bulk(v)
	if field == nil {
		return c.CodecV2.Marshal(v)
	}
	if size := proto.Size(message.Interface()); mem.IsBelowBufferPoolingThreshold(size) {
		return c.CodecV2.Marshal(v)
	} else if size <= large {
		buffer := pool.Get(size)
		_, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend((*buffer)[:0], message.Interface())
		return mem.BufferSlice{mem.NewBuffer(buffer, pool)}, err
	}
	rest := message.New()
	for f, value := range message.Range {
		if f != field {
			rest.Set(f, value)
		}
	}
	out, err := c.CodecV2.Marshal(rest.Interface())
	if err != nil {
		return nil, err
	}
	add := func(part []byte) {
		head := protowire.AppendVarint(protowire.AppendTag(nil, bulkField, protowire.BytesType), uint64(len(part)))
		out = append(out, mem.SliceBuffer(head), mem.SliceBuffer(part))
	}
	if value := message.Get(field); field.IsList() {
		for i := range value.List().Len() {
			add(value.List().Get(i).Bytes())
		}
	} else {
		add(value.Bytes())
	}
	return out, nil
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	message, field := bulk(v)
	if field == nil || mem.IsBelowBufferPoolingThreshold(data.Len()) {
		return c.CodecV2.Unmarshal(data, v)
	}
	proto.Reset(message.Interface())
	var rest []byte
	for b := data.Materialize(); len(b) > 0; {
		number, kind, n := protowire.ConsumeField(b)
		if n < 0 {
			return protowire.ParseError(n)
		}
		if number == bulkField && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(b)
			part, _ := protowire.ConsumeBytes(b[tag:n:n])
			if field.IsList() {
				message.Mutable(field).List().Append(protoreflect.ValueOfBytes(part))
			} else {
				message.Set(field, protoreflect.ValueOfBytes(part))
			}
		} else {
			rest = append(rest, b[:n]...)
		}
		b = b[n:]
	}
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(rest, message.Interface())
}
