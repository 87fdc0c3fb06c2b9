// Package pool holds what outlives a reload, such as an endpoint's suspension, a plugin's mediator or
// a connection to a broker.
//
// While a configuration loads, its builders ask its [Holder] for values by fingerprint, with [Get]. A
// value that the running configuration holds too is shared. A value's life is then:
//
//  1. It is made at load. `esb validate` does that too, so making it opens no port, store or connection.
//  2. If it is an [Opener], it is opened before its first configuration runs. An error refuses the reload.
//  3. If it is an [io.Closer], it is closed once the last configuration that holds it has retired or
//     been refused, whether it was opened or not.
package pool

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/datadir"
)

// Opener is a value that needs something of a running server.
type Opener interface {
	// Open is called until it has succeeded once. The context bounds only the call.
	Open(context.Context, Env) error
}

// Env is what a value is opened with.
type Env struct {
	Data   *datadir.Dir
	Logger *slog.Logger
}

// Pool counts the holders of each value. The zero value is ready. One configuration loads at a time,
// while others may be released.
type Pool struct {
	mu      sync.Mutex
	entries map[key]*entry
}

// key has the type, so that two builders cannot get each other's values.
type key struct {
	valueType   reflect.Type
	fingerprint config.Fingerprint
}

type entry struct {
	key     key
	value   any
	holders int
	opened  bool
}

// Holder is one configuration's share of a pool.
type Holder struct {
	pool *Pool
	// held is in the order of asking, with an entry for each time.
	held []*entry
}

// NewHolder returns a holder that holds nothing yet.
func (p *Pool) NewHolder() *Holder { return &Holder{pool: p} }

// Get returns the value with a fingerprint, which it creates if the pool has none.
func Get[T any](h *Holder, fingerprint config.Fingerprint, create func() (T, error)) (T, error) {
	k := key{reflect.TypeFor[T](), fingerprint}
	e := h.pool.share(k)
	if e == nil {
		// This may call a plugin, so no lock is held.
		value, err := create()
		if err != nil {
			return value, err
		}
		e = h.pool.add(k, value)
	}
	h.held = append(h.held, e)
	value, _ := e.value.(T) // only a nil interface fails
	return value, nil
}

func (p *Pool) share(k key) *entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.entries[k]
	if e != nil {
		e.holders++
	}
	return e
}

func (p *Pool) add(k key, value any) *entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.entries == nil {
		p.entries = map[key]*entry{}
	}
	e := &entry{key: k, value: value, holders: 1}
	p.entries[k] = e
	return e
}

// drop reports whether that was the entry's last holder.
func (p *Pool) drop(e *entry) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.holders--
	if e.holders > 0 {
		return false
	}
	delete(p.entries, e.key)
	return true
}

// Open opens the values that are not open yet, and stops at the first error.
func (h *Holder) Open(ctx context.Context, env Env) error {
	for _, e := range h.held {
		opener, needsOpening := e.value.(Opener)
		if !needsOpening || e.opened {
			continue
		}
		if err := opener.Open(ctx, env); err != nil {
			return err
		}
		e.opened = true
	}
	return nil
}

// Release lets go of all the values, and closes those that no other holder has, the latest first.
func (h *Holder) Release() error {
	var errs []error
	for _, e := range slices.Backward(h.held) {
		wasLast := h.pool.drop(e)
		if closer, closes := e.value.(io.Closer); closes && wasLast {
			errs = append(errs, closer.Close())
		}
	}
	h.held = nil
	return errors.Join(errs...)
}

// All returns the values of a type that a holder has, each once.
func All[T any](h *Holder) []T {
	var values []T
	seen := map[*entry]bool{}
	for _, e := range h.held {
		value, isT := e.value.(T)
		if isT && !seen[e] {
			seen[e] = true
			values = append(values, value)
		}
	}
	return values
}
