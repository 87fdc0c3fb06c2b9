package host

import (
	"io/fs"
	"syscall"
)

// stamp tells one version of a file from another without reading it. It survives a rename or a link.
type stamp struct {
	Inode    uint64 `json:"inode"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
}

func stampOf(info fs.FileInfo) stamp {
	return stamp{Inode: info.Sys().(*syscall.Stat_t).Ino, Size: info.Size(), Modified: info.ModTime().UnixNano()}
}
