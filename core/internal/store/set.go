// Package store holds the open message stores: those of the configuration, and those that esb
// makes on first need to park messages in.
//
// A store that the configuration no longer has stays within an operator's reach until it is empty:
// leftover.go finds and opens it, and unconfigured.go lists and drops it. catalogue.go remembers all
// the stores between starts, and loss.go refuses a start after that list or a class's folder is lost.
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
	"sync/atomic"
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
	// Files is what [DigestFiles] gave for Params.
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

// KeepsData reports whether the store's messages are in the data directory.
func (d Definition) KeepsData() bool { return has(d.Plugin, sdk.KeepsData) }

func (d Definition) isDurable() bool { return has(d.Plugin, sdk.Durable) }

func has(plugin class.Class, c sdk.Capability) bool { return slices.Contains(plugin.Capabilities, c) }

// Config is what a configuration says of stores.
type Config struct {
	Stores []Definition
	// Made maps the name of each store that may be made on first need to the one that it is made beside.
	Made map[string]string
	Find FindClass
}

// FindClass returns the store plugin that answers to a class. Nil finds none.
type FindClass func(name string) (class.Class, bool)

// named passes over a plugin that only answers to the name, since that has another folder.
func (find FindClass) named(name string) (class.Class, bool) {
	if find == nil {
		return class.Class{}, false
	}
	plugin, found := find(name)
	if !found || plugin.Name != name {
		return class.Class{}, false
	}
	return plugin, true
}

// replaces reports whether the configuration has another version of a plugin, or none.
func (c Config) replaces(plugin class.Class) bool {
	now, installed := c.Find.named(plugin.Name)
	return !installed || now.Revision != plugin.Revision
}

// Open is an open store.
type Open struct {
	Definition
	sdk.Store

	// gate is shared by writes, and held alone while the store is replaced.
	gate     sync.RWMutex
	replaced bool
	// loans counts the operators who are taking its messages.
	loans atomic.Int32
}

// Set is the open stores. Its methods may be called concurrently.
type Set struct {
	dir    *datadir.Dir
	logger *slog.Logger
	env    Enter

	// changing is held while a store opens, which may be slow. It guards the fields up to mu.
	changing sync.Mutex
	// usedFolders holds the classes whose folder must have files.
	usedFolders map[string]bool
	// askedPlugins has the revision of each plugin that has listed its stores.
	askedPlugins map[string]uint64
	// unsaved is set while the catalogue is out of date.
	unsaved bool
	closed  bool

	// These are written with both changing and mu held, and read with either.
	mu        sync.RWMutex
	open      map[string]*Open
	leftovers map[identity]*leftover
	config    Config
	// current is the stores of the configuration, and configured those of earlier ones too.
	configured, current map[string]Definition

	// stats holds a *stats for each store's name.
	stats sync.Map
	guard failure.Guard
}

// OpenSet opens the configured stores, those made beside them in earlier runs, and those that are no
// longer configured and may hold messages.
func OpenSet(ctx context.Context, dir *datadir.Dir, c Config, env Enter, logger *slog.Logger) (*Set, error) {
	s := &Set{
		dir: dir, env: env, logger: logger, config: c,
		usedFolders:  map[string]bool{},
		askedPlugins: map[string]uint64{},
		open:         map[string]*Open{},
		leftovers:    map[identity]*leftover{},
		configured:   map[string]Definition{},
	}
	if err := s.openAll(ctx, c); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.dropEmpty(ctx)
	return s, nil
}

func (s *Set) openAll(ctx context.Context, c Config) error {
	// Opening a store writes to it, so whatever refuses the start comes first.
	known, err := s.loadCatalogue()
	if err != nil {
		return err
	}
	for _, class := range known.Folders {
		s.usedFolders[class] = true
	}
	for _, e := range known.Stores {
		s.addLeftover(e)
	}
	for _, d := range c.Stores {
		if err := s.add(ctx, d); err != nil {
			return err
		}
	}
	s.configure(c)
	s.openLeftovers(ctx)
	return nil
}

// configure keeps what is no reason to open a store again: its failover store and its expressions.
func (s *Set) configure(c Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A store that was removed keeps its own, for the flows that are still in progress.
	maps.DeleteFunc(s.configured, func(name string, _ Definition) bool { return s.open[name] == nil })
	maps.Copy(s.configured, byName(c.Stores))
	s.current = byName(c.Stores)
	s.config = c
}

func (s *Set) definition(name string) Definition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.configured[name]
}

func (d Definition) derive(name string) Definition {
	return Definition{Name: name, Plugin: d.Plugin, Params: d.Params, Files: d.Files, Inbound: d.Inbound, Beside: cmp.Or(d.Beside, d.Name)}
}

func (s *Set) add(ctx context.Context, d Definition) error {
	o, err := s.openOne(ctx, d)
	if err == nil {
		s.put(o)
	}
	return err
}

func (s *Set) openOne(ctx context.Context, d Definition) (*Open, error) {
	if err := s.checkUsedFolder(d.Plugin.Name); err != nil {
		return nil, fmt.Errorf("open store %q: %w", d.Name, err)
	}
	// A plugin need not let one store be open twice.
	if l := s.leftovers[d.identity()]; l != nil {
		s.closeLeftover(l)
	}
	dir, err := s.dir.Sub(datadir.StoresFolder, d.Plugin.Name)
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
	if d.KeepsData() && checkFolder(s.dir.Path(), d.Plugin.Name) == nil {
		s.usedFolders[d.Plugin.Name] = true
	}
	return &Open{Definition: d, Store: store}, nil
}

// put needs changing to be held.
func (s *Set) put(all ...*Open) {
	for _, o := range all {
		s.warnIfMoved(o)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range all {
		s.open[o.Name] = o
		delete(s.leftovers, o.identity())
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
	made, err := s.openOne(ctx, d)
	if err != nil {
		return err
	}
	// The catalogue comes before the first message: a store that it lacks may not be found after a restart.
	if d.isDurable() {
		if err := s.save(made); err != nil {
			s.closeAll([]*Open{made})
			return err
		}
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
	s.changing.Lock()
	defer s.changing.Unlock()
	s.closed = true
	all := s.List()
	for _, l := range s.leftovers {
		if l.open != nil {
			all = append(all, l.open)
		}
	}
	var errs []error
	for _, o := range all {
		if err := o.Close(); err != nil {
			errs = append(errs, fmt.Errorf("close store %q: %w", o.Name, err))
		}
	}
	return errors.Join(errs...)
}
