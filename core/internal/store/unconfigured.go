package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/sdk"
)

const (
	// tidyInterval is how often a store on a broker, which others may drain, is asked whether it is empty.
	tidyInterval = 15 * time.Second
	// tidyTimeout keeps a broker that is away from holding up a start.
	tidyTimeout = 2 * time.Second
)

var (
	// ErrUnknown says that no message store has a name.
	ErrUnknown = errors.New("no message store")
	// ErrKept refuses to forget a store.
	ErrKept = errors.New("cannot be forgotten")
)

// Unconfigured is a store that the configuration no longer has, and that may hold messages.
type Unconfigured struct {
	Definition
	// ShownName is how operators address it: its name, or NAME@CLASS if another store has that.
	ShownName string
	// Store is nil if the store cannot be opened, and Err then says why.
	Store sdk.Store
	Err   error
	Capabilities
}

// Unconfigured lists the stores that are no longer configured, by ShownName.
func (s *Set) Unconfigured() []Unconfigured {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var list []Unconfigured
	for name, l := range s.leftoversByName() {
		u := Unconfigured{Definition: l.definition, ShownName: name, Err: l.err}
		if l.open != nil {
			u.Store = l.open.Store
			u.Capabilities = l.open.Capabilities
			u.Err = nil
		}
		list = append(list, u)
	}
	slices.SortFunc(list, func(a, b Unconfigured) int { return cmp.Compare(a.ShownName, b.ShownName) })
	return list
}

// leftoversByName gives each leftover its shown name. The caller holds mu or changing.
func (s *Set) leftoversByName() map[string]*leftover {
	uses := map[string]int{}
	for id := range s.leftovers {
		uses[id.name]++
	}
	// The name of a store that esb may make is kept free, so that a shown name changes only at a reload.
	isReserved := func(name string) bool {
		_, mayBeMade := s.config.Made[name]
		return mayBeMade || s.open[name] != nil
	}
	named := map[string]*leftover{}
	inOrder := func(a, b identity) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.class, b.class)) }
	for _, id := range slices.SortedFunc(maps.Keys(s.leftovers), inOrder) {
		name := id.name
		if uses[name] > 1 {
			name += "@" + id.class
		}
		for isReserved(name) || named[name] != nil {
			name += "@" + id.class
		}
		named[name] = s.leftovers[id]
	}
	return named
}

// Loan is a message store, configured or not, that an operator takes messages from.
type Loan struct {
	*Open
	Unconfigured bool
	set          *Set
}

// Borrow returns the store with a shown name. One that is not configured is not closed for being
// empty, nor forgotten, until the loan is returned.
func (s *Set) Borrow(name string) (Loan, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	loan := Loan{Open: s.open[name], set: s}
	if l := s.leftoversByName()[name]; l != nil {
		if l.open == nil {
			return Loan{}, fmt.Errorf("message store %q is %w: %w", name, sdk.ErrUnavailable, l.err)
		}
		loan.Open = l.open
		loan.Unconfigured = true
	}
	if loan.Open == nil {
		return Loan{}, fmt.Errorf("%w %q", ErrUnknown, name)
	}
	loan.loans.Add(1)
	return loan, nil
}

// Return ends a loan. A store that is not configured goes now if it is empty.
func (l Loan) Return(ctx context.Context) {
	l.loans.Add(-1)
	if l.Unconfigured {
		l.set.dropEmpty(ctx)
	}
}

