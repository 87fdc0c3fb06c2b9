package host

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

var errConsumerClosed = errors.New("the consumer has been closed")

// consumer is a stream to a consumer in one life of a plugin. It is never reconnected, since its
// receipts mean nothing to another.
type consumer struct {
	store  *link
	stream protocol.Plugin_ConsumeClient
	// defers says that the plugin's consumer is an [sdk.DeferringConsumer].
	defers bool
	// life ends with the stream, usable as soon as Close is called, and leased when the leases are void.
	// Each implies the next.
	life, usable, leased context.Context
	end, retire          context.CancelCauseFunc
	revoke               context.CancelFunc

	// requests keeps a frozen plugin from blocking a caller in Send. The lanes bound what is in it.
	requests chan *protocol.ConsumeRequest
	// SaveAttempts and Defer take turns with Ack, in its lane.
	receive, ack, release, check lane

	close func() error
	// closeErr is set before life ends with errConsumerClosed.
	closeErr error
}

// lane lets one request of a kind be unanswered at a time, even if its caller has left.
type lane struct {
	turn  chan struct{}
	reply chan *protocol.ConsumeResponse
}

// maxRequests is, for each lane, a late cancellation, a request and its cancellation; and a close.
const maxRequests = 4*3 + 1

func newLane() lane {
	return lane{turn: make(chan struct{}, 1), reply: make(chan *protocol.ConsumeResponse, 1)}
}

func openConsumer(ctx context.Context, store *link, config sdk.ConsumerConfig) (sdk.Consumer, error) {
	c := &consumer{
		store: store, requests: make(chan *protocol.ConsumeRequest, maxRequests),
		receive: newLane(), ack: newLane(), release: newLane(), check: newLane(),
	}
	c.life, c.end = context.WithCancelCause(store.life)
	c.usable, c.retire = context.WithCancelCause(c.life)
	c.leased, c.revoke = context.WithCancel(c.usable)
	c.close = sync.OnceValue(c.shutDown)

	stop := context.AfterFunc(ctx, func() { c.end(nil) })
	stream, err := store.process.rpc.Consume(c.life)
	var opened *protocol.ConsumeResponse
	if err != nil {
		err = away(store.plugin, lost(err))
	} else {
		opened, err = handshake(store, stream.Send, stream.Recv, &protocol.ConsumeRequest{
			Op: protocol.Op_OP_OPEN,
			Open: &protocol.ConsumeRequest_Open{
				Store:      store.handle,
				Name:       []byte(config.Name),
				Ordered:    config.Ordered,
				MaxRepeats: int64(config.MaxRepeats),
				Takes:      []byte(config.Takes),
			},
		})
	}
	// A consumer that knows nothing of deferred records would lend the queued ones in their place.
	if err == nil && config.Takes != sdk.TakesQueued && !opened.Defers {
		err = cannotDefer(store.plugin)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.end(err)
		return nil, err
	}
	c.stream = stream
	c.defers = opened.Defers
	go c.write()
	go func() { c.end(c.read()) }()
	if opened.ChecksLeases {
		return checkingConsumer{c}, nil
	}
	return c, nil
}

// checkingConsumer stands for a consumer that is an [sdk.LeaseChecker].
type checkingConsumer struct{ *consumer }

func (c checkingConsumer) CheckLeases(ctx context.Context) error {
	_, err := c.call(ctx, c.check, &protocol.ConsumeRequest{Op: protocol.Op_OP_CHECK_LEASES})
	return err
}

// write leaves errors to read, which learns their cause.
func (c *consumer) write() {
	for {
		select {
		case req := <-c.requests:
			_ = c.stream.Send(req)
		case <-c.life.Done():
			return
		}
	}
}

// read returns why the stream ended.
func (c *consumer) read() error {
	for {
		resp, err := c.stream.Recv()
		if err != nil {
			return lost(err)
		}
		var l lane
		switch resp.Op {
		case protocol.Op_OP_RECEIVE:
			l = c.receive
		case protocol.Op_OP_ACK, protocol.Op_OP_SAVE_ATTEMPTS, protocol.Op_OP_DEFER:
			l = c.ack
		case protocol.Op_OP_RELEASE:
			l = c.release
		case protocol.Op_OP_CHECK_LEASES:
			l = c.check
		case protocol.Op_OP_REVOKED:
			c.revoke()
			continue
		case protocol.Op_OP_CLOSE:
			c.closeErr = errorOf(resp.Error)
			return errConsumerClosed
		}
		if len(l.turn) == 0 || len(l.reply) != 0 || len(resp.Receipts) != len(resp.Records) {
			return fmt.Errorf("it sent a %v that does not fit", resp.Op)
		}
		l.reply <- resp
	}
}

