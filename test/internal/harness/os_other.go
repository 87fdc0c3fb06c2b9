//go:build !linux

package harness

import (
	"net"
	"syscall"
)

func dieWithParent() *syscall.SysProcAttr { return nil }

// ReservePort returns a loopback address that is free now. Only Linux can also hold it.
func ReservePort() (addr string, release func(), err error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	return l.Addr().String(), func() {}, l.Close()
}
