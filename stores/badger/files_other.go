//go:build !linux

package badger

import "os"

func useSmallPages(string, int64) {}

func allocate(path string, size int64) error { return os.WriteFile(path, make([]byte, size), 0o600) }
