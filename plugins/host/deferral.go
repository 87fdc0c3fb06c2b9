package host

import (
	"context"
	"errors"
	"fmt"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

func cannotDefer(plugin string) error {
	return fmt.Errorf("plugin %s cannot defer messages (%w)", plugin, errors.ErrUnsupported)
}

// AppendDeferred is a call of its own, and joins no batch of appends, since it does all or nothing.
func (s store) AppendDeferred(ctx context.Context, records []sdk.DeferredRecord) error {
	entries := make([]*protocol.AppendDeferredRequest_Entry, len(records))
	for i, r := range records {
		encoded, err := r.Record.MarshalBinary()
		if err != nil {
			return err
		}
		entries[i] = &protocol.AppendDeferredRequest_Entry{Record: encoded, Wait: wireWait(r.Wait)}
	}
	_, err := ask(ctx, s, func(ctx context.Context, l *link) (*protocol.AppendDeferredResponse, error) {
		return l.process.rpc.AppendDeferred(ctx, &protocol.AppendDeferredRequest{Store: l.handle, Entries: entries})
	})
	return err
}

func (s store) HasDeferred(ctx context.Context, keys []string) ([]bool, error) {
	wire := make([][]byte, len(keys))
	for i, key := range keys {
		wire[i] = []byte(key)
	}
	resp, err := ask(ctx, s, func(ctx context.Context, l *link) (*protocol.HasDeferredResponse, error) {
		return l.process.rpc.HasDeferred(ctx, &protocol.HasDeferredRequest{Store: l.handle, Keys: wire})
	})
	if err != nil {
		return nil, err
	}
	if len(resp.Has) != len(keys) {
		return nil, fmt.Errorf("plugin %s gave %d answers for %d keys", s.plugin, len(resp.Has), len(keys))
	}
	return resp.Has, nil
}

func (c *consumer) SaveAttempts(ctx context.Context, attempts []sdk.LeaseAttempts) error {
	changes := make([]*protocol.ConsumeRequest_Change, len(attempts))
	for i, a := range attempts {
		changes[i] = wireChange(a)
	}
	return c.change(ctx, protocol.Op_OP_SAVE_ATTEMPTS, changes)
}

func (c *consumer) Defer(ctx context.Context, deferrals []sdk.Deferral) error {
	changes := make([]*protocol.ConsumeRequest_Change, len(deferrals))
	for i, d := range deferrals {
		changes[i] = wireChange(d.LeaseAttempts)
		changes[i].Wait = wireWait(d.Wait)
	}
	return c.change(ctx, protocol.Op_OP_DEFER, changes)
}

func (c *consumer) change(ctx context.Context, op protocol.Op, changes []*protocol.ConsumeRequest_Change) error {
	// An early sdk closes the consumer when it is sent an op that it does not have.
	if !c.defers {
		return cannotDefer(c.store.plugin)
	}
	_, err := c.call(ctx, c.ack, &protocol.ConsumeRequest{Op: op, Changes: changes})
	return err
}

func wireChange(a sdk.LeaseAttempts) *protocol.ConsumeRequest_Change {
	return &protocol.ConsumeRequest_Change{Receipt: uint64(a.Receipt), Attempts: []byte(a.Attempts)}
}

func wireWait(w sdk.Wait) *protocol.Wait {
	return &protocol.Wait{Duration: int64(w.For), Key: []byte(w.Key)}
}
