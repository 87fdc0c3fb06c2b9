package track

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"time"
)

// A segment's index says which blocks of its log may have a term. All numbers are big-endian:
//
//	indexMark      4 bytes, of which the last is the format's version
//	first, last    8 bytes each: the times of the log's earliest and latest entries, in microseconds
//	log size       4 bytes
//	buckets        4 bytes: their number. Each has an equal share of the terms' range.
//	checksum       4 bytes: the CRC-32C of the above
//	directory      for each bucket, 4 bytes each: its offset, its size and its checksum
//	postings       8 bytes each, sorted
//
// So a look-up reads two small pieces of each index, and none is kept in memory.

const (
	indexMark         = "\xe5TI\x01"
	indexHeader       = len(indexMark) + 28
	slotSize          = 12
	postingSize       = 8
	postingsPerBucket = 128
)

// term is the hash of a name. Two names may share one, so a look-up compares the entries that it reads.
type term uint32

// gapTerm finds the entries of the kind gap.
const gapTerm term = 0

// termOf gives a name one term for its frequent events and one for the rest, so that a million
// failed attempts do not hide the one event that says where the message went. The two are neighbours,
// so that one bucket almost always has both.
func termOf(n name, frequent bool) term {
	t := term(crc32.Checksum(n, castagnoli))
	if frequent {
		return t ^ 1
	}
	return t
}

func isFrequent(k Kind) bool { return k == Failed || k == Repeat }

// posting is a term, and below that the offset of a block.
type posting uint64

func postingOf(t term, offset int64) posting { return posting(t)<<32 | posting(offset) }
func (p posting) term() term                 { return term(p >> 32) }
func (p posting) offset() int64              { return int64(uint32(p)) }

// summary is what an index's header says.
type summary struct {
	// first and last are zero while the log has no entry.
	first, last time.Time
	logSize     int64
	buckets     uint32
}

func (s summary) bucketOf(t term) uint32 { return uint32(uint64(t) * uint64(s.buckets) >> 32) }

// bucketChecksum covers the bucket's number, so that a slot of zeros does not pass for an empty bucket.
func bucketChecksum(bucket uint32, postings []byte) uint32 {
	return crc32.Update(bucket+1, castagnoli, postings)
}

// encodeIndex leaves the postings as they are, since a look-up may be reading them. It sets s.buckets.
func encodeIndex(s *summary, postings []posting) []byte {
	sorted := slices.Clone(postings)
	slices.Sort(sorted)
	s.buckets = uint32(len(sorted)/postingsPerBucket + 1)

	start := indexHeader + int(s.buckets)*slotSize
	index := make([]byte, start, start+len(sorted)*postingSize)
	// The header and the directory fill the start, while the postings are appended behind it.
	head := append(index[:0], indexMark...)
	head = binary.BigEndian.AppendUint64(head, uint64(s.first.UnixMicro()))
	head = binary.BigEndian.AppendUint64(head, uint64(s.last.UnixMicro()))
	head = binary.BigEndian.AppendUint32(head, uint32(s.logSize))
	head = binary.BigEndian.AppendUint32(head, s.buckets)
	head = binary.BigEndian.AppendUint32(head, crc32.Checksum(head, castagnoli))
	for bucket := range s.buckets {
		offset := len(index)
		for len(sorted) > 0 && s.bucketOf(sorted[0].term()) == bucket {
			index = binary.BigEndian.AppendUint64(index, uint64(sorted[0]))
			sorted = sorted[1:]
		}
		head = binary.BigEndian.AppendUint32(head, uint32(offset))
		head = binary.BigEndian.AppendUint32(head, uint32(len(index)-offset))
		head = binary.BigEndian.AppendUint32(head, bucketChecksum(bucket, index[offset:]))
	}
	return index
}

func readSummary(index io.ReaderAt) (summary, error) {
	var header [indexHeader]byte
	if _, err := index.ReadAt(header[:], 0); err != nil {
		return summary{}, err
	}
	fields, marked := bytes.CutPrefix(header[:], []byte(indexMark))
	if !marked || crc32.Checksum(header[:indexHeader-4], castagnoli) != binary.BigEndian.Uint32(fields[24:]) {
		return summary{}, errDamaged
	}
	return summary{
		first:   time.UnixMicro(int64(binary.BigEndian.Uint64(fields))).UTC(),
		last:    time.UnixMicro(int64(binary.BigEndian.Uint64(fields[8:]))).UTC(),
		logSize: int64(binary.BigEndian.Uint32(fields[16:])),
		buckets: binary.BigEndian.Uint32(fields[20:]),
	}, nil
}

// indexReader keeps its buffer from one bucket to the next.
type indexReader struct{ postings []byte }

// find visits the postings of each of some terms, in the order of their blocks. A damaged bucket does not end it.
func (r *indexReader) find(index io.ReaderAt, s summary, sorted []term, visit func(posting)) (firstErr error) {
	var err error
	for i, t := range sorted {
		if i == 0 || s.bucketOf(t) != s.bucketOf(sorted[i-1]) {
			err = r.readBucket(index, s.bucketOf(t))
		}
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		for rest := r.postings; len(rest) > 0; rest = rest[postingSize:] {
			if p := posting(binary.BigEndian.Uint64(rest)); p.term() == t {
				visit(p)
			}
		}
	}
	return firstErr
}

func (r *indexReader) readBucket(index io.ReaderAt, bucket uint32) error {
	var slot [slotSize]byte
	if _, err := index.ReadAt(slot[:], int64(indexHeader)+int64(bucket)*slotSize); err != nil {
		return err
	}
	offset := binary.BigEndian.Uint32(slot[:])
	size := binary.BigEndian.Uint32(slot[4:])
	if size > maxSegment || size%postingSize != 0 {
		return errDamaged
	}
	r.postings = slices.Grow(r.postings[:0], int(size))[:size]
	if _, err := index.ReadAt(r.postings, int64(offset)); err != nil && size > 0 {
		return err
	}
	if bucketChecksum(bucket, r.postings) != binary.BigEndian.Uint32(slot[8:]) {
		return errDamaged
	}
	return nil
}
