package broker

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/esb/esb/sdk"
)

const inTransit = 50 * time.Millisecond

// look runs a call on the link for looking, and once more if an old link turns out to be dead.
func (s *Store) look(ctx context.Context, call func(context.Context, Link) error) error {
	ctx, done := s.bound(ctx)
	defer done()
	select {
	case s.looking <- struct{}{}:
		defer func() { <-s.looking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for s.life.Err() == nil {
		link, fresh, err := s.inspecting.get(ctx)
		if err != nil {
			return err
		}
		if err = call(ctx, link); !errors.Is(err, sdk.ErrUnavailable) {
			return err
		}
		if s.inspecting.drop(); fresh || ctx.Err() != nil {
			return err
		}
	}
	return errClosed
}

// Count returns the depth, or a floor where the broker does not tell.
func (s *Store) Count(ctx context.Context) (depth sdk.Depth, err error) {
	err = s.look(ctx, func(ctx context.Context, link Link) (err error) {
		f := s.subscription()
		depth, err = link.Depth(ctx, f != nil)
		taker, takes := link.(Taker)
		_, hides := link.(Hider)
		if err != nil || !takes && !hides {
			return err
		}
		depth.BrowsingDisturbs = takes
		if f == nil {
			return nil
		}
		held, oldest := f.tally()
		if depth.Messages == 0 && held == 0 {
			// Messages on their way here are in neither count, and "empty" is what callers act on.
			time.Sleep(inTransit)
			held, oldest = f.tally()
		}
		if hides || !taker.CountsDelivered() {
			depth.Messages += int64(held)
		}
		depth.OldestStoredAt = oldest
		return nil
	})
	if s.isStandingBy() {
		depth.Partitions = 1
		depth.PartitionsElsewhere = 1
	}
	return depth, err
}

// tally returns how many messages the feed holds, and when the first of them was stored.
func (f *feed) tally() (held int, oldest time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := f.held()
	if len(all) > 0 && isClosed(f.inOrder) {
		oldest = all[0].storedAt
	}
	return len(all), oldest
}

// scan shows records, oldest first, until visit returns false. It calls restart before each pass.
func (s *Store) scan(ctx context.Context, restart func(), visit func(*sdk.Record) bool) error {
	show := func(r *sdk.Record, unreadable error) bool {
		shown := *r
		if unreadable != nil {
			shown.Failure = &sdk.Failure{Error: unreadable.Error()}
		}
		shown.ID = r.ShownID()
		return visit(&shown)
	}
	return s.look(ctx, func(ctx context.Context, link Link) error {
		restart()
		if _, hides := link.(Hider); hides {
			more, err := s.showHeld(show)
			if err != nil || !more {
				return err
			}
		}
		if peeker, peeks := link.(Peeker); peeks {
			return peeker.Peek(ctx, s.subscription() != nil, func(m *Message) bool { return show(s.Decode(m)) })
		}
		return s.scanByTaking(ctx, link, show)
	})
}

// showHeld shows what this node has been delivered, and returns whether to go on.
func (s *Store) showHeld(show showFunc) (more bool, err error) {
	f := s.subscription()
	if f == nil {
		return true, nil
	}
	for _, d := range f.heldAfter(0) {
		record, err := f.recordOf(d)
		if f.alive.Err() != nil {
			return false, errSubscriptionEnded
		}
		if err != nil || !show(record, d.Unreadable) {
			return false, err
		}
	}
	return true, nil
}

// Find returns the oldest record with an ID, among those that the broker shows.
func (s *Store) Find(ctx context.Context, id string) (*sdk.Record, error) {
	var found *sdk.Record
	err := s.scan(ctx, func() {}, func(r *sdk.Record) bool {
		if r.ID == id {
			found = r
		}
		return found == nil
	})
	if found == nil && err == nil {
		err = sdk.ErrNotFound
	}
	return found, err
}

// place is where a page ended. A queue has no positions that last, so the next page starts after the
// last record of this one, or else at the one that followed that, since an operator may have taken the
// whole page. If both have gone, it starts at the head.
type place struct {
	// index counts the records up to the last one.
	index           int
	last, following uint64
}

const placeFormat = "%d-%x-%x"

func (p place) String() string { return fmt.Sprintf(placeFormat, p.index, p.last, p.following) }

func markOf(r *sdk.Record) uint64 {
	h := fnv.New64a()
	_, _ = fmt.Fprint(h, r.ID, r.StoredAt.UnixNano(), len(r.Body))
	return h.Sum64()
}

// pager makes a page of the records that it is shown from the head of a queue on.
type pager struct {
	from  place
	limit int

	records []*sdk.Record
	size    int
	end     place
	// full says that a record follows the page, and placed that the page starts where it was asked to.
	full, placed bool
	index        int
}

// visit returns whether it needs more records.
func (p *pager) visit(r *sdk.Record) bool {
	p.index++
	mark := markOf(r)
	if p.index <= p.lookUntil() && mark == p.from.last {
		p.restart()
		return true
	}
	if !p.placed && p.index <= p.lookUntil() && mark == p.from.following {
		p.restart()
	}
	switch {
	case p.full:
	case len(p.records) < p.limit && p.size < sdk.MaxBatchBytes:
		p.records = append(p.records, r)
		p.size += len(r.Body)
		p.end = place{index: p.index, last: mark}
	default:
		p.full = true
		p.end.following = mark
	}
	return !p.full || p.index < p.lookUntil()
}

// lookUntil is the last index at which the place may be. Records mostly move forward, but one of a higher priority
// pushes them back, and so may a broker that is loading its queue. A place that has not been found is therefore
// looked for as far again, which at most doubles the work.
func (p *pager) lookUntil() int {
	if p.placed {
		return p.from.index
	}
	return 2 * p.from.index
}

// restart drops what came before the page's start.
func (p *pager) restart() {
	*p = pager{from: p.from, limit: p.limit, index: p.index, placed: true}
}

// page takes the error with which the look ended.
func (p *pager) page(err error) (sdk.Page, error) {
	if errors.Is(err, ErrHidden) && len(p.records) > 0 {
		// Looks differ in how far they reach. One that fell short of the place has seen only earlier pages.
		if !p.placed && p.index < p.from.index {
			return sdk.Page{}, err
		}
		// The next page says why there is no more.
		return sdk.Page{Records: p.records, Next: p.end.String()}, nil
	}
	if p.full {
		return sdk.Page{Records: p.records, Next: p.end.String()}, err
	}
	return sdk.Page{Records: p.records}, err
}

// Browse returns a page. It reads the queue from its head each time.
func (s *Store) Browse(ctx context.Context, after string, limit int) (sdk.Page, error) {
	var from place
	if after != "" {
		_, err := fmt.Sscanf(after, placeFormat, &from.index, &from.last, &from.following)
		if err != nil || from.index < 1 {
			return sdk.Page{}, fmt.Errorf("%.40q is no place in the queue: %w", after, sdk.ErrNotFound)
		}
	}
	var p pager
	err := s.scan(ctx, func() { p = pager{from: from, limit: limit} }, p.visit)
	return p.page(err)
}
