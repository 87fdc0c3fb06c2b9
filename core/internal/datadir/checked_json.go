package datadir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
)

// This file writes JSON objects that end in a checksum, for the small files of a data
// directory. One changed letter in a name is still valid JSON, and would otherwise go unnoticed.

// ErrChecksum says that a file has been changed since it was written.
var ErrChecksum = errors.New("it fails its checksum")

const member = ",\n  \"checksum\": "

func withChecksum(members []byte) []byte {
	return fmt.Appendf(bytes.Clone(members), "%s\"%08x\"\n}\n", member, crc32.ChecksumIEEE(members))
}

// MarshalChecked takes a struct with at least one field. The result is still JSON, so that an earlier release
// can read its version and say that it is newer.
func MarshalChecked(object any) ([]byte, error) {
	data, err := json.MarshalIndent(object, "", "  ")
	if err != nil {
		return nil, err
	}
	return withChecksum(bytes.TrimSuffix(data, []byte("\n}"))), nil
}

// UnmarshalChecked reports whether the object had a checksum. The caller refuses one that had none, unless
// its version is from before checksums.
func UnmarshalChecked(data []byte, object any) (checked bool, err error) {
	end := bytes.LastIndex(data, []byte(member))
	checked = end >= 0
	if checked && !bytes.Equal(data, withChecksum(data[:end])) {
		return true, ErrChecksum
	}
	return checked, json.Unmarshal(data, object)
}
