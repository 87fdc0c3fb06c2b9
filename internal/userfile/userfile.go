// Package userfile looks at the files that users name, and words what went wrong with them.
package userfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

const wasmMagic = "\x00asm"

// WithoutPath returns the cause of a file's error, for a message that names the file itself.
func WithoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// IsWasm reports whether path is a regular file that starts as a Wasm module does.
func IsWasm(path string) bool {
	// Opening a pipe would wait for its writer.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	magic, _ := io.ReadAll(io.LimitReader(f, int64(len(wasmMagic))))
	return string(magic) == wasmMagic
}
