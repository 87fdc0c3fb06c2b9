// Package store holds the open message stores: those of the configuration, and those that esb
// makes on first need to park messages in.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/class"
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/failure"
	"github.com/esb/esb/sdk"
)

// Definition is a <messageStore>.
type Definition struct {
	Name   string
	Plugin class.Class
	Params sdk.Params
	// Failover takes the store mediator's message when this store cannot.
	Failover string
	// Beside names the configured store that this one was made next to.
	Beside string
	// Inbound marks an inbound endpoint's source, and the stores made beside it.
	Inbound bool
	// Outbound marks the store that stands for an address, such as jms:/orders.
	Outbound bool
	// Files is a digest of the files that Params name.
	Files string
	// TTL is how old a message may be when it is delivered, or 0 for any age.
	TTL time.Duration
	// Expressions are the parameters that each message gives a value.
	Expressions map[string]*expr.Expr
	// IgnoresChanges is idempotency.compare set to false: a repeat with another body is not parked.
	IgnoresChanges bool
}

// ChecksRepeats reports whether the store has an idempotency key.
func (d Definition) ChecksRepeats() bool { return d.Expressions[sdk.ParamIdempotencyKey] != nil }

// IsSource reports whether the store is only an inbound endpoint's source, which is no message store.
func (d Definition) IsSource() bool { return d.Inbound && d.Beside == "" }

// IsMessageStore reports whether users know the store as one.
func (d Definition) IsMessageStore() bool { return !d.IsSource() && !d.Outbound }

// Open is an open store.
type Open struct {
	Definition
	sdk.Store

	// gate is shared by writes, and held alone while the store is replaced.
	gate     sync.RWMutex
	replaced bool
}

// Set is the open stores. Its methods may be called concurrently.
type Set struct {
	dir    *datadir.Dir
	logger *slog.Logger
	env    Enter

	// changing is held while a store opens, which may be slow; mu only guards the map.
	changing sync.Mutex
	mu       sync.RWMutex
	open     map[string]*Open
	// current is the stores of the configuration, and configured those of earlier ones too.
	configured, current map[string]Definition
	// stats holds a *stats for each store's name.
	stats sync.Map
	guard failure.Guard
}

// OpenSet opens the configured stores, and those made beside them in earlier runs.
func OpenSet(ctx context.Context, dir *datadir.Dir, definitions []Definition, env Enter, logger *slog.Logger) (*Set, error) {
	s := &Set{dir: dir, env: env, logger: logger, open: map[string]*Open{}, configured: map[string]Definition{}}
	if err := s.openAll(ctx, definitions); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Set) openAll(ctx context.Context, definitions []Definition) error {
	// Opening a store writes to it, so a newer catalogue is refused first.
	if _, err := readCatalogue(s.dir); err != nil {
		return err
	}
	for _, d := range definitions {
		if err := s.add(ctx, d); err != nil {
			return err
		}
	}
	s.configure(definitions)
	return s.catchUp(ctx)
}

// configure keeps what is no reason to open a store again: its failover store and its expressions.
func (s *Set) configure(definitions []Definition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A store that was removed keeps its own, for the flows that are still in progress.
	maps.DeleteFunc(s.configured, func(name string, _ Definition) bool { return s.open[name] == nil })
	maps.Copy(s.configured, byName(definitions))
	s.current = byName(definitions)
}

func (s *Set) definition(name string) Definition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.configured[name]
}

// catchUp opens the stores that were made beside the open ones, and brings the catalogue up to date.
func (s *Set) catchUp(ctx context.Context) error {
	known, err := readCatalogue(s.dir)
	if err != nil {
		return err
	}
	for _, k := range known {
		if beside := s.Get(k.Beside); beside != nil && s.Get(k.Name) == nil && beside.Plugin.Name == k.Class {
			if err := s.add(ctx, beside.derive(k.Name)); err != nil {
				return err
			}
		}
		if now := s.Get(k.Name); now == nil || now.Plugin.Name != k.Class {
			s.logger.Warn("a store is no longer in the configuration; any messages in it are kept, and wait until it is again", "store", k.Name, "class", k.Class)
		}
	}
	return s.remember(known)
}

