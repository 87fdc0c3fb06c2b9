package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// writeBack writes the changed pages in a range of a file to the disk, and no others.
func writeBack(file *os.File, offset, length int64) error {
	return os.NewSyscallError("sync_file_range", unix.SyncFileRange(int(file.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT))
}
