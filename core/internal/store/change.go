package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/esb/esb/sdk"
)

// ErrNotRestored says that a change failed, and that a store could not be opened again as it was.
var ErrNotRestored = errors.New("a store could not be opened again as it was")

// Reopens reports whether [Set.Change] would close and open a store to make it d.
func (s *Set) Reopens(d Definition) bool {
	o := s.Get(d.Name)
	return o != nil && o.differs(d)
}

func (o *Open) differs(d Definition) bool {
	return o.Plugin.Revision != d.Plugin.Revision || o.Beside != d.Beside || o.Inbound != d.Inbound ||
		o.Files != d.Files || !maps.Equal(o.Params, d.Params)
}

// Refuses returns why [Set.Change] would refuse now, so that nothing need be stopped for it in vain.
func (s *Set) Refuses(ctx context.Context, c Config) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	configured := byName(c.Stores)
	for _, o := range s.List() {
		next := successor(o, configured, c.Find)
		if s.givesUp(o, next, configured) {
			if err := o.checkLosesNothing(ctx); err != nil {
				return err
			}
		}
		// Once closed, it could not be opened again, and what it can still deliver would be gone.
		if o.differs(next) {
			if err := s.checkUsedFolder(o.Plugin.Name); err != nil {
				return err
			}
		}
	}
	return s.checkLeftovers(ctx, c)
}