// Forget stops listing a store that is not configured. It removes no message, so it refuses a store
// whose messages only esb can reach.
func (s *Set) Forget(name string) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	l := s.leftoversByName()[name]
	switch {
	case l == nil && s.Has(name):
		return fmt.Errorf("message store %q %w: the configuration uses it", name, ErrKept)
	case l == nil || s.closed:
		return fmt.Errorf("%w %q", ErrUnknown, name)
	case l.isBorrowed():
		return fmt.Errorf("message store %q %w while its messages are being moved, replayed or removed", name, ErrKept)
	case l.open != nil && (l.volatile || l.open.KeepsData()):
		return fmt.Errorf("message store %q %w: esb itself holds its messages; move or purge them, and it goes", name, ErrKept)
	}
	s.dropLeftover(l)
	err := s.save()
	s.unsaved = err != nil
	if err != nil {
		return fmt.Errorf("message store %q is forgotten, but is back after a restart unless a later write succeeds: %w", name, err)
	}
	return nil
}

func (l *leftover) isBorrowed() bool { return l.open != nil && l.open.loans.Load() > 0 }

// Tidy drops the unconfigured stores that have become empty, and the attempts of messages that have
// gone, until ctx ends.
func (s *Set) Tidy(ctx context.Context) {
	s.attempts.prune()
	prunes := time.Tick(pruneInterval)
	for ticks := time.Tick(tidyInterval); ; {
		select {
		case <-ticks:
			s.dropEmpty(ctx)
		case <-prunes:
			s.attempts.prune()
		case <-ctx.Done():
			return
		}
	}
}

// count is what a leftover held, if it could tell.
type count struct {
	leftover *leftover
	open     *Open
	depth    sdk.Depth
	err      error
}

// dropEmpty also logs the leftovers that stay, once after each start and reload. It counts with no
// lock held, since a broker may be slow.
func (s *Set) dropEmpty(ctx context.Context) {
	counts := s.countLeftovers(ctx)
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.closed {
		return
	}
	dropped := false
	for _, c := range counts {
		l := c.leftover
		switch {
		case s.leftovers[l.entry.identity()] != l || l.open != c.open:
			// A reload has come between.
		case c.err == nil && isKnownEmpty(c.depth) && !l.isBorrowed():
			s.dropEmptied(l)
			dropped = true
		case !l.logged:
			s.logLeftover(c)
		}
	}
	if dropped || s.unsaved {
		s.trySave()
	}
}

func (s *Set) countLeftovers(ctx context.Context) []count {
	var counts []count
	s.mu.RLock()
	for _, l := range s.leftovers {
		counts = append(counts, count{leftover: l, open: l.open, err: l.err})
	}
	s.mu.RUnlock()
	ctx, cancel := context.WithTimeout(ctx, tidyTimeout)
	defer cancel()
	var counting sync.WaitGroup
	for i, c := range counts {
		if c.open != nil {
			counting.Go(func() { counts[i].depth, counts[i].err = c.open.depth(ctx) })
		}
	}
	counting.Wait()
	return counts
}

func isKnownEmpty(d sdk.Depth) bool { return d.Messages == 0 && !d.AtLeast }

// depth is only a floor for a store that cannot count.
func (o *Open) depth(ctx context.Context) (sdk.Depth, error) {
	if o.Counter != nil {
		return o.Counter.Count(ctx)
	}
	if o.Browser != nil {
		page, err := o.Browser.Browse(ctx, "", 1)
		return sdk.Depth{Messages: int64(len(page.Records)), AtLeast: page.Next != ""}, err
	}
	return sdk.Depth{AtLeast: true}, nil
}

func (s *Set) logLeftover(c count) {
	l := c.leftover
	s.mu.Lock()
	l.logged = true
	s.mu.Unlock()
	logger := s.logger
	for name, named := range s.leftoversByName() {
		if named == l {
			logger = logger.With("store", name, "class", l.entry.Class)
		}
	}
	switch {
	case c.err != nil:
		logger.Warn("a store is no longer in the configuration, may hold messages, and cannot be reached", "error", c.err)
	case c.depth.AtLeast:
		logger.Warn("a store is no longer in the configuration, and may hold messages; `esb store move` takes them", "at_least", c.depth.Messages)
	default:
		logger.Warn("a store is no longer in the configuration, and holds messages; `esb store move` takes them", "messages", c.depth.Messages)
	}
}
