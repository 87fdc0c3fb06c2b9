package queue

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/esb/esb/sdk"
)

// deferredState is what a queue keeps in memory about its deferred records.
type deferredState struct {
	// changing is held from reading the index until a change or a lease that rests on it is made. It
	// comes before the queue's mu.
	changing sync.Mutex
	// earliest is changed under both locks, and read under either.
	earliest earliestTimers

	// oldest is a number below which no record is left.
	oldest atomic.Uint64

	// The queue's mu guards these.
	leased       map[uint64]bool
	unleasedFrom uint64 // all records below it are leased
	changed      signal
}

// changeDeferred commits the change that plan makes from the index as it is now. The change ends the
// leases of some tickets.
func (q *Queue) changeDeferred(ended []Ticket, plan func(*Change, Index, Instant) error) error {
	d := &q.deferred
	d.changing.Lock()
	defer d.changing.Unlock()
	change := &Change{IndexEdits: NewIndexEdits()}
	err := q.backend.ReadIndex(func(index Index) error { return plan(change, index, q.clock.Read().Now) })
	if err != nil {
		return err
	}
	if err := q.backend.Commit(change); err != nil {
		return err
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	for _, t := range ended {
		if t.Section == Deferred {
			delete(d.leased, t.Seq)
		}
	}
	for _, saved := range change.Saved {
		d.unleasedFrom = min(d.unleasedFrom, saved.Seq)
	}
	d.earliest.apply(change.IndexEdits, len(d.leased))
	d.changed.notify()
	return nil
}

// addDeferred plans a new deferred record.
func (q *Queue) addDeferred(c *Change, index Index, now Instant, e Entry, wait sdk.Wait) error {
	seq := q.totals().LastDeferred + uint64(len(c.Added)) + 1
	e.Ticket = Ticket{Section: Deferred, Seq: seq, Size: int64(e.Record.Size())}
	c.Added = append(c.Added, e)
	return c.Add(index, seq, GroupOf(wait.Key), now.After(wait.For))
}

func (q *Queue) removeDeferred(tickets []Ticket) error {
	return q.changeDeferred(tickets, func(c *Change, index Index, now Instant) error {
		c.Removed = tickets
		for _, t := range tickets {
			if err := c.remove(index, t.Seq, now); err != nil {
				return err
			}
		}
		return nil
	})
}

// deferQueued moves leased records out of the queue.
func (q *Queue) deferQueued(tickets []Ticket, deferrals []sdk.Deferral) error {
	seqs := make([]uint64, len(tickets))
	for i, t := range tickets {
		seqs[i] = t.Seq
	}
	var entries []Entry
	for len(entries) < len(seqs) {
		more, err := q.backend.Load(Queued, runsOf(seqs[len(entries):]))
		if err != nil {
			return err
		}
		entries = append(entries, more...)
	}
	return q.changeDeferred(tickets, func(c *Change, index Index, now Instant) error {
		c.Removed = tickets
		for i, e := range entries {
			e.Record = e.Record.WithAttempts(deferrals[i].Attempts)
			if err := q.addDeferred(c, index, now, e, deferrals[i].Wait); err != nil {
				return err
			}
		}
		return nil
	})
}

// deferAgain gives leased deferred records a new wait, in their places.
func (q *Queue) deferAgain(tickets []Ticket, deferrals []sdk.Deferral) error {
	return q.changeDeferred(tickets, func(c *Change, index Index, now Instant) error {
		for i, t := range tickets {
			c.Saved = append(c.Saved, SavedAttempts{Ticket: t, Attempts: deferrals[i].Attempts})
			if err := c.update(index, t.Seq, func(p *Place) { p.Due = now.After(deferrals[i].Wait.For) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// deferredFrom returns the lowest numbers of deferred records that are not below from, at most limit of them.
func (q *Queue) deferredFrom(from uint64, limit int) (seqs Runs, err error) {
	totals := q.totals()
	if totals.Deferred == 0 {
		return nil, nil
	}
	oldest := q.deferred.oldest.Load()
	err = q.backend.ReadIndex(func(index Index) error {
		seqs = index.Seqs(max(from, oldest), limit)
		return nil
	})
	// The index has a record a moment before its commit is published, while the queue still shows it.
	published := totals.LastDeferred + 1
	seqs = slices.DeleteFunc(seqs, func(r Run) bool { return r.From >= published })
	if last := len(seqs) - 1; last >= 0 {
		seqs[last].To = min(seqs[last].To, published)
	}
	if len(seqs) > 0 && from <= oldest {
		q.deferred.oldest.Store(seqs[0].From)
	}
	return seqs, err
}

// unleasedTimers returns the earliest timers of records that are not leased: at most limit, and at
// least one if there is any. The caller holds changing, or passes a copy of its own.
func (q *Queue) unleasedTimers(earliest *earliestTimers, limit int) ([]Timer, error) {
	for {
		var timers []Timer
		q.mu.Lock()
		for i := 0; i < len(earliest.timers) && len(timers) < limit; i++ {
			if timer := earliest.timers[i]; !q.deferred.leased[timer.Seq] {
				timers = append(timers, timer)
			}
		}
		q.mu.Unlock()
		if len(timers) > 0 || earliest.hasAll() {
			return timers, nil
		}
		var more []Timer
		err := q.backend.ReadIndex(func(index Index) error {
			more = earliest.readMore(index)
			return nil
		})
		if err != nil {
			return nil, err
		}
		q.mu.Lock()
		earliest.extend(more)
		q.mu.Unlock()
	}
}

// nextDue is [sdk.Depth].NextDue. It works on a copy, so that it does not wait for a change to be synced.
func (q *Queue) nextDue() (time.Time, error) {
	q.mu.Lock()
	earliest := q.deferred.earliest
	earliest.timers = slices.Clone(earliest.timers)
	q.mu.Unlock()
	timers, err := q.unleasedTimers(&earliest, 1)
	if len(timers) == 0 {
		return time.Time{}, err
	}
	return q.clock.Read().TimeOf(timers[0].Due), nil
}

func (q *Queue) allDeferredAreLeased() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.contents.Deferred == int64(len(q.deferred.leased))
}

// longestSleep bounds how late a jump of the wall clock is noticed.
const longestSleep = time.Minute

// loadDue returns records that are due, or else how long to sleep, which is 0 if none will become due.
// The caller holds changing.
func (q *Queue) loadDue(limit int, withRuns bool) ([]Entry, time.Duration, error) {
	if q.allDeferredAreLeased() {
		return nil, 0, nil
	}
	timers, err := q.unleasedTimers(&q.deferred.earliest, limit)
	if len(timers) == 0 {
		return nil, 0, err
	}
	now := q.clock.Read().Now
	if first := timers[0].Due; first > now {
		return nil, time.Duration(min(first, now.After(longestSleep))-now) * time.Microsecond, nil
	}
	var seqs []uint64
	for _, timer := range timers {
		if timer.Due <= now {
			seqs = append(seqs, timer.Seq)
		}
	}
	var lanes map[uint64]string
	if withRuns {
		if seqs, lanes, err = q.addRuns(seqs, limit, now); err != nil {
			return nil, 0, err
		}
	}
	entries, err := q.loadDeferred(seqs)
	for i := range entries {
		entries[i].lane = lanes[entries[i].Seq]
	}
	return entries, 0, err
}

// addRuns appends to the records that are due those that may go with them, up to limit. It returns a
// lane for each that has a key. The caller holds changing.
func (q *Queue) addRuns(due []uint64, limit int, now Instant) (seqs []uint64, lanes map[uint64]string, err error) {
	seqs = slices.Clone(due)
	lanes = map[uint64]string{}
	err = q.backend.ReadIndex(func(index Index) error {
		for _, first := range due {
			place, err := index.Place(first)
			if err != nil {
				return err
			}
			if place.Group == (Group{}) {
				continue
			}
			lanes[first] = hex.EncodeToString(place.Group[:])
			for length := 1; length < sdk.MaxBatch && len(seqs) < limit && place.Next != 0; length++ {
				next := place.Next
				if place, err = index.Place(next); err != nil {
					return err
				}
				if place.Due > now || q.isLeased(next) {
					break
				}
				seqs = append(seqs, next)
				lanes[next] = lanes[first]
			}
		}
		return nil
	})
	return seqs, lanes, err
}

func (q *Queue) isLeased(seq uint64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.deferred.leased[seq]
}

// loadOldestDeferred returns the first records that are not leased, due or not. The caller holds
// changing, and leases them or calls [Queue.release].
func (q *Queue) loadOldestDeferred(limit int) (entries []Entry, err error) {
	d := &q.deferred
	q.mu.Lock()
	from := d.unleasedFrom
	d.unleasedFrom = math.MaxUint64 // so that a release meanwhile shows
	q.mu.Unlock()
	defer func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		d.unleasedFrom = min(d.unleasedFrom, from)
	}()

	for {
		candidates, err := q.deferredFrom(from, limit)
		if len(candidates) == 0 {
			return nil, err
		}
		var seqs []uint64
		q.mu.Lock()
		for seq := range candidates.All() {
			if !d.leased[seq] {
				seqs = append(seqs, seq)
			}
		}
		q.mu.Unlock()
		if len(seqs) == 0 {
			from = candidates[len(candidates)-1].To
			continue
		}
		entries, err := q.loadDeferred(seqs)
		if err == nil {
			from = entries[len(entries)-1].Seq + 1
		}
		return entries, err
	}
}

// loadDeferred is for a caller that holds changing, so that no record can have just been acknowledged.
func (q *Queue) loadDeferred(seqs []uint64) ([]Entry, error) {
	entries, err := q.backend.Load(Deferred, runsOf(seqs))
	for _, e := range entries {
		if e.Missing {
			return nil, q.backend.ReadIndex(func(Index) error { return ErrBrokenIndex })
		}
	}
	return entries, err
}

func checkCallSize(call string, n int) error {
	if n > sdk.MaxDeferrals {
		return fmt.Errorf("%s: the call has %d records; it may have at most %d", call, n, sdk.MaxDeferrals)
	}
	return nil
}

// AppendDeferred implements [sdk.Deferrer].
func (h *Handle) AppendDeferred(ctx context.Context, records []sdk.DeferredRecord) error {
	if err := checkCallSize("append deferred", len(records)); err != nil {
		return err
	}
	if err := h.Err(ctx); err != nil || len(records) == 0 {
		return err
	}
	return h.q.changeDeferred(nil, func(c *Change, index Index, now Instant) error {
		c.Limits = h.limits
		for _, r := range records {
			if err := h.q.addDeferred(c, index, now, Entry{Record: r.Record}, r.Wait); err != nil {
				return err
			}
		}
		return nil
	})
}

// HasDeferred implements [sdk.Deferrer].
func (h *Handle) HasDeferred(ctx context.Context, keys []string) ([]bool, error) {
	if err := h.Err(ctx); err != nil {
		return nil, err
	}
	has := make([]bool, len(keys))
	if h.q.totals().Deferred == 0 {
		return has, nil
	}
	err := h.q.backend.ReadIndex(func(index Index) error {
		for i, key := range keys {
			last, err := index.Last(GroupOf(key))
			if err != nil {
				return err
			}
			has[i] = last != 0
		}
		return nil
	})
	return has, err
}
