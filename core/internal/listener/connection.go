package listener

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/esb/esb/internal/rawhead"
	"github.com/esb/esb/internal/units"
)

const (
	// lingerSilence is how long a caller may be silent while the rest of its request is thrown away.
	lingerSilence = 2 * time.Second
	// maxKeptHead is maxHeader, with room for the punctuation that is not counted in that.
	maxKeptHead = maxHeader + 16<<10
)

// connection is a caller's connection as net/http's Server sees it. It does its own TLS, so that it
// can see the head of each request. It also drains what a refused caller still sends.
type connection struct {
	// lazyConn is over the socket, or over TLS over that.
	*lazyConn
	socket net.Conn
	port   *Port

	// ctx ends when the caller is seen to have hung up.
	ctx    context.Context
	hungUp context.CancelFunc

	handshake    sync.Once
	handshakeErr error
	// tls is nil for plain HTTP. It is set before the first byte is read.
	tls *tls.ConnectionState
	// handled is set once the current request has reached a handler, or has been recorded without one.
	handled atomic.Bool

	mu    sync.Mutex
	state http.ConnState
	since time.Time
	// head is what has come since the last answer, up to an empty line. That is the head of the
	// current request, unless the caller sent that before it had its last answer.
	head rawhead.Head
	// isHTTP2 is set at the first such request, after which no head is kept.
	isHTTP2 bool
}

func newConnection(p *Port, socket net.Conn) *connection {
	stream := socket
	if p.secure != nil {
		stream = tls.Server(socket, p.secure)
	}
	return &connection{lazyConn: newLazyConn(stream), socket: socket, port: p}
}

// connectionKey finds a request's connection in its context.
type connectionKey struct{}

func connectionOf(r *http.Request) *connection {
	return r.Context().Value(connectionKey{}).(*connection)
}

// attach returns the context that the connection's requests start from.
func (c *connection) attach(ctx context.Context) context.Context {
	ctx = context.WithValue(ctx, connectionKey{}, c)
	c.ctx, c.hungUp = context.WithCancel(context.WithValue(ctx, http.LocalAddrContextKey, c.LocalAddr()))
	return ctx
}

func (c *connection) setState(state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state = state
	if state == http.StateIdle && !c.isHTTP2 {
		c.handled.Store(false)
	}
	if state != http.StateActive {
		c.since = time.Now()
	}
}

// currentState also says since when a connection that is not active has been so.
func (c *connection) currentState() (http.ConnState, time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state, c.since
}

func (c *connection) Read(b []byte) (int, error) {
	c.handshake.Do(c.shakeHands)
	if c.handshakeErr != nil {
		return 0, io.EOF // It has been logged, and net/http is to answer nothing.
	}
	n, err := c.lazyConn.Read(b)
	if n > 0 {
		c.noteRead(b[:n])
	} else if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.hungUp()
	}
	return n, err
}

func (c *connection) noteRead(b []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isHTTP2 {
		c.head.Add(b[:min(len(b), maxKeptHead-c.head.Len())])
	}
}

func (c *connection) shakeHands() {
	secure, ok := c.Conn.(*tls.Conn)
	if !ok {
		return
	}
	// The deadlines fail only on a closed connection, as the handshake then does.
	_ = c.socket.SetDeadline(time.Now().Add(headerTimeout))
	err := secure.Handshake()
	c.handshakeErr = err
	if err == nil {
		_ = c.socket.SetDeadline(time.Time{})
		c.tls = new(secure.ConnectionState())
		c.framed = c.tls.NegotiatedProtocol == "h2"
		return
	}
	plain, isPlain := errors.AsType[tls.RecordHeaderError](err)
	if isPlain && plain.Conn != nil {
		answer := []byte(plainAnswer(http.StatusBadRequest, "this port takes HTTPS, not HTTP"))
		c.recordOwnAnswer(answer)
		_, _ = c.socket.Write(answer)
		c.linger()
	}
	// A health check that only connects is no news, nor is a connection that esb has closed.
	if !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
		c.port.logger.Warn("a TLS handshake failed", "caller", c.RemoteAddr().String(), "error", err)
	}
}

// These are how two answers begin that net/http writes by itself.
var (
	continueAnswer = []byte("HTTP/1.1 100 ")
	tooLargeAnswer = []byte("HTTP/1.1 431 ")
)

func (c *connection) Write(b []byte) (int, error) {
	if c.tls != nil {
		defer c.liftWriteDeadline() // TLS may write while it reads, to change keys.
	}
	c.mu.Lock()
	overLimit := c.head.Len() > maxHeader && !c.head.Complete()
	if !bytes.HasPrefix(b, continueAnswer) {
		c.head.Reset()
	}
	c.mu.Unlock()
	if overLimit && bytes.HasPrefix(b, tooLargeAnswer) {
		// net/http's text does not name the limit, and cannot be chosen.
		answer := []byte(plainAnswer(http.StatusRequestHeaderFieldsTooLarge, headerTooLarge))
		c.recordOwnAnswer(answer)
		_, err := c.lazyConn.Write(answer)
		return len(b), err
	}
	c.recordOwnAnswer(b)
	return c.lazyConn.Write(b)
}

var headerTooLarge = "the headers are larger than " + units.Size(maxHeader)

// plainAnswer is a whole answer, after which the connection closes.
func plainAnswer(status int, reason string) string {
	const form = "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n"
	return fmt.Sprintf(form, status, http.StatusText(status), len(reason)+1, reason)
}

// sentHeader is the current request's header as it was sent, or nil if that is not known.
func (c *connection) sentHeader() http.Header {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.head.Header()
}

// Close is called by net/http, on the connection's own goroutine unless the connection is idle.
func (c *connection) Close() error {
	state, _ := c.currentState()
	if state == http.StateActive && !c.speaksHTTP2() {
		c.linger()
	}
	err := c.Conn.Close()
	c.port.callers.remove(c)
	return err
}

func (c *connection) speaksHTTP2() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isHTTP2
}

func (c *connection) noteHTTP2() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isHTTP2 = true
}

// cut closes the connection at once, from any goroutine.
func (c *connection) cut() {
	_ = c.socket.Close()
	c.port.callers.remove(c)
}

// linger throws away what the caller is still sending. To close under it would reset the
// connection, and a caller who was refused a large body would never see the 503 or 413.
func (c *connection) linger() {
	c.setState(http.StateClosed)
	// net/http may have left a watch for a hang-up waiting, which would take the deadlines below off the socket.
	_ = c.SetReadDeadline(time.Now())
	for _, layer := range []net.Conn{c.Conn, c.socket} {
		half, ok := layer.(interface{ CloseWrite() error })
		if ok {
			_ = half.CloseWrite() // fails only on a closed connection
		}
	}
	end := time.Now().Add(Patience)
	for time.Now().Before(end) {
		stopping := c.port.isRefusing()
		silence := lingerSilence
		if stopping {
			silence = stopGrace
		}
		_ = c.socket.SetReadDeadline(time.Now().Add(silence)) // fails only on a closed connection, as the read then does
		// A caller that has sent anything at all in that time is not silent.
		n, _ := io.CopyN(io.Discard, c.socket, 1<<20)
		if n == 0 || stopping {
			return
		}
	}
}
