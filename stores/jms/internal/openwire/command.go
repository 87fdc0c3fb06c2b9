package openwire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"
)

// grace is how long a write may go on after its context has ended. Half a frame
// ruins the connection, so a write that is not blocked is left to finish.
const grace = 250 * time.Millisecond

// A command is a frame being encoded.
type command struct {
	encoder
	id      int32
	awaited bool
	limit   int
}

// command starts a frame. The broker answers one that is awaited.
func (c *Conn) command(kind byte, awaited bool) *command {
	e := &command{id: c.commands.Add(1), awaited: awaited, limit: c.sendLimit}
	e.buf = make([]byte, 4, 256)
	e.byte(kind)
	e.int32(e.id)
	e.bool(awaited)
	return e
}

func (e *command) frame() (frame, error) { return e.frameAround(len(e.buf), nil) }

// frameAround finishes the frame, with body inserted at the offset split.
func (e *command) frameAround(split int, body []byte) (frame, error) {
	if e.err != nil {
		return frame{}, e.err
	}
	f := frame{id: e.id, awaited: e.awaited, head: e.buf[:split], body: body, tail: e.buf[split:]}
	size := f.size() - 4
	if size > e.limit {
		return frame{}, &TooLargeError{Size: size, Limit: e.limit}
	}
	binary.BigEndian.PutUint32(f.head, uint32(size))
	return f, nil
}

// The connection has one session and one producer, both numbered 1.

func (c *Conn) connectionID(e *encoder) {
	e.object(typeConnectionID)
	e.raw(c.id)
}

// sessionInfo opens the session. A broker confirms a repeat of it, and does nothing.
func (c *Conn) sessionInfo() *command {
	e := c.command(typeSessionInfo, true)
	e.object(typeSessionID)
	e.raw(c.id)
	e.int64(1)
	return e
}

func (c *Conn) producerID(e *encoder) {
	e.object(typeProducerID)
	e.raw(c.id)
	e.int64(1)
	e.int64(1)
}

func (c *Conn) consumerID(e *encoder, number int64) {
	e.object(typeConsumerID)
	e.raw(c.id)
	e.int64(1)
	e.int64(number)
}

func (c *Conn) transactionID(e *encoder, number int64) {
	if number == 0 {
		e.zeros(1)
		return
	}
	e.object(typeTransactionID)
	e.int64(number)
	c.connectionID(e)
}

// A reply is the broker's answer to an awaited command.
type reply struct {
	id     int32
	result chan error
}

func (c *Conn) expect(f frame) reply {
	r := reply{f.id, make(chan error, 1)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending[r.id] = r.result
	return r
}

// settle gives a command its result, unless it has had one.
func (c *Conn) settle(id int32, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if result, ok := c.pending[id]; ok {
		delete(c.pending, id)
		result <- err
	}
}

// await prefers an answer that has arrived to the end of ctx or the connection.
func (c *Conn) await(ctx context.Context, r reply) error {
	select {
	case err := <-r.result:
		return err
	case <-ctx.Done():
		c.settle(r.id, ctx.Err())
	case <-c.done:
		c.settle(r.id, c.Err())
	}
	return <-r.result
}

// post writes frames and returns a reply for each that is awaited. A failure
// to write is also the result of every reply that has no answer yet.
func (c *Conn) post(ctx context.Context, frames ...frame) ([]reply, error) {
	var replies []reply
	for _, f := range frames {
		if f.awaited {
			replies = append(replies, c.expect(f))
		}
	}
	err := c.write(ctx, frames)
	if err != nil {
		for _, r := range replies {
			c.settle(r.id, err)
		}
	}
	return replies, err
}

// call writes commands and returns the first error among their answers.
func (c *Conn) call(ctx context.Context, commands ...*command) error {
	replies, err := c.start(ctx, commands...)
	if len(replies) == 0 {
		return err
	}
	var first error
	for _, r := range replies {
		if err := c.await(ctx, r); first == nil {
			first = err
		}
	}
	return first
}

// start is post for commands. It writes none unless all can be encoded.
func (c *Conn) start(ctx context.Context, commands ...*command) (_ []reply, err error) {
	frames := make([]frame, len(commands))
	for i, e := range commands {
		if frames[i], err = e.frame(); err != nil {
			return nil, err
		}
	}
	return c.post(ctx, frames...)
}

// undo writes a command that frees something on the broker, and does not wait
// for the answer. Behind a blocked write, it is left to go when it can.
func (c *Conn) undo(e *command) {
	f, err := e.frame()
	if err != nil {
		c.fail(err) // which frees the same
	}
	written := make(chan struct{})
	c.mu.Lock()
	if c.err == nil {
		c.running.Go(func() {
			_ = c.write(context.Background(), []frame{f}) // a failure ends the connection
			close(written)
		})
	}
	c.mu.Unlock()
	select {
	case <-written:
	case <-c.done:
	case <-time.After(grace):
	}
}

// acquire takes a lock that is a channel, so that the wait can be given up.
func (c *Conn) acquire(ctx context.Context, lock chan struct{}) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case lock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-c.done:
		return c.Err()
	}
}

func (c *Conn) write(ctx context.Context, frames []frame) error {
	if err := c.acquire(ctx, c.writing); err != nil {
		return err
	}
	defer func() { <-c.writing }()
	hurried := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = c.socket.SetWriteDeadline(time.Now().Add(grace))
		close(hurried)
	})
	for _, f := range frames {
		// The writer keeps its first error for Flush.
		_, _ = c.out.Write(f.head)
		_, _ = c.out.Write(f.body)
		_, _ = c.out.Write(f.tail)
	}
	err := c.out.Flush()
	if !stop() {
		<-hurried
		_ = c.socket.SetWriteDeadline(time.Time{})
	}
	if err == nil {
		return nil
	}
	if errors.Is(err, os.ErrDeadlineExceeded) && ctx.Err() != nil {
		c.fail(errors.New("the broker is not reading, and a write was given up"))
		return ctx.Err()
	}
	// The broker may have said why before it closed; let the reader get there.
	select {
	case <-c.done:
	case <-time.After(grace):
		c.fail(fmt.Errorf("writing to the broker: %w", err))
	}
	return c.Err()
}
