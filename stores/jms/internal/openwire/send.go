package openwire

import (
	"cmp"
	"context"
	"errors"
)

// A transaction's messages hold the broker's memory until the commit, so a
// large one could wait for ever under producer flow control.
const (
	chunkMessages = 64
	chunkBytes    = 128 << 10
)

// fewestTogether is where a transaction starts to pay for its commit.
const fewestTogether = 2

const (
	begin    = 0
	commit   = 2
	rollback = 4
)

var errNoDestination = errors.New("the destination has no name")

// An outgoing is a message and the place for its result.
type outgoing struct {
	payload
	result *error
}

// Send stores messages in order and returns a result for each: nil means that
// the broker has it on disk. A message that cannot be encoded, or is too large,
// fails alone. If ctx ends during a blocked write, the connection ends too.
func (c *Conn) Send(ctx context.Context, to Destination, messages []*Message) []error {
	results := make([]error, len(messages))
	err := errNoDestination
	if to.Name != "" {
		err = c.declare(ctx, to)
	}
	if err == nil {
		err = c.acquire(ctx, c.sending)
	}
	if err != nil {
		for i := range results {
			results[i] = err
		}
		return results
	}
	defer func() { <-c.sending }()

	queue := make([]outgoing, 0, len(messages))
	for i, m := range messages {
		var p payload
		if p, results[i] = newPayload(m); results[i] == nil {
			queue = append(queue, outgoing{p, &results[i]})
		}
	}
	for len(queue) > 0 {
		n := chunk(queue)
		// Artemis shares a sync between sends unasked, and reports no failure of one in a transaction.
		if !c.oneQueue || c.IsArtemis() {
			n = len(queue)
			c.pipeline(ctx, to, queue, 0)
		} else if n >= fewestTogether {
			c.sendTogether(ctx, to, queue[:n])
		} else {
			for n = 1; n < len(queue) && chunk(queue[n:]) < fewestTogether; {
				n++
			}
			c.pipeline(ctx, to, queue[:n], 0)
		}
		queue = queue[n:]
	}
	return results
}

// chunk counts the leading messages that fit one transaction.
func chunk(queue []outgoing) int {
	size := 0
	for n, o := range queue {
		if size += o.size(); n == chunkMessages || size > chunkBytes {
			return n
		}
	}
	return len(queue)
}

func (c *Conn) transaction(number int64, step byte) *command {
	e := c.command(typeTransactionInfo, true)
	c.connectionID(&e.encoder)
	c.transactionID(&e.encoder, number)
	e.byte(step)
	return e
}

// sendTogether commits messages with one sync. KahaDB would sync each send that
// asked for a reply, and one that asks for none can fail without failing the
// commit. So the commit waits for the broker to acknowledge every send.
func (c *Conn) sendTogether(ctx context.Context, to Destination, queue []outgoing) {
	number := c.serial.Add(1)
	begun, err := c.start(ctx, c.transaction(number, begin))
	if err == nil {
		c.pipeline(ctx, to, queue, number)
		// A reply that was not waited for may be withheld, so ctx rules out the commit.
		if err = cmp.Or(c.await(ctx, begun[0]), ctx.Err()); err == nil {
			err = c.call(ctx, c.transaction(number, commit))
		}
		if err != nil {
			c.undo(c.transaction(number, rollback))
		}
	}
	for _, o := range queue {
		*o.result = cmp.Or(*o.result, err)
	}
}

// pipeline writes the messages and then awaits their replies.
func (c *Conn) pipeline(ctx context.Context, to Destination, queue []outgoing, transaction int64) {
	frames := make([]frame, 0, len(queue))
	results := make([]*error, 0, len(queue))
	for _, o := range queue {
		var f frame
		if f, *o.result = c.messageFrame(o.payload, to, transaction); *o.result == nil {
			frames, results = append(frames, f), append(results, o.result)
		}
	}
	replies, err := c.post(ctx, frames...) // any replies carry the error too
	if transaction != 0 {
		err = cmp.Or(err, c.awaitTaken(ctx, len(frames)))
		for _, result := range results {
			*result = err
		}
		return
	}
	for i, r := range replies {
		*results[i] = c.await(ctx, r)
	}
}

func (c *Conn) awaitTaken(ctx context.Context, n int) error {
	for range n {
		select {
		case <-c.taken:
		case <-c.done:
			return c.Err()
		case <-ctx.Done():
			// A late acknowledgement would be counted for another send.
			c.fail(errors.New("the broker did not take the messages in time"))
			return ctx.Err()
		}
	}
	return nil
}
