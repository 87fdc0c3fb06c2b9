package sender

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"
)

const (
	// maxHeaderBytes bounds a reply's headers, with those of any 1xx before it.
	maxHeaderBytes = 1 << 20
	// A body up to inlineBody fits the kernel's buffers. A larger one is written beside the reading,
	// since a backend may answer without taking it.
	inlineBody = 16 << 10
)

var errHeadersTooLarge = fmt.Errorf("the reply's headers are larger than %d MiB", maxHeaderBytes>>20)

// connection carries one request at a time.
type connection struct {
	pool   *pool
	to     origin
	socket *net.TCPConn
	// stream is the socket, or TLS over it.
	stream    net.Conn
	in        *bufio.Reader
	out       *bufio.Writer
	idleSince time.Time

	// These count the bytes of the current request. No more than readLimit are read.
	written, read, readLimit int64
	answered                 bool
	writeErr                 error
}

func newConnection(p *pool, to origin, socket *net.TCPConn, stream net.Conn) *connection {
	c := &connection{pool: p, to: to, socket: socket, stream: stream}
	c.in, c.out = bufio.NewReader(c), bufio.NewWriter(c)
	return c
}

func (c *connection) Read(b []byte) (int, error) {
	if c.read >= c.readLimit {
		return 0, errHeadersTooLarge
	}
	n, err := c.stream.Read(b)
	c.read += int64(n)
	return n, err
}

func (c *connection) Write(b []byte) (int, error) {
	n, err := c.stream.Write(b)
	c.written, c.writeErr = c.written+int64(n), cmp.Or(c.writeErr, err)
	return n, err
}

// ReadFrom writes a large body in larger pieces than the buffer's.
func (c *connection) ReadFrom(r io.Reader) (int64, error) {
	return io.Copy(struct{ io.Writer }{c}, r)
}

// close ends the reads and writes in progress too. Closing TLS could wait for the backend.
func (c *connection) close() { _ = c.socket.Close() }

// retire closes an idle connection in good order.
func (c *connection) retire() { go c.stream.Close() }

// isQuiet says that the backend has neither closed an idle connection nor written to it. What it
// wrote would be taken for the reply to the next message.
func (c *connection) isQuiet() (quiet bool) {
	if _, secure := c.stream.(*tls.Conn); secure {
		// TLS has buffers of its own, and gives what is in them even after the deadline.
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
		if _, err := c.in.Peek(1); !errors.Is(err, os.ErrDeadlineExceeded) || c.socket.SetReadDeadline(time.Time{}) != nil {
			return false
		}
	}
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) { // If it fails, quiet stays false.
		var one [1]byte
		_, err := syscall.Read(int(fd), one[:])
		quiet = errors.Is(err, syscall.EAGAIN)
	})
	return quiet
}

// mayRepeat says whether a request that failed can be sent again without the caller's knowledge.
func (c *connection) mayRepeat(r *http.Request) bool {
	harmless := r.Body == nil && (r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions)
	return !c.answered && c.read == 0 && (harmless || c.written == 0 && (r.Body == nil || r.GetBody != nil))
}

// exchange sends a request and reads the head of its reply. After an error the connection is closed.
func (c *connection) exchange(r *http.Request) (*http.Response, error) {
	c.answered, c.written, c.read, c.readLimit = false, 0, 0, maxHeaderBytes
	reply := &replyBody{connection: c, ctx: r.Context(), unwatch: context.AfterFunc(r.Context(), c.close)}
	sent := make(chan error, 1)
	if r.ContentLength <= inlineBody {
		sent <- c.send(r)
	} else {
		go func() { sent <- c.send(r) }()
	}
	response, err := c.receive(r)
	if err != nil {
		reply.finish(false)
		if sendErr := <-sent; sendErr != nil && !errors.Is(sendErr, net.ErrClosed) {
			err = sendErr
		}
		return nil, cmp.Or(r.Context().Err(), err)
	}
	c.answered, c.readLimit, reply.body = true, math.MaxInt64, response.Body
	reply.reusable = !r.Close && !response.Close && response.StatusCode != http.StatusSwitchingProtocols

	switch accepted, sending := response.StatusCode/100 == 2, len(sent) == 0; {
	case accepted:
		// A 2xx hands a message over, so it counts only once all of the message has left.
		if sending = sending || r.ContentLength > inlineBody && c.hasUnsent(); sending {
			reply.body = readAhead(response.Body, r.ContentLength+maxHeaderBytes)
		}
		if err = <-sent; err == nil && sending {
			err = c.awaitReceipt()
		}
		if err != nil {
			reply.finish(false)
			return nil, fmt.Errorf("it answered %d without taking the whole message: %w", response.StatusCode, cmp.Or(r.Context().Err(), err))
		}
	case sending || <-sent != nil:
		reply.reusable = false
	}
	if response.Body == http.NoBody {
		reply.finish(true)
	} else {
		response.Body = reply
	}
	return response, nil
}

func (c *connection) send(r *http.Request) error {
	err := r.Write(c.out)
	if err == nil {
		err = c.out.Flush()
	}
	if err != nil {
		// A backend that hung up may have answered first, but none will answer half a request later.
		_ = c.socket.SetReadDeadline(time.Now().Add(200 * time.Millisecond))
	}
	// net/http hides the cause of a failure within the body.
	return cmp.Or(c.writeErr, err)
}

func (c *connection) hasUnsent() bool {
	n, err := c.unsent()
	return n > 0 || err != nil
}

// awaitReceipt waits for the bytes that are still in the kernel, which closing could throw away.
func (c *connection) awaitReceipt() error {
	for {
		if n, err := c.unsent(); n == 0 || err != nil {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// unsent fails if those bytes can no longer arrive.
func (c *connection) unsent() (n int, err error) {
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(fd uintptr) {
		if n, err = unsent(int(fd)); n > 0 {
			_, err = syscall.Write(int(fd), nil)
		}
	})
	return n, cmp.Or(closed, err)
}

func (c *connection) receive(r *http.Request) (*http.Response, error) {
	for {
		response, err := http.ReadResponse(c.in, r)
		if err != nil && c.read >= c.readLimit {
			return nil, errHeadersTooLarge
		}
		if err != nil || response.StatusCode/100 != 1 || response.StatusCode == http.StatusSwitchingProtocols {
			return response, err
		}
	}
}
