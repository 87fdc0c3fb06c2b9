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

// place is where a page ended. A queue has no positions that last, but records only move forward,
// so the next page starts after the marked one, or at the head if that has gone.
type place struct {
	index int
	mark  uint64
}

const placeFormat = "%d-%x"

func markOf(r *sdk.Record) uint64 {
	h := fnv.New64a()
	_, _ = fmt.Fprint(h, r.ID, r.StoredAt.UnixNano(), len(r.Body))
	return h.Sum64()
}

// Browse returns a page. It reads the queue from its head each time.
func (s *Store) Browse(ctx context.Context, after string, limit int) (page sdk.Page, err error) {
	var from place
	if after != "" {
		if _, err := fmt.Sscanf(after, placeFormat, &from.index, &from.mark); err != nil || from.index < 1 {
			return page, fmt.Errorf("%.40q is no place in the queue: %w", after, sdk.ErrNotFound)
		}
	}
	var index, size int
	var last place
	err = s.scan(ctx, func() { page, index, size = sdk.Page{}, 0, 0 }, func(r *sdk.Record) bool {
		switch index++; {
		case index <= from.index && markOf(r) == from.mark:
			page, size = sdk.Page{}, 0
		case len(page.Records) < limit && size < sdk.MaxBatchBytes:
			page.Records, size, last = append(page.Records, r), size+len(r.Body), place{index, markOf(r)}
		default:
			page.Next = fmt.Sprintf(placeFormat, last.index, last.mark)
		}
		return page.Next == "" || index < from.index
	})
	if errors.Is(err, ErrHidden) && len(page.Records) > 0 {
		// The next page says why there is no more.
		page.Next, err = fmt.Sprintf(placeFormat, last.index, last.mark), nil
	}
	return page, err
}
