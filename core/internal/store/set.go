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

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/sdk"
)

// WriteTimeout is how long a write may stay unconfirmed before its store counts as away.
const WriteTimeout = 15 * time.Second

// Definition is a <messageStore>.
type Definition struct {
	Name   string
	Plugin sdk.Plugin
	Origin string
	Params sdk.Params
	// Failover takes the store mediator's message when this store cannot.
	Failover string
	// Beside names the configured store that this one was made next to.
	Beside string
}

// Open is an open store.
type Open struct {
	Definition
	sdk.Store
}

// Set is the open stores. Its methods may be called concurrently.
type Set struct {
	dir    *datadir.Dir
	logger *slog.Logger

	// changing is held while a store opens, which may be slow; mu only guards the map.
	changing sync.Mutex
	mu       sync.RWMutex
	open     map[string]*Open
}

// OpenSet opens the configured stores, and those made beside them in earlier runs.
func OpenSet(ctx context.Context, dir *datadir.Dir, definitions []Definition, logger *slog.Logger) (*Set, error) {
	s := &Set{dir: dir, logger: logger, open: map[string]*Open{}}
	if err := s.openAll(ctx, definitions); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Set) openAll(ctx context.Context, definitions []Definition) error {
	known, err := readCatalogue(s.dir)
	if err != nil {
		return err
	}
	for _, d := range definitions {
		if err := s.add(ctx, d); err != nil {
			return err
		}
	}
	for _, k := range known {
		if beside := s.Get(k.Beside); beside != nil && s.Get(k.Name) == nil && beside.Plugin.Name == k.Class {
			if err := s.add(ctx, beside.derive(k.Name)); err != nil {
				return err
			}
		}
		if now := s.Get(k.Name); now == nil || now.Plugin.Name != k.Class {
			s.logger.Warn("a store of the last run is not in the configuration; any messages in it are kept, and wait until it is", "store", k.Name, "class", k.Class)
		}
	}
	return s.remember(known)
}

func (o *Open) derive(name string) Definition {
	return Definition{Name: name, Plugin: o.Plugin, Origin: o.Origin, Params: o.Params, Beside: cmp.Or(o.Beside, o.Name)}
}

func (s *Set) add(ctx context.Context, d Definition) error {
	dir, err := s.dir.Sub("stores", d.Plugin.Name)
	if err != nil {
		return fmt.Errorf("open store %q: %w", d.Name, err)
	}
	store, err := d.Plugin.OpenStore(ctx, sdk.StoreConfig{
		Name: d.Name, Params: d.Params, Derived: d.Beside != "", Dir: dir, Logger: s.logger.With("store", d.Name),
	})
	if err != nil {
		return fmt.Errorf("open store %q: %w", d.Name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[d.Name] = &Open{d, store}
	return nil
}

// Get returns a store, or nil.
func (s *Set) Get(name string) *Open {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.open[name]
}

// List returns the stores by name.
func (s *Set) List() []*Open {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.open), func(a, b *Open) int { return cmp.Compare(a.Name, b.Name) })
}

// Store writes for the store mediator: to the named store, or else to its failover store.
func (s *Set) Store(ctx context.Context, name string, r *sdk.Record) error {
	err := s.Append(ctx, name, r)
	if err == nil {
		return nil
	}
	if o := s.Get(name); o != nil && o.Failover != "" {
		second := s.Append(ctx, o.Failover, r)
		if second == nil {
			s.logger.Debug("message went to the failover store", "store", name, "failover", o.Failover, "id", r.ID, "error", err)
			return nil
		}
		return fmt.Errorf("%w; and its failover %w", err, second)
	}
	return err
}

// Append writes to one store, and returns nil once the record is durable.
func (s *Set) Append(ctx context.Context, name string, r *sdk.Record) error {
	o := s.Get(name)
	if o == nil {
		return fmt.Errorf("no message store %q", name)
	}
	ctx, cancel := context.WithTimeout(ctx, WriteTimeout)
	defer cancel()
	switch results := o.Append(ctx, []*sdk.Record{r}); {
	case len(results) != 1:
		return fmt.Errorf("store %q gave %d results for one message", name, len(results))
	case results[0] == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("store %q: %w: the write was not confirmed in time", name, sdk.ErrUnavailable)
	default:
		return fmt.Errorf("store %q: %w", name, results[0])
	}
}

// Park writes to a store that is made beside another if the configuration has none of that name.
func (s *Set) Park(ctx context.Context, name, beside string, r *sdk.Record) error {
	if err := s.need(ctx, name, beside); err != nil {
		return err
	}
	return s.Append(ctx, name, r)
}

func (s *Set) need(ctx context.Context, name, beside string) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.Get(name) != nil {
		return nil
	}
	d := s.Get(beside).derive(name)
	// The catalogue comes first: a store that it lacks would not be shown after a restart.
	known, err := readCatalogue(s.dir)
	if err == nil {
		err = s.remember(append(known, entry{Name: name, Class: d.Plugin.Name, Beside: d.Beside}))
	}
	if err != nil {
		return err
	}
	return s.add(ctx, d)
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