func (c *consumer) call(ctx context.Context, l lane, req *protocol.ConsumeRequest) (*protocol.ConsumeResponse, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if c.usable.Err() != nil {
		return nil, away(c.store.plugin, context.Cause(c.usable))
	}
	select {
	case l.turn <- struct{}{}:
	case <-c.usable.Done():
		return nil, away(c.store.plugin, context.Cause(c.usable))
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c.requests <- req
	// Nobody gives up on an acknowledgement, so only cancelling one shows whether the store hangs.
	var late <-chan time.Time
	if l == c.ack || l == c.release {
		late = time.After(c.store.supervisor.hangTime())
	}
	cancelled := false
	for {
		select {
		case resp := <-l.reply:
			<-l.turn
			return resp, errorOf(resp.Error)
		case <-late:
			c.requests <- &protocol.ConsumeRequest{Op: req.Op, Cancel: true}
			cancelled = true
			c.store.acks.overdue.Add(1)
			defer c.store.acks.overdue.Add(-1)
			defer c.store.acks.returned.Add(1)
		case <-c.usable.Done():
			return nil, cut(c.store.plugin, context.Cause(c.usable))
		case <-ctx.Done():
			if !cancelled {
				c.requests <- &protocol.ConsumeRequest{Op: req.Op, Cancel: true}
			}
			go c.settle(l)
			return nil, ctx.Err()
		}
	}
}

// settle takes the answer to a call whose caller has left. Leases in it go back before the next
// Receive gets its turn, so they are neither stranded nor overtaken.
func (c *consumer) settle(l lane) {
	select {
	case resp := <-l.reply:
		if len(resp.Receipts) > 0 {
			req := &protocol.ConsumeRequest{Op: protocol.Op_OP_RELEASE, Receipts: resp.Receipts}
			if _, err := c.call(context.Background(), c.release, req); err != nil && c.usable.Err() == nil {
				c.end(fmt.Errorf("it did not take back the leases of a cancelled call: %w", err))
			}
		}
		<-l.turn
	case <-c.usable.Done():
	}
}

func (c *consumer) Receive(ctx context.Context, limit int) ([]sdk.Lease, error) {
	resp, err := c.call(ctx, c.receive, &protocol.ConsumeRequest{Op: protocol.Op_OP_RECEIVE, Limit: int64(limit)})
	if err != nil {
		return nil, err
	}
	leases := make([]sdk.Lease, len(resp.Records))
	for i, wire := range resp.Records {
		record, err := recordOf(wire)
		if err == nil {
			err = errorOf(resp.Unreadable[uint32(i)])
		}
		leases[i] = sdk.Lease{Receipt: sdk.Receipt(resp.Receipts[i]), Record: record, Unreadable: err}
		if i < len(resp.Lanes) {
			leases[i].Lane = string(resp.Lanes[i])
		}
		if i < len(resp.Expires) && resp.Expires[i] != 0 {
			leases[i].Expires = time.Unix(0, resp.Expires[i])
		}
	}
	return leases, nil
}

func (c *consumer) Ack(ctx context.Context, receipts []sdk.Receipt) error {
	_, err := c.call(ctx, c.ack, withReceipts(protocol.Op_OP_ACK, receipts))
	return err
}

func (c *consumer) Release(ctx context.Context, receipts []sdk.Receipt) error {
	_, err := c.call(ctx, c.release, withReceipts(protocol.Op_OP_RELEASE, receipts))
	return err
}

func withReceipts(op protocol.Op, receipts []sdk.Receipt) *protocol.ConsumeRequest {
	req := &protocol.ConsumeRequest{Op: op, Receipts: make([]uint64, len(receipts))}
	for i, r := range receipts {
		req.Receipts[i] = uint64(r)
	}
	return req
}

func (c *consumer) Revoked() <-chan struct{} { return c.leased.Done() }

func (c *consumer) Close() error { return c.close() }

func (c *consumer) shutDown() error {
	c.retire(errConsumerClosed)
	if c.life.Err() != nil {
		// The plugin closes a consumer whose stream has ended.
		return nil
	}
	c.requests <- &protocol.ConsumeRequest{Op: protocol.Op_OP_CLOSE}
	if err := c.store.process.awaitClose(c.life.Done()); err != nil {
		c.end(err)
		return cut(c.store.plugin, err)
	}
	if errors.Is(context.Cause(c.life), errConsumerClosed) {
		return c.closeErr
	}
	return nil
}
