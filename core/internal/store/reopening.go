package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/sdk"
)

// reopenPause is the time between two tries.
const reopenPause = 2 * time.Second

// reopening stands in for a store that a refused reload has closed, and that did not open again as it
// was. The store is away until it does, and the rest of esb goes on.
type reopening struct {
	cancel context.CancelFunc
	done   chan struct{}

	mu sync.Mutex
	// store is nil until it has opened, and cause is why the last try failed.
	store sdk.Store
	cause error
}

func keepReopening(cause error, open func(context.Context) (sdk.Store, error)) *reopening {
	ctx, cancel := context.WithCancel(context.Background())
	r := &reopening{cancel: cancel, done: make(chan struct{}), cause: cause}
	go r.run(ctx, open)
	return r
}

func (r *reopening) run(ctx context.Context, open func(context.Context) (sdk.Store, error)) {
	defer close(r.done)
	for {
		select {
		case <-time.After(reopenPause):
		case <-ctx.Done():
			return
		}
		store, err := open(ctx)
		r.mu.Lock()
		r.store = store
		r.cause = err
		r.mu.Unlock()
		if err == nil {
			return
		}
	}
}

// opened returns the store as one of its interfaces.
func opened[T any](r *reopening) (T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	store, implements := r.store.(T)
	switch {
	case r.store == nil:
		return store, fmt.Errorf("%w: it has not opened again since a refused reload: %w", sdk.ErrUnavailable, r.cause)
	case !implements:
		return store, errors.ErrUnsupported
	}
	return store, nil
}

func (r *reopening) Append(ctx context.Context, records []*sdk.Record) []error {
	store, err := opened[sdk.Store](r)
	if err != nil {
		return slices.Repeat([]error{err}, len(records))
	}
	return store.Append(ctx, records)
}

func (r *reopening) Consume(ctx context.Context, c sdk.ConsumerConfig) (sdk.Consumer, error) {
	store, err := opened[sdk.Store](r)
	if err != nil {
		return nil, err
	}
	return store.Consume(ctx, c)
}

func (r *reopening) Count(ctx context.Context) (sdk.Depth, error) {
	store, err := opened[sdk.Counter](r)
	if err != nil {
		return sdk.Depth{}, err
	}
	return store.Count(ctx)
}

func (r *reopening) Browse(ctx context.Context, after string, limit int) (sdk.Page, error) {
	store, err := opened[sdk.Browser](r)
	if err != nil {
		return sdk.Page{}, err
	}
	return store.Browse(ctx, after, limit)
}

func (r *reopening) Find(ctx context.Context, id string) (*sdk.Record, error) {
	store, err := opened[sdk.Browser](r)
	if err != nil {
		return nil, err
	}
	return store.Find(ctx, id)
}

func (r *reopening) SaveState(ctx context.Context, processor string, state []byte) error {
	store, err := opened[sdk.StateKeeper](r)
	if err != nil {
		return err
	}
	return store.SaveState(ctx, processor, state)
}

func (r *reopening) LoadState(ctx context.Context, processor string) ([]byte, error) {
	store, err := opened[sdk.StateKeeper](r)
	if err != nil {
		return nil, err
	}
	return store.LoadState(ctx, processor)
}

func (r *reopening) AppendDeferred(ctx context.Context, records []sdk.DeferredRecord) error {
	store, err := opened[sdk.Deferrer](r)
	if err != nil {
		return err
	}
	return store.AppendDeferred(ctx, records)
}

func (r *reopening) HasDeferred(ctx context.Context, keys []string) ([]bool, error) {
	store, err := opened[sdk.Deferrer](r)
	if err != nil {
		return nil, err
	}
	return store.HasDeferred(ctx, keys)
}

func (r *reopening) Close() error {
	r.cancel()
	<-r.done
	if r.store == nil {
		return nil
	}
	return r.store.Close()
}
