package endpoint

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// socket is a TCP connection to a backend or its proxy, with what only the kernel knows about it.
type socket struct {
	net.Conn
	raw syscall.RawConn
	// received and sent count the bytes that have been read and written.
	received, sent atomic.Int64
	// arrived is the most of sent that the backend's machine is known to have.
	arrived atomic.Int64
	// closed is closed, and release called, at the first Close.
	closed  chan struct{}
	release func()
	once    sync.Once
}

func newSocket(conn *net.TCPConn, release func()) (*socket, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		_ = conn.Close()
		release()
		return nil, err
	}
	return &socket{Conn: conn, raw: raw, closed: make(chan struct{}), release: release}, nil
}

// socketBelow returns the socket of a TLS connection, which may run inside another to a proxy.
func socketBelow(secure *tls.Conn) *socket {
	outer, isNested := secure.NetConn().(*tls.Conn)
	if isNested {
		return socketBelow(outer)
	}
	return secure.NetConn().(*socket)
}

func (s *socket) Read(b []byte) (int, error) {
	n, err := s.Conn.Read(b)
	s.received.Add(int64(n))
	return n, err
}

func (s *socket) Write(b []byte) (int, error) {
	n, err := s.Conn.Write(b)
	s.sent.Add(int64(n))
	return n, err
}

func (s *socket) Close() error {
	_ = s.noteArrived() // The kernel cannot be asked afterwards.
	err := s.Conn.Close()
	s.once.Do(func() {
		close(s.closed)
		s.release()
	})
	return err
}

func (s *socket) isClosed() bool {
	select {
	case <-s.closed:
		return true
	default:
		return false
	}
}

// isQuiet reports whether the backend has neither closed an idle connection nor written to it.
// net/http notices both, but on a goroutine that may not have run yet.
func (s *socket) isQuiet() bool {
	quiet := false
	_ = s.raw.Control(func(fd uintptr) { // If it fails, quiet stays false.
		var one [1]byte
		_, _, err := syscall.Recvfrom(int(fd), one[:], syscall.MSG_PEEK)
		quiet = errors.Is(err, syscall.EAGAIN)
	})
	return quiet
}

// unsent is how many written bytes the backend's machine has not confirmed. It fails if those can no longer arrive.
func (s *socket) unsent() (n int, err error) {
	closed := s.raw.Control(func(fd uintptr) {
		n, err = unsent(int(fd))
		if n > 0 {
			_, err = syscall.Write(int(fd), nil)
		}
	})
	return n, cmp.Or(closed, err)
}

// noteArrived brings arrived up to date. It fails if the rest can no longer arrive.
func (s *socket) noteArrived() error {
	sent := s.sent.Load()
	unsent, err := s.unsent()
	if err != nil && unsent <= 0 {
		return err
	}
	for known := s.arrived.Load(); known < sent-int64(unsent); known = s.arrived.Load() {
		s.arrived.CompareAndSwap(known, sent-int64(unsent))
	}
	return err
}

// awaitArrival returns nil once the backend's machine has the first n bytes that were written.
func (s *socket) awaitArrival(ctx context.Context, n int64) error {
	for {
		err := s.noteArrived()
		if s.arrived.Load() >= n {
			return nil
		}
		if err != nil {
			return err
		}
		select {
		case <-time.After(receiptPoll):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
