package track

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
)

// A segment's log is a row of blocks. Each stands alone, so damage costs only the blocks that it touches:
//
//	blockMark     3 bytes, of which the last is the format's version
//	length        4 bytes, big-endian: that of the content
//	checksum      4 bytes, big-endian: the content's CRC-32C
//	content       entries, compressed as an S2 block

const (
	blockMark   = "\xe5T\x01"
	blockHeader = len(blockMark) + 8
	// A block ends with the entry that takes it to blockTarget, so it is well below maxBlock.
	blockTarget = 32 << 10
	maxBlock    = 64 << 10
)

var errDamaged = errors.New("it is damaged")

func appendBlock(b, entries []byte) []byte {
	b = slices.Grow(b, blockHeader+s2.MaxEncodedLen(len(entries)))
	content := s2.EncodeBetter(b[len(b)+blockHeader:cap(b)], entries)
	b = append(b, blockMark...)
	b = binary.BigEndian.AppendUint32(b, uint32(len(content)))
	b = binary.BigEndian.AppendUint32(b, crc32.Checksum(content, castagnoli))
	return append(b, content...)
}

// blockReader keeps its buffers from one block to the next.
type blockReader struct{ content, entries []byte }

// read returns the entries of the block at an offset, which last until the next call, and the block's size.
func (r *blockReader) read(log io.ReaderAt, offset int64) (entries []byte, size int, err error) {
	var header [blockHeader]byte
	if _, err := log.ReadAt(header[:], offset); err != nil {
		return nil, 0, err
	}
	fields, marked := bytes.CutPrefix(header[:], []byte(blockMark))
	length := binary.BigEndian.Uint32(fields)
	if !marked || length > maxBlock {
		return nil, 0, errDamaged
	}
	r.content = slices.Grow(r.content[:0], int(length))[:length]
	if _, err := log.ReadAt(r.content, offset+int64(blockHeader)); err != nil {
		return nil, 0, err
	}
	unpacked, err := s2.DecodedLen(r.content)
	if err != nil || unpacked > maxBlock || crc32.Checksum(r.content, castagnoli) != binary.BigEndian.Uint32(fields[4:]) {
		return nil, 0, errDamaged
	}
	r.entries, err = s2.Decode(r.entries[:cap(r.entries)], r.content)
	return r.entries, blockHeader + int(length), err
}

// eachBlock visits the readable blocks of a log, and reports whether there was nothing else in it.
func eachBlock(log []byte, visit func(offset int64, entries []byte)) (whole bool) {
	var reader blockReader
	source := bytes.NewReader(log)
	whole = true
	for offset := 0; offset < len(log); {
		entries, size, err := reader.read(source, int64(offset))
		if err == nil {
			visit(int64(offset), entries)
			offset += size
			continue
		}
		whole = false
		skipped := bytes.Index(log[offset+1:], []byte(blockMark))
		if skipped < 0 {
			break
		}
		offset += 1 + skipped
	}
	return whole
}
