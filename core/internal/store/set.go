// Package store holds the open message stores: those of the configuration, and those that esb
// makes on first need to park messages in.
//
// A store that the configuration no longer has stays within an operator's reach until it is empty:
// leftover.go finds and opens it, and unconfigured.go lists and drops it. catalogue.go remembers all
// the stores between starts, and loss.go refuses a start after that list or a class's folder is lost.
//
// For a store that cannot defer, such as a broker, the node does: node_source.go wraps its consumers,
// attempts.go keeps its messages' attempts, and deferred.go the messages that wait.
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

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/tracing"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/sdk"
)

// Open is an open store.
type Open struct {
	Definition
	sdk.Store
	Capabilities

	// source is Store, with what the node keeps for one that cannot defer.
	source   sdk.Source
	gate     gate
	replaced bool
	// loans counts the operators who are taking its messages.
	loans atomic.Int32
	// refusal is why the latest write failed, or nil.
	refusal atomic.Pointer[error]
}

// Consume starts a consumer that is an [sdk.DeferringConsumer], whatever the store's class.
func (o *Open) Consume(ctx context.Context, config sdk.ConsumerConfig) (sdk.Consumer, error) {
	if o.DeferredOf == "" {
		return o.source.Consume(ctx, config)
	}
	consumer, err := o.consumeWithExpiry(ctx, config)
	if err != nil {
		return nil, err
	}
	return consumer, nil
}

// Set is the open stores. Its methods may be called concurrently.
type Set struct {
	// Track is told of what flows store. It may be set before the first write. Whoever moves or parks a
	// message knows why, and so records that.
	Track track.Recorder
	// Tracer, if set before the first write, gives writes their spans.
	Tracer *tracing.Tracer

	dir      *datadir.Dir
	logger   *slog.Logger
	env      Enter
	attempts *attemptFiles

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
	// opened is closed, and replaced, whenever a store is added to open.
	opened chan struct{}
	config Config
	// current is config by name, and configured has the stores of earlier configurations too.
	current    index
	configured map[string]Definition

	// stats holds a *stats for each store's name.
	stats sync.Map
}

// NewSet reads which stores a data directory has, and refuses one that has lost some. It writes nothing,
// and opens none before the first [Set.Change].
func NewSet(dir *datadir.Dir, find FindClass, env Enter, logger *slog.Logger) (*Set, error) {
	s := &Set{
		dir: dir, env: env, logger: logger, config: Config{Find: find}, Track: track.Discard{},
		attempts:     openAttemptFiles(dir, logger),
		opened:       make(chan struct{}),
		usedFolders:  map[string]bool{},
		askedPlugins: map[string]uint64{},
		open:         map[string]*Open{},
		leftovers:    map[identity]*leftover{},
		configured:   map[string]Definition{},
	}
	known, err := s.loadCatalogue()
	if err != nil {
		return nil, err
	}
	for _, class := range known.Folders {
		s.usedFolders[class] = true
	}
	for _, e := range known.Stores {
		s.addLeftover(e)
	}
	return s, nil
}

// configure keeps what is no reason to open a store again: its failover store and its expressions.
func (s *Set) configure(c Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A store that was removed keeps its own, for the flows that are still in progress.
	maps.DeleteFunc(s.configured, func(name string, _ Definition) bool { return s.open[name] == nil })
	maps.Copy(s.configured, byName(c.Stores))
	s.current = c.index()
	s.config = c
}

func (s *Set) definition(name string) Definition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.configured[name]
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
	store, err := s.callOpenStore(ctx, d)
	if err != nil {
		return nil, fmt.Errorf("open store %q: %w", d.Name, err)
	}
	if d.KeepsData() && checkFolder(s.dir.Path(), d.Plugin.Name) == nil {
		s.usedFolders[d.Plugin.Name] = true
	}
	return s.newOpen(d, store), nil
}

func (s *Set) callOpenStore(ctx context.Context, d Definition) (sdk.Store, error) {
	dir, err := s.dir.Sub(datadir.StoresFolder, d.Plugin.Name)
	if err != nil {
		return nil, err
	}
	return d.Plugin.OpenStore(ctx, sdk.StoreConfig{
		Name: d.Name, Params: d.Params, Derived: d.Beside != "", Inbound: d.Inbound,
		Dir: dir, Logger: s.logger.With("store", d.Name),
	})
}

func (s *Set) newOpen(d Definition, store sdk.Store) *Open {
	o := &Open{Definition: d, Store: store, Capabilities: capabilitiesOf(store, d.Plugin.Description), source: store, gate: newGate()}
	if d.DefersItself() {
		return o
	}
	onNode := nodeSource{Source: store, set: s, queue: d.identity()}
	o.source = onNode
	if o.Browser != nil {
		o.Browser = nodeBrowser{o.Browser, onNode}
	}
	return o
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
	close(s.opened)
	s.opened = make(chan struct{})
}

// enter returns a store that stays open until its gate is left.
func (s *Set) enter(ctx context.Context, name string) (*Open, error) {
	for {
		o := s.Get(name)
		if o == nil {
			return nil, fmt.Errorf("no message store %.200q", name)
		}
		if !o.gate.enter(ctx) {
			return nil, fmt.Errorf("store %q: %w: a reload is still opening it", name, sdk.ErrUnavailable)
		}
		if !o.replaced {
			return o, nil
		}
		o.gate.leave()
	}
}

// Get returns a store, or nil.
func (s *Set) Get(name string) *Open {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.open[name]
}

// Has reports whether a message store is open.
func (s *Set) Has(name string) bool { return s.Get(name) != nil }

// List returns the stores by name.
func (s *Set) List() []*Open {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.open), func(a, b *Open) int { return cmp.Compare(a.Name, b.Name) })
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
