package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/esb/esb/sdk"
)

// OpenTimeout bounds the opening of a store at a reload, during which it takes no writes.
const OpenTimeout = 30 * time.Second

// ErrBorrowed ends the refusal of a change that would cut an operator's work short.
var ErrBorrowed = errors.New("are being moved, replayed or removed; try again afterwards")

// Reopens reports whether [Set.Change] would close and open a store to make it d.
func (s *Set) Reopens(d Definition) bool {
	o := s.Get(d.Name)
	return o != nil && o.differs(d)
}

func (o *Open) differs(d Definition) bool { return o.fingerprint() != d.fingerprint() }

// Disturbed lists the open stores that a change to c would open again, or leave unconfigured.
func (s *Set) Disturbed(c Config) []string {
	s.changing.Lock()
	defer s.changing.Unlock()
	next := c.index()
	var names []string
	for _, o := range s.List() {
		if o.differs(next.successor(o.Definition, c.Find)) || !next.has(o.Definition) {
			names = append(names, o.Name)
		}
	}
	return names
}

// Refuses returns why [Set.Change] would refuse now, so that nothing need be stopped for it in vain.
func (s *Set) Refuses(ctx context.Context, c Config) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	configured := c.index()
	for _, o := range s.List() {
		next := configured.successor(o.Definition, c.Find)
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
			return fmt.Errorf("messages of %q %w", l.entry.Name, ErrBorrowed)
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
func (s *Set) givesUp(o *Open, next Definition, configured index) bool {
	removed := s.current.has(o.Definition) && !configured.has(o.Definition)
	return !o.IsDurable() && (removed || next.Plugin.Revision != o.Plugin.Revision)
}

// Change makes the stores those of a new configuration, or else leaves them as they were. A store
// that is the same stays open. Writes to one that differs wait while it is opened again; its
// consumers must have stopped. One that is no longer configured stays until [Set.Prune].
//
// If a store does not open, abandon is called before the old ones are opened again. It must end the
// new configuration's plugins, since one that hangs may hold the files that the old one needs.
func (s *Set) Change(ctx context.Context, c Config, abandon func()) error {
	s.changing.Lock()
	isStart := s.isStarting()
	err := s.change(ctx, c, abandon)
	// This may be slow, so it comes after writes have been let in again. A start that fails writes nothing more.
	if err == nil || !isStart {
		s.openLeftovers(ctx)
	}
	s.changing.Unlock()
	if err == nil && isStart {
		s.dropEmpty(ctx)
	}
	return err
}

// isStarting reports whether no change has succeeded yet. The caller holds changing.
func (s *Set) isStarting() bool { return s.current.stores == nil }

func (s *Set) change(ctx context.Context, c Config, abandon func()) error {
	if err := s.checkLeftovers(ctx, c); err != nil {
		return err
	}
	configured := c.index()
	var reopened []*Open
	var wanted []Definition
	for _, o := range s.List() {
		d := configured.successor(o.Definition, c.Find)
		givenUp := s.givesUp(o, d, configured)
		if !o.differs(d) && !givenUp {
			continue
		}
		// With the gate shut, a store that is found empty stays empty.
		o.gate.shut()
		defer o.gate.reopen()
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
		abandon()
		opened = s.restore(context.WithoutCancel(ctx), reopened)
	}
	s.put(opened...)
	for _, o := range reopened {
		o.replaced = true
		changedClass := s.Get(o.Name).identity() != o.identity()
		if changedClass && o.IsDurable() {
			s.keepAsLeftover(o.Definition, nil)
		}
	}
	if err != nil {
		return err
	}
	// The catalogue comes before a store's first message. At the start, none comes before [Set.openLeftovers].
	if !s.isStarting() {
		s.trySave()
	}
	s.configure(c)
	return nil
}

// restore opens stores again as they were. For one that does not open, it returns a stand-in that keeps trying.
func (s *Set) restore(ctx context.Context, closed []*Open) []*Open {
	var restored []*Open
	for _, was := range closed {
		o, err := s.openInTime(ctx, was.Definition)
		if err != nil {
			s.logger.Error("a store did not open again after a refused reload; esb keeps trying", "store", was.Name, "error", err)
			o = s.newOpen(was.Definition, keepReopening(err, func(ctx context.Context) (sdk.Store, error) {
				return s.openAgain(ctx, was.Definition)
			}))
		}
		restored = append(restored, o)
	}
	return restored
}

// openAgain takes no lock. The store was open in this run, so its folder must still have its files.
func (s *Set) openAgain(ctx context.Context, d Definition) (sdk.Store, error) {
	if d.KeepsData() {
		if err := checkFolder(s.dir.Path(), d.Plugin.Name); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, OpenTimeout)
	defer cancel()
	return s.callOpenStore(ctx, d)
}

// openInTime is openOne within [OpenTimeout], except at the start, which holds up no caller.
func (s *Set) openInTime(ctx context.Context, d Definition) (*Open, error) {
	if s.isStarting() {
		return s.openOne(ctx, d)
	}
	bounded, cancel := context.WithTimeout(ctx, OpenTimeout)
	defer cancel()
	o, err := s.openOne(bounded, d)
	if err != nil && ctx.Err() == nil && bounded.Err() != nil {
		err = fmt.Errorf("the store %q did not open within %v, with version %s of the plugin %s", d.Name, OpenTimeout, d.Plugin.Version, d.Plugin.Name)
	}
	return o, err
}

// checkLosesNothing refuses to give up a store whose messages would go with it.
func (o *Open) checkLosesNothing(ctx context.Context) error {
	if o.IsDurable() {
		return nil
	}
	if o.Counter == nil {
		return fmt.Errorf("the store %q is not durable and cannot say whether it is empty; restart esb to replace or remove it", o.Name)
	}
	depth, err := o.Counter.Count(ctx)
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
		o, err := s.openInTime(ctx, d)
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
		if !s.current.has(o.Definition) {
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
	o.gate.shut()
	defer o.gate.reopen()
	o.replaced = true
	s.keepAsLeftover(o.Definition, o)
	if !s.config.replaces(o.Plugin) {
		return
	}
	// Its plugin has been uninstalled, and ends with the old configuration. This is the last chance to count.
	l := s.leftovers[o.identity()]
	ctx, cancel := context.WithTimeout(ctx, tidyTimeout)
	defer cancel()
	depth, err := o.depth(ctx)
	if err == nil && isKnownEmpty(depth) {
		s.dropEmptied(l)
	} else {
		s.closeLeftover(l)
	}
}
