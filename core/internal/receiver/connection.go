package receiver

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"time"
)

const (
	// A stop waits lastCall for a request that is already on its way, or firstCall on a new connection.
	lastCall, firstCall = 50 * time.Millisecond, time.Second
	// lingerSilence is how long a caller may be silent while the rest of its request is thrown away.
	lingerSilence = 2 * time.Second
)

var errHeadersTooLarge = errors.New("the headers are too large")

// connection is served by one goroutine. Others only dismiss it, or close its socket.
type connection struct {
	server *Server
	socket net.Conn
	// stream is the socket, or TLS over it.
	stream net.Conn
	in     *bufio.Reader
	out    *bufio.Writer
	// ctx is that of the requests, and hungUp ends it.
	ctx    context.Context
	hungUp context.CancelFunc
	watch  hangUpWatch
	tls    *tls.ConnectionState

	// deadline reaches the socket only when a read does: most requests arrive in one.
	deadline time.Time
	// headerRoom is how many more bytes may be read.
	headerRoom int64

	mu sync.Mutex
	// idle is set while a stop need not wait for the connection.
	idle bool
	// grace is how long a stop waits for it even so.
	grace time.Duration
}

func newConnection(s *Server, socket net.Conn) *connection {
	c := &connection{server: s, socket: socket, stream: socket, grace: firstCall}
	c.ctx, c.hungUp = context.WithCancel(context.WithValue(context.Background(), http.LocalAddrContextKey, socket.LocalAddr()))
	return c
}

func (c *connection) serve() {
	defer c.socket.Close()
	defer c.hungUp()
	defer func() {
		if cause := recover(); cause != nil {
			c.server.Logger.Error("a request panicked, and its caller gets no answer", "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
		}
	}()
	if c.server.TLS != nil && !c.handshake() {
		return
	}
	c.in, c.out = bufio.NewReader(c), bufio.NewWriter(c.stream)
	w := &response{connection: c, header: http.Header{}}
	for wait := c.server.Limits.Header; c.awaitRequest(wait); wait = c.server.Limits.Idle {
		if !w.exchange() {
			c.linger()
			return
		}
		if c.tls != nil {
			_ = c.socket.SetWriteDeadline(time.Time{}) // TLS may write while it reads, to change keys.
		}
	}
	_ = c.stream.Close() // TLS says goodbye.
}

func (c *connection) handshake() bool {
	secure := tls.Server(c.socket, c.server.TLS)
	_ = c.socket.SetWriteDeadline(time.Now().Add(c.server.Limits.Header))
	c.setIdle(true, c.server.Limits.Header)
	err := secure.Handshake()
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		_, _ = io.WriteString(c.socket, "HTTP/1.0 400 Bad Request\r\n\r\nthis port takes HTTPS, not HTTP\n")
		c.linger()
	}
	if err != nil {
		// A health check that only connects is no news.
		if !errors.Is(err, io.EOF) {
			c.server.Logger.Warn("a TLS handshake failed", "caller", c.socket.RemoteAddr().String(), "error", err)
		}
		return false
	}
	state := secure.ConnectionState()
	c.stream, c.tls = secure, &state
	return true
}

// Read serves the buffer.
func (c *connection) Read(b []byte) (int, error) {
	if c.headerRoom <= 0 {
		return 0, errHeadersTooLarge
	}
	if !c.deadline.IsZero() {
		_ = c.socket.SetReadDeadline(c.deadline) // fails only on a closed connection, as the read then does
	}
	n, err := c.stream.Read(b)
	c.headerRoom -= int64(n)
	return n, err
}

// awaitRequest returns true once a request has begun to arrive.
func (c *connection) awaitRequest(wait time.Duration) bool {
	c.deadline, c.headerRoom = time.Time{}, int64(c.server.Limits.HeaderBytes+c.in.Size())
	c.setIdle(true, wait)
	first, err := c.in.Peek(1)
	// Some clients end a body with a line break that they do not count.
	for skipped := 0; err == nil && skipped < 4 && (first[0] == '\r' || first[0] == '\n'); skipped++ {
		_, _ = c.in.Discard(1)
		first, err = c.in.Peek(1)
	}
	c.setIdle(false, 0)
	return err == nil
}

// readRequest returns a request, or the status that refuses it, or neither if nobody is listening.
func (c *connection) readRequest() (*http.Request, int) {
	c.deadline = time.Now().Add(c.server.Limits.Header)
	r, err := http.ReadRequest(c.in)
	_, broken := errors.AsType[*net.OpError](err)
	switch {
	case err != nil && c.headerRoom <= 0:
		return nil, http.StatusRequestHeaderFieldsTooLarge
	case broken || err != nil && time.Now().After(c.deadline):
		return nil, 0
	case err != nil:
		return nil, http.StatusBadRequest
	}
	c.deadline, c.headerRoom = c.deadline.Add(c.server.Limits.Body), math.MaxInt64
	if status := judge(r); status != 0 {
		return nil, status
	}
	r.TLS = c.tls
	return r.WithContext(c.ctx), 0
}

// setIdle, if idle, also gives the next reads a time, which a stop may shorten.
func (c *connection) setIdle(idle bool, wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.idle = idle; !idle {
		c.grace = lastCall
		return
	}
	if c.server.stopping.Load() {
		wait = c.grace
	}
	_ = c.socket.SetReadDeadline(time.Now().Add(wait))
}

func (c *connection) dismiss() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.idle {
		_ = c.socket.SetReadDeadline(time.Now().Add(c.grace))
	}
}

// linger throws away what the caller is still sending. To close under it would reset the
// connection, and a caller who was refused a large body would never see the 503 or 413.
func (c *connection) linger() {
	for _, layer := range []net.Conn{c.stream, c.socket} {
		if half, ok := layer.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite() // fails only on a closed connection
		}
	}
	for end := time.Now().Add(c.server.Limits.Body); time.Now().Before(end); {
		c.setIdle(true, lingerSilence)
		// A caller that has sent anything at all in that time is not silent.
		if n, _ := io.CopyN(io.Discard, c.socket, 1<<20); n == 0 || c.server.stopping.Load() {
			return
		}
	}
}
