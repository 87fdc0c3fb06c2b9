// Package wasmabi holds the numbers and the list encoding that the Wasm host and the Go guest
// share. docs/wasm-abi.md is the contract: within a version, nothing here changes its meaning.
package wasmabi

import (
	"encoding/binary"
	"errors"
)

// The statuses that an export returns.
const (
	OK     = 0
	Failed = 1
)

// What the import get can fetch.
const (
	GetParams        = 1
	GetID            = 2
	GetMethod        = 3
	GetTo            = 4
	GetHeader        = 5
	GetHeaderNames   = 6
	GetProperty      = 7
	GetAxis2Property = 8
	GetBody          = 9
	GetText          = 10
	GetXPath         = 11
	GetJSONPath      = 12
	GetLastAction    = 13
	GetLastError     = 14
	GetLastCode      = 15
	GetLastReply     = 16
	GetLastHeaders   = 17
	GetFailures      = 18
)

// What the import change can do.
const (
	SetBody          = 1
	SetHeader        = 2
	RemoveHeader     = 3
	SetProperty      = 4
	RemoveProperty   = 5
	SetAxis2Property = 6
	Stop             = 7
	Respond          = 8
)

// Append adds items to a list: each is its length in four bytes, little-endian, and then its bytes.
func Append(list []byte, items ...string) []byte {
	for _, item := range items {
		list = append(binary.LittleEndian.AppendUint32(list, uint32(len(item))), item...)
	}
	return list
}

// Split returns copies of a list's items.
func Split(list []byte) ([]string, error) {
	var items []string
	for len(list) > 0 {
		if len(list) < 4 || uint64(binary.LittleEndian.Uint32(list)) > uint64(len(list)-4) {
			return nil, errors.New("a list is cut short")
		}
		end := 4 + int(binary.LittleEndian.Uint32(list))
		items, list = append(items, string(list[4:end])), list[end:]
	}
	return items, nil
}

// AppendMap adds each name, followed by its value.
func AppendMap(list []byte, m map[string]string) []byte {
	for name, value := range m {
		list = Append(list, name, value)
	}
	return list
}

// Map reads items that are names and values in turn.
func Map(items []string) (map[string]string, error) {
	if len(items)%2 != 0 {
		return nil, errors.New("a list ends with a name that has no value")
	}
	m := make(map[string]string, len(items)/2)
	for i := 0; i < len(items); i += 2 {
		m[items[i]] = items[i+1]
	}
	return m, nil
}
