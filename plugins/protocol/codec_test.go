package protocol

import (
	"bytes"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

var big = bytes.Repeat([]byte("0123456789abcdef"), large/16)

func TestCodecReadsAndWritesOrdinaryProtobuf(t *testing.T) {
	for _, want := range []proto.Message{
		&StoreRequest{Batch: 1, Records: [][]byte{[]byte("small")}},
		&StoreRequest{Batch: 2, Records: [][]byte{[]byte("a"), big, {}, []byte("b")}},
		&ConsumeResponse{Op: Op_OP_RECEIVE, Receipts: []uint64{7}, Unreadable: map[uint32]*Error{0: {Full: true}}, Records: [][]byte{big}},
		&StoreRequest{Batch: 3, Records: [][]byte{big[:40_000], big[1:2000]}},
		&DecideRequest{Answer: big},
		&DecideRequest{Delivery: &Delivery{Record: big}},
		&Record{Body: big},
	} {
		name := want.ProtoReflect().Descriptor().Name()
		data, err := newCodec().Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		got := want.ProtoReflect().New().Interface()
		if err := proto.Unmarshal(data.Materialize(), got); err != nil || !proto.Equal(got, want) {
			t.Errorf("%s is written wrongly: %v", name, err)
		}
		plain, err := proto.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		if err := newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(plain)}, got); err != nil || !proto.Equal(got, want) {
			t.Errorf("%s is read wrongly: %v", name, err)
		}
		if newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(plain[:len(plain)-1])}, got) == nil {
			t.Errorf("%s is read though it is cut short", name)
		}
	}
}

func TestCodecDoesNotCopyALargeRecordToSendIt(t *testing.T) {
	data, err := newCodec().Marshal(&StoreRequest{Records: [][]byte{big}})
	if err != nil || &data[len(data)-1].ReadOnlyData()[0] != &big[0] {
		t.Errorf("the record was copied: %v", err)
	}
}