// checkLeftovers refuses a change that would cut an operator's work short, or end a leftover's messages.
func (s *Set) checkLeftovers(ctx context.Context, c Config) error {
	for _, l := range s.disturbedLeftovers(c) {
		if l.isBorrowed() {
			return fmt.Errorf("messages of %q are being moved, replayed or removed; try again afterwards", l.entry.Name)
		}
		if c.replaces(l.open.Plugin) {
			if err := l.open.checkLosesNothing(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// givesUp reports whether a change would end a store that is not durable. The caller holds changing.
func (s *Set) givesUp(o *Open, next Definition, configured map[string]Definition) bool {
	removed := o.isIn(s.current) && !o.isIn(configured)
	return !o.isDurable() && (removed || next.Plugin.Revision != o.Plugin.Revision)
}

// isIn reports whether a configuration has the store, or the one that it was made beside.
func (o *Open) isIn(configured map[string]Definition) bool {
	_, itself := configured[o.Name]
	beside, hasBeside := configured[o.Beside]
	// A durable one stays behind when that changes its class. Any other is carried over by Need.
	return itself || hasBeside && (beside.Plugin.Name == o.Plugin.Name || !o.isDurable())
}

// Change makes the stores those of a new configuration, or else leaves them as they were. A store
// that is the same stays open. Writes to one that differs wait while it is opened again; its
// consumers must have stopped. One that is no longer configured stays until [Set.Prune].
func (s *Set) Change(ctx context.Context, c Config) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	err := s.change(ctx, c)
	// This may be slow, so it comes after writes have been let in again.
	s.openLeftovers(ctx)
	return err
}

func (s *Set) change(ctx context.Context, c Config) error {
	if err := s.checkLeftovers(ctx, c); err != nil {
		return err
	}
	configured := byName(c.Stores)
	var reopened []*Open
	var wanted []Definition
	for _, o := range s.List() {
		d := successor(o, configured, c.Find)
		givenUp := s.givesUp(o, d, configured)
		if !o.differs(d) && !givenUp {
			continue
		}
		// With the gate shut, a store that is found empty stays empty.
		o.gate.Lock()
		defer o.gate.Unlock()
		if givenUp {
			if err := o.checkLosesNothing(ctx); err != nil {
				return err
			}
		}
		if o.differs(d) {
			reopened, wanted = append(reopened, o), append(wanted, d)
		}
	}
	for _, d := range c.Stores {
		if s.Get(d.Name) == nil {
			wanted = append(wanted, d)
		}
	}

	// All close before any opens, since a new plugin needs the files that the old one has locked.
	s.closeAll(reopened)
	for _, l := range s.disturbedLeftovers(c) {
		s.closeLeftover(l)
	}
	opened, err := s.openEach(ctx, wanted)
	if err != nil {
		var before []Definition
		for _, o := range reopened {
			before = append(before, o.Definition)
		}
		var again error
		if opened, again = s.openEach(ctx, before); again != nil {
			return errors.Join(err, ErrNotRestored, again)
		}
	}
	s.put(opened...)
	for _, o := range reopened {
		o.replaced = true
		changedClass := s.Get(o.Name).identity() != o.identity()
		if changedClass && o.isDurable() && o.IsMessageStore() {
			s.keepAsLeftover(o.Definition, nil)
		}
	}
	if err != nil {
		return err
	}
	s.configure(c)
	s.trySave()
	return nil
}

func byName(definitions []Definition) map[string]Definition {
	named := make(map[string]Definition, len(definitions))
	for _, d := range definitions {
		named[d.Name] = d
	}
	return named
}

// successor is what an open store becomes under a new configuration.
func successor(o *Open, configured map[string]Definition, find FindClass) Definition {
	if d, ok := configured[o.Name]; ok {
		return d
	}
	if beside, ok := configured[o.Beside]; ok && beside.Plugin.Name == o.Plugin.Name {
		return beside.derive(o.Name)
	}
	// One process serves all the stores of a class, those that wait to be pruned included.
	d := o.Definition
	if plugin, installed := find.named(d.Plugin.Name); installed {
		d.Plugin.OpenStore = plugin.OpenStore
		d.Plugin.Revision = plugin.Revision
	}
	return d
}

// checkLosesNothing refuses to give up a store whose messages would go with it.
func (o *Open) checkLosesNothing(ctx context.Context) error {
	if o.isDurable() {
		return nil
	}
	counter, ok := o.Store.(sdk.Counter)
	if !ok || !slices.Contains(o.Plugin.Capabilities, sdk.CanCount) {
		return fmt.Errorf("the store %q is not durable and cannot say whether it is empty; restart esb to replace or remove it", o.Name)
	}
	depth, err := counter.Count(ctx)
	if err == nil && depth.Messages > 0 {
		err = fmt.Errorf("it holds %d messages, which would be lost; let them be delivered first", depth.Messages)
	}
	if err != nil {
		return fmt.Errorf("the store %q is not durable, and cannot be replaced or removed now: %w", o.Name, err)
	}
	return nil
}

// openEach opens all or none.
func (s *Set) openEach(ctx context.Context, definitions []Definition) ([]*Open, error) {
	var opened []*Open
	for _, d := range definitions {
		o, err := s.openOne(ctx, d)
		if err != nil {
			s.closeAll(opened)
			return nil, err
		}
		opened = append(opened, o)
	}
	return opened, nil
}

// closeAll only logs a failure: what a store has confirmed is safe however it ends.
func (s *Set) closeAll(stores []*Open) {
	for _, o := range stores {
		if err := o.Close(); err != nil {
			s.logger.Warn("a store did not close cleanly", "store", o.Name, "error", err)
		}
	}
}

// Prune takes away the stores that the configuration does not have, once no flow of an older one is
// left. Those that hold messages stay as [Unconfigured].
func (s *Set) Prune(ctx context.Context) {
	s.changing.Lock()
	pruned := false
	for _, o := range s.List() {
		if !o.isIn(s.current) {
			s.prune(ctx, o)
			pruned = true
		}
	}
	if pruned {
		s.openLeftovers(ctx)
	}
	s.changing.Unlock()
	s.dropEmpty(ctx)
}

func (s *Set) prune(ctx context.Context, o *Open) {
	// An operator's move may still be writing to it.
	o.gate.Lock()
	defer o.gate.Unlock()
	o.replaced = true
	if !o.IsMessageStore() {
		s.mu.Lock()
		delete(s.open, o.Name)
		s.mu.Unlock()
		s.closeAll([]*Open{o})
		return
	}
	s.keepAsLeftover(o.Definition, o)
	if !s.config.replaces(o.Plugin) {
		return
	}
	// Its plugin has been uninstalled, and ends with the old configuration. This is the last chance to count.
	l := s.leftovers[o.identity()]
	ctx, cancel := context.WithTimeout(ctx, tidyTimeout)
	defer cancel()
	depth, err := o.depth(ctx)
	if err == nil && depth == (sdk.Depth{}) {
		s.dropEmptied(l)
	} else {
		s.closeLeftover(l)
	}
}
