package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/sdk"
)

// This file makes and writes the store on this node in which the deferred messages of a store without
// [sdk.CanDefer] wait.

const (
	// DeferredSuffix ends its name.
	DeferredSuffix = ".deferred"
	// DeferredClass is its class.
	DeferredClass = "badger"
)

// ErrOnlyDeferred refuses a write to such a store, whose queue no processor reads.
var ErrOnlyDeferred = errors.New("holds only the messages that a processor has deferred, and takes no others")

// DefersItself reports whether the store keeps its messages' attempts and waits.
func (d Definition) DefersItself() bool { return has(d.Plugin, sdk.CanDefer) }

// CanHoldDeferred reports whether a plugin can serve as [DeferredClass].
func CanHoldDeferred(plugin config.Class) bool {
	return plugin.Name == DeferredClass && has(plugin, sdk.CanDefer) && has(plugin, sdk.KeepsData) && has(plugin, sdk.CanCount)
}

// DefersOnNode says for each store whether its deferred messages wait in a store on this node.
func (c Config) DefersOnNode() map[string]bool {
	configured := c.index()
	stores := map[string]bool{}
	for name := range configured.stores {
		_, stores[name] = configured.deferredOf(name)
	}
	return stores
}

// deferredOf returns the store in which a configured one's deferred messages wait, if they wait on this node.
func (x index) deferredOf(name string) (Definition, bool) {
	parent, configured := x.stores[name]
	_, taken := x.stores[name+DeferredSuffix]
	if !configured || taken || parent.DefersItself() || !CanHoldDeferred(x.deferredPlugin) {
		return Definition{}, false
	}
	defaults, _ := x.deferredPlugin.Resolve(nil) // LocalData promises that no parameter is needed
	return Definition{Name: name + DeferredSuffix, Plugin: x.deferredPlugin, Params: defaults, DeferredOf: name}, true
}

// deferredNamed goes by the name, since the catalogue may have been lost.
func (x index) deferredNamed(id identity) (Definition, bool) {
	parent, hasSuffix := strings.CutSuffix(id.name, DeferredSuffix)
	if !hasSuffix || id.class != DeferredClass {
		return Definition{}, false
	}
	return x.deferredOf(parent)
}

// Deferred is the deferred messages of one store, wherever they wait.
type Deferred struct {
	set   *Set
	store string
}

// Deferred returns a view that follows reloads.
func (s *Set) Deferred(store string) Deferred { return Deferred{s, store} }

// HasDeferred is that of [sdk.Deferrer].
func (d Deferred) HasDeferred(ctx context.Context, keys []string) ([]bool, error) {
	if o := d.set.Get(d.store); o != nil && o.Deferrer != nil {
		return o.Deferrer.HasDeferred(ctx, keys)
	}
	o, err := d.set.openDeferred(ctx, d.store)
	if o == nil {
		return make([]bool, len(keys)), err
	}
	return o.Deferrer.HasDeferred(ctx, keys)
}

// Count returns the depth of the store that holds them, of which Deferred and NextDue are theirs.
func (d Deferred) Count(ctx context.Context) (sdk.Depth, error) {
	o := d.set.Get(d.store)
	var err error
	if o == nil || o.Deferrer == nil {
		o, err = d.set.findDeferred(d.store)
	}
	if o == nil || o.Counter == nil {
		return sdk.Depth{}, err
	}
	return o.Counter.Count(ctx)
}

// findDeferred returns the node's store for another's deferred messages, or nil if that has not been
// made. It returns an error if it has, and is not open.
func (s *Set) findDeferred(parent string) (*Open, error) {
	name := parent + DeferredSuffix
	s.mu.RLock()
	defer s.mu.RUnlock()
	if o := s.open[name]; o != nil && o.DeferredOf == parent {
		return o, nil
	}
	closed := s.leftovers[identity{name, DeferredClass}]
	if closed == nil {
		return nil, nil
	}
	if _, inUse := s.current.deferredOf(parent); !inUse {
		return nil, nil
	}
	return nil, fmt.Errorf("store %q is %w: %w", name, sdk.ErrUnavailable, cmp.Or(closed.err, errClosed))
}

// openDeferred is findDeferred, but tries to open a store that is not. To go on without it would let
// messages overtake those that it holds.
func (s *Set) openDeferred(ctx context.Context, parent string) (*Open, error) {
	o, err := s.findDeferred(parent)
	if err != nil {
		return s.needDeferred(ctx, parent)
	}
	return o, nil
}

// nextOpening returns a channel that is closed when a store is next opened.
func (s *Set) nextOpening() <-chan struct{} {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.opened
}

// needDeferred makes or opens the node's store for another's deferred messages.
func (s *Set) needDeferred(ctx context.Context, parent string) (*Open, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	d, possible := s.current.deferredOf(parent)
	existing := s.Get(parent + DeferredSuffix)
	switch {
	case existing != nil && existing.DeferredOf == parent:
		return existing, nil
	case existing != nil:
		return nil, fmt.Errorf("the messages of %q cannot be deferred, since another store has the name %q", parent, existing.Name)
	case !possible || s.closed:
		return nil, fmt.Errorf("the messages of %q cannot be deferred on this node", parent)
	}
	made, err := s.openOne(ctx, d)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if l := s.leftovers[d.identity()]; l != nil {
			l.err = err
		}
		return nil, err
	}
	// The catalogue comes before the first message.
	if err := s.save(made); err != nil {
		s.closeAll([]*Open{made})
		return nil, err
	}
	s.put(made)
	s.logger.Warn("deferred messages leave their store, and wait on this node's disk; their order by key holds only on this node",
		"store", parent, "deferred_in", d.Name)
	return made, nil
}

// appendDeferred returns nil once the records are durable on this node.
func (s *Set) appendDeferred(ctx context.Context, parent string, records []sdk.DeferredRecord) error {
	name := parent + DeferredSuffix
	if o := s.Get(name); o == nil || o.DeferredOf != parent {
		_, err := s.needDeferred(ctx, parent)
		if isDiskFull(err) {
			return fmt.Errorf("%w: %w", sdk.ErrFull, err)
		}
		if err != nil {
			return err
		}
	}
	o, err := s.enter(ctx, name)
	if err != nil {
		return err
	}
	defer o.gate.leave()
	if o.DeferredOf != parent {
		return fmt.Errorf("store %q: %w: a reload has replaced it", name, sdk.ErrUnavailable)
	}
	err = o.Deferrer.AppendDeferred(ctx, records)
	if ctx.Err() == nil {
		o.noteWrite(err)
		s.statsOf(name).countRefused(err)
	}
	if err != nil {
		return fmt.Errorf("store %q: %w", name, err)
	}
	s.statsOf(name).accepted.Add(int64(len(records)))
	return nil
}

// warnOfQueued is for a store that was once configured under the name that deferred messages now use.
func (s *Set) warnOfQueued(ctx context.Context, o *Open) {
	depth, err := o.depth(ctx)
	if err == nil && depth.Messages > depth.Deferred {
		s.logger.Warn("a store for deferred messages holds others from an earlier use of its name, which no processor delivers; `esb store move` takes them",
			"store", o.Name, "messages", depth.Messages-depth.Deferred)
	}
}
