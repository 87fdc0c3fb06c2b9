package sender

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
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
	c.written += int64(n)
	return n, err
}

// ReadFrom writes a large body in larger pieces than the buffer's.
func (c *connection) ReadFrom(r io.Reader) (int64, error) {
	return io.Copy(struct{ io.Writer }{c}, r)
}

// close ends the reads and writes in progress too. Closing TLS could wait for the backend.
func (c *connection) close() { _ = c.socket.Close() }

// isQuiet says that the backend has neither closed an idle connection nor written to it. What it
// wrote would be taken for the reply to the next message.
func (c *connection) isQuiet() (quiet bool) {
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
	return c.read == 0 && (harmless || c.written == 0 && (r.Body == nil || r.GetBody != nil))
}

// exchange sends a request and reads the head of its reply. After an error the connection is closed.
func (c *connection) exchange(r *http.Request) (*http.Response, error) {
	c.written, c.read, c.readLimit = 0, 0, maxHeaderBytes
	reply := &replyBody{connection: c, ctx: r.Context(), unwatch: context.AfterFunc(r.Context(), c.close)}
	if r.ContentLength <= inlineBody {
		reply.sendErr = c.send(r)
	} else {
		reply.sending = make(chan error, 1)
		go func() { reply.sending <- c.send(r) }()
	}
	response, err := c.receive(r)
	if err != nil {
		reply.unwatch()
		c.close()
		if reply.sending != nil {
			reply.sendErr = <-reply.sending
		}
		if errors.Is(reply.sendErr, net.ErrClosed) {
			reply.sendErr = nil // It was this very closing.
		}
		return nil, cmp.Or(r.Context().Err(), reply.sendErr, err)
	}
	c.readLimit = math.MaxInt64
	reply.body, reply.reusable = response.Body, !r.Close && !response.Close && response.StatusCode != http.StatusSwitchingProtocols
	reply.accepted = response.StatusCode/100 == 2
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
	return err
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

// replyBody gives the connection back once it has been read to its end.
type replyBody struct {
	connection         *connection // nil once finished
	body               io.Reader
	ctx                context.Context
	unwatch            func() bool
	reusable, accepted bool
	// sending gives sendErr for a request that is written beside the reading.
	sending chan error
	sendErr error
	// err is what a Read returns once finished.
	err error
}

func (b *replyBody) Read(p []byte) (int, error) {
	if b.connection == nil {
		return 0, cmp.Or(b.err, http.ErrBodyReadAfterClose)
	}
	n, err := b.body.Read(p)
	if err != nil {
		whole := errors.Is(err, io.EOF)
		if b.finish(whole); !whole {
			err = cmp.Or(b.ctx.Err(), err)
		}
		b.err = err
	}
	return n, err
}

func (b *replyBody) Close() error {
	if b.connection != nil {
		b.finish(false)
	}
	return nil
}

func (b *replyBody) finish(whole bool) {
	c := b.connection
	b.connection = nil
	if b.sending != nil {
		// A backend may accept a message before it has read it, and must then get all of it.
		if !b.accepted {
			defer time.AfterFunc(50*time.Millisecond, c.close).Stop()
		}
		b.sendErr = <-b.sending
	}
	if b.unwatch() && whole && b.reusable && b.sendErr == nil && c.in.Buffered() == 0 {
		c.pool.put(c)
	} else {
		c.close()
	}
}
