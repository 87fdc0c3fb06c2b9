//go:build !wasip1

package sdk

import (
	"context"
	"time"

	"github.com/esb/esb/plugins/protocol"
)

func (s *server) AppendDeferred(ctx context.Context, req *protocol.AppendDeferredRequest) (*protocol.AppendDeferredResponse, error) {
	err := useStore(ctx, s, req.Store, func(ctx context.Context, store Deferrer) error {
		records := make([]DeferredRecord, len(req.Entries))
		for i, entry := range req.Entries {
			records[i] = DeferredRecord{Record: new(Record), Wait: waitOf(entry.Wait)}
			if err := records[i].Record.UnmarshalBinary(entry.Record); err != nil {
				return err
			}
		}
		req.Entries = nil // a large record is not held twice while the store works
		return store.AppendDeferred(ctx, records)
	})
	return &protocol.AppendDeferredResponse{Error: wireError(err)}, nil
}

func (s *server) HasDeferred(ctx context.Context, req *protocol.HasDeferredRequest) (*protocol.HasDeferredResponse, error) {
	keys := make([]string, len(req.Keys))
	for i, key := range req.Keys {
		keys[i] = string(key)
	}
	var has []bool
	err := useStore(ctx, s, req.Store, func(ctx context.Context, store Deferrer) (err error) {
		has, err = store.HasDeferred(ctx, keys)
		return err
	})
	return &protocol.HasDeferredResponse{Has: has, Error: wireError(err)}, nil
}

func attemptsOf(changes []*protocol.ConsumeRequest_Change) []LeaseAttempts {
	attempts := make([]LeaseAttempts, len(changes))
	for i, change := range changes {
		attempts[i] = LeaseAttempts{Receipt: Receipt(change.Receipt), Attempts: string(change.Attempts)}
	}
	return attempts
}

func deferralsOf(changes []*protocol.ConsumeRequest_Change) []Deferral {
	deferrals := make([]Deferral, len(changes))
	for i, attempts := range attemptsOf(changes) {
		deferrals[i] = Deferral{LeaseAttempts: attempts, Wait: waitOf(changes[i].Wait)}
	}
	return deferrals
}

func waitOf(wire *protocol.Wait) Wait {
	return Wait{For: time.Duration(wire.GetDuration()), Key: string(wire.GetKey())}
}
