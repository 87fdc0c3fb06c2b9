package badger

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
)

// CONFIRMED has the number of the last commit that a caller may have been told about. A log that ends
// before it has lost confirmed writes; one that ends after it has at most a torn last write.
//
// It is written after each commit's sync and before the answer, but synced only now and then: a third
// sync for each commit would cost much and protect no message. So it is exact after a kill, and up to
// a second behind after a power cut. It is never ahead.
//
//	format:1 number:8 CRC-32:4
const (
	confirmedFile = "CONFIRMED"
	confirmedLen  = 1 + 8 + 4
)

func encodeConfirmed(number uint64) []byte {
	b := binary.BigEndian.AppendUint64([]byte{formatVersion}, number)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

func decodeConfirmed(b []byte) (format int, number uint64, ok bool) {
	if len(b) != confirmedLen || crc32.ChecksumIEEE(b[:9]) != binary.BigEndian.Uint32(b[9:]) {
		return 0, 0, false
	}
	return int(b[0]), binary.BigEndian.Uint64(b[1:]), true
}

// confirmedCommit is the open file.
type confirmedCommit struct{ *os.File }

func openConfirmed(dir string) (confirmedCommit, error) {
	f, err := os.OpenFile(filepath.Join(dir, confirmedFile), os.O_WRONLY, 0)
	return confirmedCommit{f}, err
}

// write stays within one sector, which a disk writes whole or not at all.
func (c confirmedCommit) write(number uint64) error {
	_, err := c.WriteAt(encodeConfirmed(number), 0)
	return err
}
