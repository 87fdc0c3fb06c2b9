package wasm

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// maxHandles retires an instance that reloads have filled with parameter sets.
const maxHandles = 1024

// call runs a request on an instance of the pool, and returns the guest's reply.
func (m *Module) call(ctx context.Context, r request) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	if m.closed {
		m.mu.Unlock()
		return nil, errors.New("the Wasm module is closed")
	}
	m.calls.Add(1)
	m.mu.Unlock()
	defer m.calls.Done()

	if err := m.wait(ctx); err != nil {
		return nil, err
	}
	defer func() { <-m.slots }()
	in, began := m.take(), time.Now()
	reply, err := in.serve(ctx, r)
	m.served.Add(1)
	m.busy.Add(int64(time.Since(began)))
	if in.broken || len(in.handles) >= maxHandles {
		in.close()
	} else {
		m.mu.Lock()
		m.idle = append(m.idle, in)
		m.mu.Unlock()
	}
	return reply, err
}

// Usage returns how many calls the module has had, and the time that they took.
func (m *Module) Usage() (calls int64, busy time.Duration) {
	return m.served.Load(), time.Duration(m.busy.Load())
}

// wait takes a slot, first come first served. It outlasts one round of calls that loop, and then
// gives up so that a stream of them cannot build an endless queue.
func (m *Module) wait(ctx context.Context) error {
	select {
	case m.slots <- struct{}{}:
		return nil
	default:
	}
	patience := time.NewTimer(max(m.options.Timeout, 2*m.options.Timeout))
	defer patience.Stop()
	select {
	case m.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-patience.C:
		return fmt.Errorf("all %d instances of the module stayed busy for twice the --wasm-timeout of %v", cap(m.slots), m.options.Timeout)
	}
}

// take prefers the instance that was used last, whose memory is likeliest to be in the processor's cache.
func (m *Module) take() *instance {
	m.mu.Lock()
	defer m.mu.Unlock()
	last := len(m.idle) - 1
	if last < 0 {
		return &instance{module: m, handles: map[string]uint64{}}
	}
	in := m.idle[last]
	m.idle[last], m.idle = nil, m.idle[:last]
	return in
}
