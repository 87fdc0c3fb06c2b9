// Package openwire is a small client for ActiveMQ Classic and Artemis: OpenWire
// 10 to 12, in the loose encoding. artemis.go has what differs between the two.
//
// A send or an acknowledgement that returns nil is on the broker's disk. One
// that returns an error may have taken effect all the same. A Conn never
// reconnects: once it ends, the broker takes back what was not acknowledged.
//
// Every size, count and depth that is read has a bound. A malformed frame ends
// the connection. A message whose content is malformed is delivered whole, with
// Damage set.
package openwire

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// TooLargeError means that a message is above the frame limit and was not sent.
type TooLargeError struct{ Size, Limit int }

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the message takes %d bytes, and the broker's frame limit is %d", e.Size, e.Limit)
}

var errClosed = errors.New("the connection to the broker was closed")

// Exception is an error that the broker reported.
type Exception struct{ Class, Text string }

func (e *Exception) Error() string {
	if e.Class == "" || e.Text == "" {
		return e.Class + e.Text
	}
	return e.Class + ": " + e.Text
}

const (
	closeTimeout = 2*time.Second - grace
	// minInactivity keeps a tiny setting from flooding the broker with keep-alives.
	minInactivity = 30 * time.Millisecond
	// noneDelivered, in RemoveInfo, counts no message as redelivered.
	noneDelivered = -1
)

// Conn is a connection to a broker. It is safe for concurrent use.
type Conn struct {
	socket net.Conn // below any TLS, whose Close can block
	in     *bufio.Reader
	out    *bufio.Writer // under writing

	id                   []byte // encoded
	clientID             string
	inactivity           time.Duration
	sendLimit, readLimit int

	// artemis is known once the login has been answered.
	artemis atomic.Bool

	commands atomic.Int32
	serial   atomic.Int64 // numbers messages, transactions and consumers

	writing, sending chan struct{} // locks
	pinged           chan struct{}
	// taken has a value for each send in a transaction that the broker has taken.
	taken    chan struct{}
	oneQueue bool
	done     chan struct{}
	running  sync.WaitGroup
	closing  sync.Once

	mu        sync.Mutex
	err       error
	pending   map[int32]chan error
	consumers map[int64]*Consumer
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err says why the connection ended. It is nil until then.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// fail ends the connection. The first reason is the one kept.
func (c *Conn) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = err
		close(c.done)
		_ = c.socket.Close()
	}
}

// Abort ends the connection at once, and Err then returns the reason. The broker
// counts a delivery of all that was not acknowledged.
func (c *Conn) Abort(reason error) { c.fail(reason) }

// Close takes leave of the broker, for about 2 s at most, so that what was not
// acknowledged does not count as redelivered. It returns an error only if a
// live connection could not do so. It waits for the reader, so a deliver
// function must not call it.
func (c *Conn) Close() (err error) {
	c.closing.Do(func() {
		if c.Err() == nil {
			err = c.leave()
		}
		c.fail(errClosed)
		c.running.Wait()
	})
	return err
}

func (c *Conn) leave() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	var removals []*command
	c.mu.Lock()
	for _, consumer := range c.consumers {
		removals = append(removals, consumer.removal())
	}
	clear(c.consumers)
	c.mu.Unlock()
	e := c.command(typeRemove, true)
	c.connectionID(&e.encoder)
	e.int64(noneDelivered)
	if err := c.call(ctx, append(removals, e)...); err != nil {
		return fmt.Errorf("taking leave of the broker: %w", err)
	}
	_ = c.call(ctx, c.command(typeShutdown, false)) // only spares the broker's log a warning
	return nil
}

// watched is a connection whose reads fail after a silence.
type watched struct {
	net.Conn
	silence *time.Duration
}

func (w watched) Read(p []byte) (int, error) {
	_ = w.SetReadDeadline(time.Now().Add(*w.silence))
	return w.Conn.Read(p)
}

// explain words an error from reading.
func (c *Conn) explain(err error) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the broker was silent for %v", c.inactivity)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the broker closed the connection")
	}
	return err
}

// read never writes, so a full socket cannot stop it.
func (c *Conn) read() {
	for {
		raw, err := readFrame(c.in, c.readLimit)
		if err == nil {
			err = c.handle(raw)
		}
		if err != nil {
			c.fail(c.explain(err))
			return
		}
	}
}

// handle acts on a frame. An error ends the connection.
func (c *Conn) handle(raw []byte) (end error) {
	d := decoder{buf: raw}
	kind := d.byte()
	d.skip("i", 0)
	answer := d.bool()
	switch kind {
	case typeBrokerInfo:
		c.artemis.Store(describesArtemis(d))
	case typeResponse:
		if id := d.int32(); d.err == nil {
			c.settle(id, nil)
		}
	case typeExceptionResponse:
		if id, exception := d.int32(), d.exception(); d.err == nil {
			c.settle(id, exception)
		}
	case typeDispatch:
		if number, m := d.dispatch(); d.err == nil {
			if consumer := c.consumer(number); consumer != nil {
				consumer.receive(m)
			}
		}
	case typeProducerAck:
		select {
		case c.taken <- struct{}{}:
		default:
			end = errors.New("the broker acknowledged more sends than were made")
		}
	case typeKeepAlive:
		if answer {
			select {
			case c.pinged <- struct{}{}:
			default:
			}
		}
	case typeConnectionError:
		end = d.exception()
	case typeShutdown:
		end = errors.New("the broker is shutting down")
	case typeConsumerControl:
		if d.skip("o", 0); d.bool() {
			end = errors.New("the broker closed a consumer of this connection")
		}
	default:
		return nil // hints about clusters
	}
	if d.err != nil {
		return fmt.Errorf("the broker sent a malformed frame of type %d: %w", kind, d.err)
	}
	return end
}

// Ping returns once the broker has answered.
func (c *Conn) Ping(ctx context.Context) error { return c.call(ctx, c.sessionInfo()) }

// keepAlive asks for an answer to its own keep-alives, because a broker whose
// inactivity check is off sends none unasked.
func (c *Conn) keepAlive() {
	ticker := time.NewTicker(c.inactivity / 3)
	defer ticker.Stop()
	for {
		ask := false
		select {
		case <-c.done:
			return
		case <-c.pinged:
		case <-ticker.C:
			ask = true
		}
		e := c.command(typeKeepAlive, ask)
		if c.IsArtemis() {
			e = c.sessionInfo() // It answers no keep-alive.
		}
		if f, err := e.frame(); err == nil {
			_ = c.write(context.Background(), []frame{f}) // a failure ends the connection
		}
	}
}
