package wasm

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/esb/esb/internal/budget"
)

const (
	// maxHandles retires an instance that reloads have filled with parameter sets.
	maxHandles = 1024
	// An instance is retired once it has been idle for idleTime. Linear memory never shrinks, so one
	// that has grown by largeGrowth is retired that long after it last grew, or small messages would
	// keep it for ever.
	idleTime    = 15 * time.Second
	largeGrowth = 16 << 20
	sweepEvery  = idleTime / 3
)

// turns has a token for each call in progress of one mediator or processor. Each has its own, so
// that one whose calls loop cannot hold up another of the same module.
type turns chan struct{}

func newTurns() turns { return make(turns, max(4, 2*runtime.GOMAXPROCS(0))) }

// take waits first come first served. It outlasts one round of calls that loop, and then gives up
// so that a stream of them cannot build an endless queue.
func (t turns) take(ctx context.Context, timeout time.Duration) error {
	select {
	case t <- struct{}{}:
		return nil
	default:
	}
	limit := time.NewTimer(max(timeout, 2*timeout))
	defer limit.Stop()
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			// The call has not begun, so this says nothing of its message.
			return fmt.Errorf("%w: all %d instances stayed in use: %w", budget.ErrBusy, cap(t), ctx.Err())
		}
		return ctx.Err()
	case <-limit.C:
		return fmt.Errorf("%w: all %d instances stayed in use for twice the --wasm-timeout of %v", budget.ErrBusy, cap(t), timeout)
	}
}

// enter counts a call, for which Close waits. The caller ends it with m.calls.Done.
func (m *Module) enter() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return errors.New("the Wasm module is closed")
	}
	m.calls.Add(1)
	return nil
}

// call runs a request about a message, and returns the guest's reply.
func (m *Module) call(ctx context.Context, t turns, r request) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	err := m.enter()
	if err != nil {
		return nil, err
	}
	defer m.calls.Done()
	err = t.take(ctx, m.options.Timeout)
	if err != nil {
		return nil, err
	}
	defer func() { <-t }()

	in := m.take(&m.idle, m.options.Account)
	defer m.put(&m.idle, in)
	began := time.Now()
	reply, err := in.serve(ctx, r)
	m.options.Usage.count(ctx, time.Since(began), err, in.broken)
	return reply, err
}

// ask runs a request about a configuration. Those have an instance of their own, outside the
// account, so that traffic can neither delay a reload nor have it refused.
func (m *Module) ask(r request) ([]byte, error) {
	err := m.enter()
	if err != nil {
		return nil, err
	}
	defer m.calls.Done()
	m.asking.Lock()
	defer m.asking.Unlock()
	in := m.take(&m.forLoads, nil)
	defer m.put(&m.forLoads, in)
	return in.serve(context.Background(), r)
}

// take prefers the instance that was used last, which lets the others grow idle.
func (m *Module) take(from *[]*instance, account *budget.Account) *instance {
	m.mu.Lock()
	defer m.mu.Unlock()
	last := len(*from) - 1
	if last < 0 {
		return &instance{module: m, handles: map[string]uint64{}, memory: memory{claim: account.NewClaim()}}
	}
	in := (*from)[last]
	*from = slices.Delete(*from, last, last+1)
	return in
}

// put keeps an instance for the next call, unless it is to be discarded.
func (m *Module) put(into *[]*instance, in *instance) {
	now := time.Now()
	held := in.memory.size + in.memory.stack
	grew := held > in.held
	in.held = held
	if grew || !in.isLarge() {
		in.expires = now.Add(idleTime)
	}
	discarded := in.broken || len(in.handles) >= maxHandles || !now.Before(in.expires)
	if discarded {
		in.close()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if discarded {
		m.leftGarbage = m.leftGarbage || in.isLarge()
	} else {
		*into = append(*into, in)
	}
	if m.sweeper == nil {
		m.sweeper = time.AfterFunc(sweepEvery, m.sweep)
	}
}

func (in *instance) isLarge() bool { return in.held-in.heldAtStart >= largeGrowth }

// sweep retires the instances whose time is up.
func (m *Module) sweep() {
	now := time.Now()
	expired := func(in *instance) bool { return !now.Before(in.expires) }
	m.mu.Lock()
	collect := m.leftGarbage || slices.ContainsFunc(m.idle, func(in *instance) bool { return expired(in) && in.isLarge() })
	m.leftGarbage = false
	retire(&m.idle, expired)
	retire(&m.forLoads, expired)
	if len(m.idle)+len(m.forLoads) == 0 {
		m.sweeper = nil
	} else {
		m.sweeper.Reset(sweepEvery)
	}
	m.mu.Unlock()
	if collect {
		debug.FreeOSMemory()
	}
}

// free retires idle instances when the account lacks some bytes, the longest idle first.
func (m *Module) free(lacking int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	retire(&m.idle, func(in *instance) bool {
		needed := lacking > 0
		lacking -= in.memory.claim.Held()
		return needed
	})
}

// retire closes and removes the instances that which picks. Its caller holds Module.mu.
func retire(from *[]*instance, which func(*instance) bool) {
	*from = slices.DeleteFunc(*from, func(in *instance) bool {
		picked := which(in)
		if picked {
			in.close()
		}
		return picked
	})
}
