//go:build !wasip1

package sdk

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/plugins/protocol"
)

func (s *server) Consume(stream protocol.Plugin_ConsumeServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	open := first.GetOpen()
	err = useStore(stream.Context(), s, open.GetStore(), func(ctx context.Context, source Source) error {
		consumer, err := s.openConsumer(ctx, source, open)
		if err == nil {
			serveConsumer(ctx, consumer, stream)
		}
		return err
	})
	if err != nil {
		return stream.Send(&protocol.ConsumeResponse{Op: protocol.Op_OP_OPEN, Error: wireError(err)})
	}
	return nil
}

func (s *server) openConsumer(ctx context.Context, source Source, open *protocol.ConsumeRequest_Open) (Consumer, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	consumer, err := source.Consume(ctx, ConsumerConfig{
		Name:       string(open.GetName()),
		Ordered:    open.GetOrdered(),
		MaxRepeats: int(open.GetMaxRepeats()),
		Takes:      Takes(open.GetTakes()),
	})
	if err != nil {
		return nil, err
	}
	// The capability is the store's: the plugin's inbound endpoints need not defer.
	_, storeDefers := source.(Deferrer)
	_, consumerDefers := consumer.(DeferringConsumer)
	if slices.Contains(s.plugin.Capabilities, CanDefer) && storeDefers && !consumerDefers {
		err := fmt.Errorf("%s declares the capability %q, but its consumer is no sdk.DeferringConsumer", s.plugin.Name, CanDefer)
		return nil, errors.Join(err, consumer.Close())
	}
	return consumer, nil
}

// consumerLane runs the calls that take turns, one at a time, as [Consumer] promises.
type consumerLane struct {
	calls chan func()
	// cancel ends the latest call. Only the stream's reader uses it.
	cancel context.CancelFunc
}

// serveConsumer closes the consumer however the stream ends, which gives its leases back.
func serveConsumer(ctx context.Context, consumer Consumer, stream protocol.Plugin_ConsumeServer) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	send := sharedSend(stream.Send)
	ops := []protocol.Op{protocol.Op_OP_RECEIVE, protocol.Op_OP_ACK, protocol.Op_OP_RELEASE}
	_, checksLeases := consumer.(LeaseChecker)
	if checksLeases {
		ops = append(ops, protocol.Op_OP_CHECK_LEASES)
	}
	_, defers := consumer.(DeferringConsumer)
	send(&protocol.ConsumeResponse{Op: protocol.Op_OP_OPEN, ChecksLeases: checksLeases, Defers: defers})

	var workers sync.WaitGroup
	lanes := map[protocol.Op]*consumerLane{}
	for _, op := range ops {
		lane := &consumerLane{calls: make(chan func(), 1), cancel: func() {}}
		lanes[op] = lane
		workers.Go(func() {
			for {
				select {
				case call := <-lane.calls:
					call()
				case <-ctx.Done():
					return
				}
			}
		})
	}
	if defers {
		lanes[protocol.Op_OP_SAVE_ATTEMPTS] = lanes[protocol.Op_OP_ACK]
		lanes[protocol.Op_OP_DEFER] = lanes[protocol.Op_OP_ACK]
	}
	if revocable, ok := consumer.(Revocable); ok {
		workers.Go(func() {
			select {
			case <-revocable.Revoked():
				send(&protocol.ConsumeResponse{Op: protocol.Op_OP_REVOKED})
			case <-ctx.Done():
			}
		})
	}

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for {
			req, err := stream.Recv()
			if err != nil || req.Op == protocol.Op_OP_CLOSE {
				return
			}
			lane := lanes[req.Op]
			if lane == nil {
				refuseOp(req, send)
				continue
			}
			if req.Cancel {
				lane.cancel()
				continue
			}
			callCtx, done := context.WithCancel(ctx)
			lane.cancel = done
			call := func() {
				send(callConsumer(callCtx, consumer, req))
				done()
			}
			select {
			case lane.calls <- call:
			case <-ctx.Done():
				return
			}
		}
	}()
	select {
	case <-ended:
	case <-ctx.Done():
	}

	err := consumer.Close()
	cancel()
	workers.Wait()
	send(&protocol.ConsumeResponse{Op: protocol.Op_OP_CLOSE, Error: wireError(err)})
}

// refuseOp answers a request of a later release, which must not cost the consumer its leases.
func refuseOp(req *protocol.ConsumeRequest, send func(*protocol.ConsumeResponse)) {
	if !req.Cancel {
		text := fmt.Appendf(nil, "the plugin's consumer does not have the call %v", req.Op)
		send(&protocol.ConsumeResponse{Op: req.Op, Error: &protocol.Error{Text: text, Unsupported: true}})
	}
}

func callConsumer(ctx context.Context, consumer Consumer, req *protocol.ConsumeRequest) *protocol.ConsumeResponse {
	resp := &protocol.ConsumeResponse{}
	receipts := make([]Receipt, len(req.Receipts))
	for i, r := range req.Receipts {
		receipts[i] = Receipt(r)
	}
	var err error
	switch req.Op {
	case protocol.Op_OP_ACK:
		err = consumer.Ack(ctx, receipts)
	case protocol.Op_OP_RELEASE:
		err = consumer.Release(ctx, receipts)
	case protocol.Op_OP_CHECK_LEASES:
		err = consumer.(LeaseChecker).CheckLeases(ctx)
	case protocol.Op_OP_SAVE_ATTEMPTS:
		err = consumer.(DeferringConsumer).SaveAttempts(ctx, attemptsOf(req.Changes))
	case protocol.Op_OP_DEFER:
		err = consumer.(DeferringConsumer).Defer(ctx, deferralsOf(req.Changes))
	default:
		var leases []Lease
		if leases, err = consumer.Receive(ctx, int(req.Limit)); err == nil {
			resp, err = wireLeases(leases)
		}
	}
	resp.Op, resp.Error = req.Op, wireError(err)
	return resp
}

func wireLeases(leases []Lease) (*protocol.ConsumeResponse, error) {
	resp := &protocol.ConsumeResponse{Receipts: make([]uint64, len(leases)), Records: make([][]byte, len(leases))}
	for i, lease := range leases {
		record, err := wireRecord(lease.Record)
		if err != nil {
			return &protocol.ConsumeResponse{}, err
		}
		resp.Receipts[i], resp.Records[i] = uint64(lease.Receipt), record
		if lease.Lane != "" {
			if resp.Lanes == nil {
				resp.Lanes = make([][]byte, len(leases))
			}
			resp.Lanes[i] = []byte(lease.Lane)
		}
		if !lease.Expires.IsZero() {
			if resp.Expires == nil {
				resp.Expires = make([]int64, len(leases))
			}
			resp.Expires[i] = wireInstant(lease.Expires)
		}
		if lease.Unreadable != nil {
			if resp.Unreadable == nil {
				resp.Unreadable = map[uint32]*protocol.Error{}
			}
			resp.Unreadable[uint32(i)] = wireError(lease.Unreadable)
		}
	}
	return resp, nil
}

// wireInstant takes any time, since a sender or a backend chooses it. Sub stops at the year 2262, where UnixNano would wrap.
func wireInstant(t time.Time) int64 {
	return max(t.Sub(time.Unix(0, 0)).Nanoseconds(), 1)
}
