package listener

import (
	"net"
	"os"
	"sync"
	"time"
)

const (
	// watchAfter is how long a handler runs before its caller is watched for a hang-up. Most have ended
	// by then. So a caller that closes its sending half and waits, as nc does, still gets a quick answer.
	watchAfter = 200 * time.Millisecond
	// deadlineSlack is how much too early a deadline may be before it is worth moving.
	deadlineSlack = 100 * time.Millisecond
)

// lazyConn saves work that net/http's Server does for each request, and that few requests need. The
// Server moves a deadline eight times, and starts a read of one byte to see the caller hang up. Here
// a deadline reaches the socket only with a read or a write, and that one read waits for watchAfter.
type lazyConn struct {
	net.Conn
	// framed is set before the first read if the connection is for HTTP/2, where a read of one byte is part of a frame.
	framed bool
	// moved wakes the read that waits for watchAfter, and timer ends its wait.
	moved chan struct{}
	timer *time.Timer

	mu          sync.Mutex
	read, write deadline
	// reading is set while a read is in the socket.
	reading bool
}

// deadline is what has been asked for, and what the socket has.
type deadline struct{ wanted, applied time.Time }

// apply gives the socket a time, unless it has nearly that one.
func (d *deadline) apply(at time.Time, set func(time.Time) error) {
	early := at.Sub(d.applied)
	if early < 0 || early > deadlineSlack {
		d.applied = at
		_ = set(at) // fails only on a closed connection, as the read or write then does
	}
}

func newLazyConn(conn net.Conn) *lazyConn {
	timer := time.NewTimer(watchAfter)
	timer.Stop()
	return &lazyConn{Conn: conn, moved: make(chan struct{}, 1), timer: timer}
}

func (l *lazyConn) SetDeadline(at time.Time) error {
	_ = l.SetReadDeadline(at)
	return l.SetWriteDeadline(at)
}

func (l *lazyConn) SetReadDeadline(at time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.read.wanted = at
	if l.reading {
		l.read.apply(at, l.Conn.SetReadDeadline)
	} else if !at.IsZero() {
		select {
		case l.moved <- struct{}{}:
		default:
		}
	}
	return nil
}

// SetWriteDeadline does not reach a write that has begun.
func (l *lazyConn) SetWriteDeadline(at time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.write.wanted = at
	return nil
}

func (l *lazyConn) Write(b []byte) (int, error) {
	l.mu.Lock()
	at := l.write.wanted
	if at.IsZero() {
		// net/http would wait for ever for a caller to take what it writes by itself.
		at = time.Now().Add(Patience)
	}
	l.write.apply(at, l.Conn.SetWriteDeadline)
	l.mu.Unlock()
	return l.Conn.Write(b)
}

// liftWriteDeadline takes the last write's deadline off the socket.
func (l *lazyConn) liftWriteDeadline() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.write.apply(time.Time{}, l.Conn.SetWriteDeadline)
}

func (l *lazyConn) Read(b []byte) (int, error) {
	if len(b) == 1 && !l.framed {
		calledOff := l.awaitWatch()
		if calledOff {
			return 0, os.ErrDeadlineExceeded
		}
	}
	l.mu.Lock()
	l.reading = true
	l.read.apply(l.read.wanted, l.Conn.SetReadDeadline)
	l.mu.Unlock()

	n, err := l.Conn.Read(b)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.reading = false
	return n, err
}

// awaitWatch holds up a read that has no deadline, until it gets one or watchAfter has passed.
// It reports whether the deadline has passed, which is how the Server calls that read off.
func (l *lazyConn) awaitWatch() bool {
	select {
	case <-l.moved: // That was for an earlier read.
	default:
	}
	if l.readDeadline().IsZero() {
		l.timer.Reset(watchAfter)
		select {
		case <-l.moved:
		case <-l.timer.C:
		}
		l.timer.Stop()
	}
	at := l.readDeadline()
	return !at.IsZero() && time.Until(at) <= 0
}

func (l *lazyConn) readDeadline() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.read.wanted
}
