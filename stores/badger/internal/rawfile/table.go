package rawfile

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/dgraph-io/badger/v4/fb"
)

// A table is blocks of sorted entries, and an index of the blocks:
//
//	table:  block... index index length:4 checksum
//	block:  entry... each entry's offset:4... their count:4 checksum
//	entry:  bytes shared with the block's first key:2 other bytes:2 those bytes flags:1 user flags:1 expiry:varint value
//
// A checksum is a protocol buffer with the CRC-32C, and then that buffer's length:4.
const (
	numberLen = 4
	// checksumTag starts the buffer, which is empty if the CRC is 0.
	checksumTag = 0x10
)

// Table is the intact blocks of a table file, in order.
type Table struct {
	blocks [][]byte
	// Damaged is set if any part of the file fails its checksum.
	Damaged bool
}

// ReadTable takes a whole file, which the table shares memory with.
func ReadTable(data []byte) Table {
	index, intact := tableIndex(data)
	if !intact {
		return Table{blocks: searchBlocks(data), Damaged: true}
	}
	var t Table
	var place fb.BlockOffset
	for i := range index.OffsetsLength() {
		index.Offsets(&place, i)
		block, intact := checkedBlock(data[place.Offset() : place.Offset()+place.Len()])
		if intact {
			t.blocks = append(t.blocks, block)
		} else {
			t.Damaged = true
		}
	}
	return t
}

// cutNumber takes a big-endian number off the end.
func cutNumber(data []byte) (rest []byte, number int, ok bool) {
	end := len(data) - numberLen
	if end < 0 {
		return nil, 0, false
	}
	// Each of a table's numbers counts something that lies before it.
	value := binary.BigEndian.Uint32(data[end:])
	return data[:end], int(value), uint64(value) <= uint64(end)
}

// cutChecksum takes a checksum off the end.
func cutChecksum(data []byte) (rest []byte, sum uint64, ok bool) {
	rest, length, ok := cutNumber(data)
	if !ok || length == 0 {
		return rest, 0, ok
	}
	buffer := rest[len(rest)-length:]
	if buffer[0] != checksumTag {
		return nil, 0, false
	}
	sum, n := binary.Uvarint(buffer[1:])
	return rest[:len(rest)-length], sum, n == length-1
}

func tableIndex(data []byte) (*fb.TableIndex, bool) {
	rest, sum, ok := cutChecksum(data)
	if !ok {
		return nil, false
	}
	rest, length, ok := cutNumber(rest)
	if !ok || length == 0 {
		return nil, false
	}
	index := rest[len(rest)-length:]
	if uint64(crc32.Checksum(index, castagnoli)) != sum {
		return nil, false
	}
	return fb.GetRootAsTableIndex(index, 0), true
}

// checkedBlock returns a block without its checksum.
func checkedBlock(data []byte) ([]byte, bool) {
	block, sum, ok := cutChecksum(data)
	return block, ok && len(block) > 0 && uint64(crc32.Checksum(block, castagnoli)) == sum
}

// searchBlocks finds the blocks without an index, by the shape of their ends.
func searchBlocks(data []byte) (blocks [][]byte) {
	// A block starts where the last intact one ended, or after something that looked like an end.
	starts := []int{0}
	const remembered = 4
	for end := range len(data) + 1 {
		if !looksLikeBlockEnd(data[:end]) {
			continue
		}
		for _, start := range starts {
			block, intact := checkedBlock(data[start:end])
			if intact {
				blocks = append(blocks, block)
				starts = nil
				break
			}
		}
		starts = append(starts[max(len(starts)-remembered, 0):], end)
	}
	return blocks
}

func looksLikeBlockEnd(data []byte) bool {
	rest, sum, ok := cutChecksum(data)
	if !ok || sum == 0 {
		return false
	}
	rest, count, ok := cutNumber(rest)
	offsets := len(rest) - count*numberLen
	return ok && count > 0 && offsets > 0 && binary.NativeEndian.Uint32(rest[offsets:]) == 0
}

// Blocks is the number of intact blocks.
func (t Table) Blocks() int { return len(t.blocks) }

// Entries returns the entries of one block.
func (t Table) Entries(block int) []Entry {
	var d blockDecoder
	return d.decode(t.blocks[block])
}

// blockDecoder uses its memory again for each block.
type blockDecoder struct {
	entries []Entry
	keys    []byte
}

// decode stops at an entry that makes no sense, which a block that passed its checksum does not have.
func (d *blockDecoder) decode(block []byte) []Entry {
	d.entries = d.entries[:0]
	d.keys = d.keys[:0]
	rest, count, ok := cutNumber(block)
	if !ok || count*numberLen > len(rest) {
		return nil
	}
	body := rest[:len(rest)-count*numberLen]
	offsets := rest[len(body):]
	var firstKey []byte
	for i := range count {
		start := int(binary.NativeEndian.Uint32(offsets[i*numberLen:]))
		end := len(body)
		if i+1 < count {
			end = int(binary.NativeEndian.Uint32(offsets[(i+1)*numberLen:]))
		}
		if start+4 > end || end > len(body) {
			break
		}
		shared := int(binary.NativeEndian.Uint16(body[start:]))
		keyEnd := start + 4 + int(binary.NativeEndian.Uint16(body[start+2:]))
		if shared > len(firstKey) || keyEnd+2 > end {
			break
		}
		keyStart := len(d.keys)
		d.keys = append(d.keys, firstKey[:shared]...)
		d.keys = append(d.keys, body[start+4:keyEnd]...)
		key := d.keys[keyStart:]
		expiry, n := binary.Uvarint(body[keyEnd+2 : end])
		if len(key) <= versionLen || n <= 0 {
			break
		}
		if i == 0 {
			firstKey = key
		}
		e := Entry{flags: body[keyEnd], ExpiresAt: expiry, Value: body[keyEnd+2+n : end]}
		e.setKey(key)
		d.entries = append(d.entries, e)
	}
	return d.entries
}
