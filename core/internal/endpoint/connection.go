package endpoint

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/esb/esb/internal/rawhead"
)

const (
	// A body up to smallBody fits the backend's receive buffer, so it arrives whether or not it is read.
	smallBody = 16 << 10
	// receiptPoll is how often the kernel is asked whether a larger one has arrived.
	receiptPoll = 2 * time.Millisecond
	// refusalWait is how long a failed write leaves for reading what the backend said before it hung up.
	refusalWait = time.Second
	// keepAliveMargin is how long before a backend's announced time-out a connection is given up.
	keepAliveMargin = time.Second
)

var errUnasked = errors.New("the backend sent a reply that no request had asked for")

// connection is an HTTP/1.1 connection as net/http's Transport sees it, above any TLS. Transport
// reads it on one goroutine and writes it on another, and it keeps the two in step: a 2xx is
// held back until the backend has the whole request, and a failed write does not hide a refusal.
type connection struct {
	// Conn is the socket, or TLS over it.
	net.Conn
	socket *socket
	// used is closed when the first request has the connection.
	used chan struct{}

	// ahead and aheadErr were read while a 2xx was held back. Only the reading goroutine uses them.
	ahead    bytes.Buffer
	aheadErr error

	mu sync.Mutex
	// maxIdle is how long the connection may have been idle and still be used.
	maxIdle time.Duration
	// requests counts those that have had the connection.
	requests int
	// The rest describes the latest request.
	transfer    *transfer
	requestHead rawhead.Head
	replyHead   rawhead.Head
	// unwritten is how many bytes of the body are still to be written.
	unwritten int64
	// receivedBefore is what the socket had received when the request was written.
	receivedBefore int64
	// readErr is how the backend ended the connection.
	readErr error
}

func newConnection(stream net.Conn, s *socket) *connection {
	return &connection{Conn: stream, socket: s, used: make(chan struct{}), maxIdle: idleTimeout}
}

// begin is called before a request is written.
func (c *connection) begin(t *transfer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests++
	if c.requests == 1 {
		close(c.used)
	}
	c.transfer = t
	c.requestHead.Reset()
	c.replyHead.Reset()
	c.unwritten = t.length
	c.receivedBefore = math.MaxInt64
}

// isFit reports whether a connection that has been idle for so long can take a request.
func (c *connection) isFit(idle time.Duration) bool {
	c.mu.Lock()
	maxIdle := c.maxIdle
	c.mu.Unlock()
	return idle < maxIdle && c.socket.isQuiet()
}

// discard closes the connection without the last words of TLS, which could wait for the backend.
func (c *connection) discard() { _ = c.socket.Close() }

func (c *connection) Write(b []byte) (int, error) {
	c.mu.Lock()
	t := c.transfer
	c.receivedBefore = min(c.receivedBefore, c.socket.received.Load())
	c.unwritten -= int64(len(c.requestHead.Add(b)))
	whole := c.requestHead.Complete() && c.unwritten == 0
	c.mu.Unlock()

	n, err := c.Conn.Write(b)
	if n > 0 {
		t.begun.Store(true)
	}
	if errors.Is(err, net.ErrClosed) {
		// Transport closes the connection when a read fails, and may then report this error instead.
		c.mu.Lock()
		err = cmp.Or(c.readErr, err)
		c.mu.Unlock()
	}
	if whole || err != nil {
		t.endWrite(err)
	}
	if err != nil {
		// Transport would report this error at once. It closes the connection when it has read a reply, or none.
		select {
		case <-c.socket.closed:
		case <-time.After(refusalWait):
		}
	}
	return n, err
}

