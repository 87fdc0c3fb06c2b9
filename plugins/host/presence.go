package host

import (
	"context"
	"sync"
	"time"
)

// presence holds something that comes and goes: a process, or a store or processor inside one.
type presence[T any] struct {
	plugin string

	mu    sync.Mutex
	state *state[T]
}

// state is never changed, only replaced, which closes next.
type state[T any] struct {
	value T
	// life is nil if there is no value. Then cause says why, and since from when.
	life  context.Context
	cause error
	since time.Time
	next  chan struct{}
}

func (p *presence[T]) set(s *state[T]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if old := p.state; old != nil {
		// A new cause does not make a new absence.
		if old.life == nil && !s.since.IsZero() {
			s.since = old.since
		}
		close(old.next)
	}
	s.next = make(chan struct{})
	p.state = s
}

func (p *presence[T]) arrive(life context.Context, value T) {
	p.set(&state[T]{value: value, life: life})
}

func (p *presence[T]) leave(cause error) { p.set(&state[T]{cause: cause, since: time.Now()}) }

// finish is leaving for good, which nobody waits out.
func (p *presence[T]) finish() { p.set(&state[T]{cause: errClosed}) }

// hasArrived reports whether there has ever been a value.
func (p *presence[T]) hasArrived() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state != nil
}

// get returns the value. If it is away, get waits until it has been away for grace.
func (p *presence[T]) get(ctx context.Context, grace time.Duration) (none T, err error) {
	for ctx.Err() == nil {
		p.mu.Lock()
		s := p.state
		p.mu.Unlock()
		cause, since := s.cause, s.since
		if s.life != nil {
			if s.life.Err() == nil {
				return s.value, nil
			}
			cause, since = context.Cause(s.life), time.Now()
		}
		if since.IsZero() || time.Since(since) >= grace {
			return none, away(p.plugin, cause)
		}
		select {
		case <-s.next:
		case <-ctx.Done():
		case <-time.After(grace - time.Since(since)):
			return none, away(p.plugin, cause)
		}
	}
	return none, ctx.Err()
}