func (o Definition) derive(name string) Definition {
	return Definition{Name: name, Plugin: o.Plugin, Params: o.Params, Files: o.Files, Inbound: o.Inbound, Beside: cmp.Or(o.Beside, o.Name)}
}

func (s *Set) add(ctx context.Context, d Definition) error {
	o, err := s.openOne(ctx, d)
	if err == nil {
		s.put(o)
	}
	return err
}

func (s *Set) openOne(ctx context.Context, d Definition) (*Open, error) {
	dir, err := s.dir.Sub("stores", d.Plugin.Name)
	if err != nil {
		return nil, fmt.Errorf("open store %q: %w", d.Name, err)
	}
	store, err := d.Plugin.OpenStore(ctx, sdk.StoreConfig{
		Name: d.Name, Params: d.Params, Derived: d.Beside != "", Inbound: d.Inbound, Outbound: d.Outbound,
		Dir: dir, Logger: s.logger.With("store", d.Name),
	})
	if err != nil {
		return nil, fmt.Errorf("open store %q: %w", d.Name, err)
	}
	return &Open{Definition: d, Store: store}, nil
}

func (s *Set) put(all ...*Open) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range all {
		s.open[o.Name] = o
	}
}

// enter returns a store that stays open until its gate is left, or nil.
func (s *Set) enter(name string) *Open {
	for {
		o := s.Get(name)
		if o == nil {
			return nil
		}
		if o.gate.RLock(); !o.replaced {
			return o
		}
		o.gate.RUnlock()
	}
}

// Get returns a store, or nil.
func (s *Set) Get(name string) *Open {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.open[name]
}

// Has reports whether a message store is open.
func (s *Set) Has(name string) bool {
	o := s.Get(name)
	return o != nil && o.IsMessageStore()
}

// List returns the stores by name.
func (s *Set) List() []*Open {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.open), func(a, b *Open) int { return cmp.Compare(a.Name, b.Name) })
}

// Need makes a store beside another, unless there is one with its name.
func (s *Set) Need(ctx context.Context, name, beside string) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	old, configured := s.Get(name), s.Get(beside)
	if configured == nil {
		return fmt.Errorf("no message store %q", beside)
	}
	// One that was made in memory gives way once it stands beside a durable store.
	if old != nil && (old.Beside == "" || old.isDurable() || !configured.isDurable()) {
		return nil
	}
	d := configured.derive(name)
	if configured.isDurable() {
		// The catalogue comes first: a store that it lacks would not be shown after a restart.
		known, err := readCatalogue(s.dir)
		if err == nil {
			err = s.remember(append(known, entry{Name: name, Class: d.Plugin.Name, Beside: d.Beside}))
		}
		if err != nil {
			return err
		}
	}
	made, err := s.openOne(ctx, d)
	if err != nil {
		return err
	}
	if old != nil {
		old.gate.Lock()
		defer old.gate.Unlock()
		if err := copyAll(ctx, old, made); err != nil {
			s.closeAll([]*Open{made})
			return fmt.Errorf("carry the messages of %q over to the class %s: %w", name, d.Plugin.Name, err)
		}
		old.replaced = true
		s.closeAll([]*Open{old})
	}
	s.put(made)
	return nil
}

func copyAll(ctx context.Context, from, to *Open) error {
	browser, ok := from.Store.(sdk.Browser)
	if !ok || !slices.Contains(from.Plugin.Capabilities, sdk.CanBrowse) {
		return from.checkLosesNothing(ctx)
	}
	for after := ""; ; {
		page, err := browser.Browse(ctx, after, 256)
		if err == nil {
			err = errors.Join(to.Append(ctx, page.Records)...)
		}
		if after = page.Next; err != nil || after == "" {
			return err
		}
	}
}

// Close closes all the stores.
func (s *Set) Close() error {
	var errs []error
	for _, o := range s.List() {
		if err := o.Close(); err != nil {
			errs = append(errs, fmt.Errorf("close store %q: %w", o.Name, err))
		}
	}
	return errors.Join(errs...)
}
