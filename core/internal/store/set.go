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
	"github.com/esb/esb/sdk"
)

// WriteTimeout is how long a write may stay unconfirmed before its store counts as away.
const WriteTimeout = 15 * time.Second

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
	// Expressions are the parameters that each message gives a value.
	Expressions map[string]*expr.Expr
}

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

// List returns the stores by name.
func (s *Set) List() []*Open {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.open), func(a, b *Open) int { return cmp.Compare(a.Name, b.Name) })
}

// Store writes for the store mediator: to the named store, or else to its failover store.
func (s *Set) Store(ctx context.Context, name string, r *sdk.Record) error {
	computed, err := s.compute(name, r)
	if err != nil {
		return err
	}
	if err = s.write(ctx, name, computed, false); err == nil {
		return nil
	}
	if failover := s.definition(name).Failover; failover != "" {
		second := s.Move(ctx, failover, r)
		if second == nil {
			s.logger.Debug("message went to the failover store", "store", name, "failover", failover, "id", r.ID, "error", err)
			return nil
		}
		return fmt.Errorf("%w; and its failover %w", err, second)
	}
	return err
}

// Move writes a message that has been accepted already, and returns nil once it is durable.
func (s *Set) Move(ctx context.Context, name string, r *sdk.Record) error {
	computed, err := s.compute(name, r)
	if err != nil {
		// To refuse it now would hold it, and all behind it, for good.
		s.logger.Warn("a message is moved without the value of an expression", "id", r.ID, "error", err)
	}
	return s.write(ctx, name, computed, false)
}

// Send writes to the store that stands for an address.
func (s *Set) Send(ctx context.Context, name string, r *sdk.Record) error {
	return s.write(ctx, name, r, true)
}

func (s *Set) write(ctx context.Context, name string, r *sdk.Record, outbound bool) error {
	o := s.enter(name)
	if o == nil {
		return fmt.Errorf("no message store %.200q", name)
	}
	defer o.gate.RUnlock()
	if o.IsSource() || o.Outbound != outbound {
		return fmt.Errorf("no message store %.200q", name)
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
	return s.Move(ctx, name, r)
}

func (s *Set) need(ctx context.Context, name, beside string) error {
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
