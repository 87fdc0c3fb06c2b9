package endpoint

import "golang.org/x/sys/unix"

// unsent is how many of a socket's bytes the other side has not confirmed.
func unsent(fd int) (int, error) { return unix.IoctlGetInt(fd, unix.SIOCOUTQ) }