func (c *connection) Read(b []byte) (int, error) {
	if c.ahead.Len() > 0 {
		return c.ahead.Read(b)
	}
	if c.aheadErr != nil {
		return 0, c.aheadErr
	}
	c.ahead = bytes.Buffer{}
	n, err := c.Conn.Read(b)
	if n == 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.readErr = err
		return 0, err
	}
	// A backend may answer as soon as it is connected to, which Transport would take for a stray reply.
	select {
	case <-c.used:
	case <-c.socket.closed:
		return 0, net.ErrClosed
	}
	t, status := c.noteReply(b[:n])
	if status/100 != 2 {
		return n, err
	}
	// A 2xx hands a message over, so it counts only once all of the message has left.
	cause := c.awaitReceipt(t)
	if cause != nil {
		return 0, c.fail(notWhole(status, cause))
	}
	return n, err
}

// noteReply returns the reply's status if b ends its head, and otherwise 0.
func (c *connection) noteReply(b []byte) (*transfer, int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(b) > 0 && !c.replyHead.Complete() {
		b = c.replyHead.Add(b)
		status := c.replyHead.Status()
		if status/100 != 1 || status == http.StatusSwitchingProtocols {
			return c.transfer, status
		}
		c.replyHead.Reset()
	}
	return c.transfer, 0
}

// awaitReceipt returns nil once the backend's machine has all of the request.
func (c *connection) awaitReceipt(t *transfer) error {
	if t.length <= smallBody {
		select {
		case <-t.written:
			return t.writeErr
		case <-c.socket.closed:
			return net.ErrClosed
		}
	}
	for {
		ended := t.writeHasEnded()
		if ended && t.writeErr != nil {
			return t.writeErr
		}
		// Closing could throw away the bytes that are still in the kernel.
		unsent, err := c.socket.unsent()
		if err != nil || ended && unsent == 0 {
			return err
		}
		c.readAhead(t.length + maxReplyHeader)
	}
}

// readAhead reads for one receiptPoll. A backend that replies as it reads would otherwise block,
// and so read no further.
func (c *connection) readAhead(limit int64) {
	room := limit - int64(c.ahead.Len())
	if room <= 0 || c.aheadErr != nil {
		time.Sleep(receiptPoll)
		return
	}
	// The deadlines fail only on a closed connection, as the read then does.
	_ = c.SetReadDeadline(time.Now().Add(receiptPoll))
	_, err := io.CopyN(&c.ahead, c.Conn, room)
	_ = c.SetReadDeadline(time.Time{})
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		c.aheadErr = err
	}
}

// checkReplyIsNew fails a reply that came before its request, and has lain in a buffer of Transport's or of TLS.
func (c *connection) checkReplyIsNew() {
	c.mu.Lock()
	isNew := c.requests == 1 || c.socket.received.Load() > c.receivedBefore
	c.mu.Unlock()
	if !isNew {
		_ = c.fail(errUnasked)
	}
}

// fail ends the connection, and keeps the reason for the request that has it.
func (c *connection) fail(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.transfer.failure.Store(&err)
	c.discard()
	return err
}

// finishReply takes note of a reply's headers about the connection.
func (c *connection) finishReply(response *http.Response) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if response.Close {
		// net/http has removed the header, and with it the names of the others that are for this hop only.
		names := c.replyHead.Header()["Connection"]
		if names != nil {
			response.Header["Connection"] = names
		}
		return
	}
	timeout, announced := keepAliveTimeout(response.Header)
	if announced {
		c.maxIdle = min(max(timeout-keepAliveMargin, timeout/2), idleTimeout)
	}
}

// keepAliveTimeout reads a header such as "Keep-Alive: timeout=2, max=100".
func keepAliveTimeout(header http.Header) (time.Duration, bool) {
	for _, list := range header["Keep-Alive"] {
		for parameter := range strings.SplitSeq(list, ",") {
			name, value, _ := strings.Cut(parameter, "=")
			if strings.EqualFold(strings.TrimSpace(name), "timeout") {
				seconds, err := strconv.ParseUint(strings.Trim(value, ` "`), 10, 31)
				return time.Duration(seconds) * time.Second, err == nil
			}
		}
	}
	return 0, false
}
