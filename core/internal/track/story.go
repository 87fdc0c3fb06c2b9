package track

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/internal/adminapi"
)

// The states of a message.
const (
	stateWaiting   = "waiting"
	stateRetrying  = "retrying"
	stateParked    = "parked"
	stateDelivered = "delivered"
	stateDropped   = "dropped"
)

// deferredSuffix ends the name of the store in which a node keeps the deferred messages of a broker's.
const deferredSuffix = ".deferred"

// story is the events of one ID.
type story struct {
	id, key string
	// began is the time of the earliest event.
	began          time.Time
	rare, frequent ends[numbered]
	count          int
}

// numbered is an entry and its place in the order of recording.
type numbered struct {
	entry
	number int
}

func (s *story) add(e entry) {
	if s.count == 0 || e.At.Before(s.began) {
		s.began = e.At
	}
	s.key = cmp.Or(s.key, e.key)
	s.count++
	if isFrequent(e.Kind) {
		s.frequent.add(numbered{e, s.count})
	} else {
		s.rare.add(numbered{e, s.count})
	}
}

func (s *story) isCut() bool { return s.rare.cut || s.frequent.cut }

func (s *story) isOnlyRepeated() bool {
	return len(s.rare.first) == 0 && !slices.ContainsFunc(s.frequent.all(), func(e numbered) bool { return e.Kind != Repeat })
}

func (s *story) beginsAtTheStart() bool { return s.events()[0].Kind == Stored }

// events returns them in the order in which they happened. That is the order of recording, which holds
// when the clock is set back, except that a write is recorded only once it is confirmed.
func (s *story) events() []numbered {
	events := slices.Concat(s.rare.all(), s.frequent.all())
	slices.SortFunc(events, func(a, b numbered) int { return cmp.Compare(a.number, b.number) })
	for i := range events {
		for j := i; j > 0 && overtook(events[j-1].entry, events[j].entry); j-- {
			events[j-1], events[j] = events[j], events[j-1]
		}
	}
	return events
}

// overtook reports whether an event was recorded before another that had begun by then.
func overtook(earlier, later entry) bool {
	if later.Kind == Stored && earlier.Kind != Stored && earlier.At.Equal(later.At) {
		return true
	}
	return later.backdated && earlier.At.After(later.At)
}

func (s *story) tell() adminapi.Tracked {
	told := adminapi.Tracked{ID: s.id, Key: s.key}
	var where whereabouts
	for _, e := range s.events() {
		told.Events = append(told.Events, adminapi.Event{
			At: e.At, Kind: string(e.Kind), Store: e.Store, Processor: e.Processor, Attempt: e.Attempt, Status: e.Status, Error: e.Error,
		})
		if s.rare.cut && len(s.rare.latest) > 0 && e.number == s.rare.latest[s.rare.next].number {
			// The events that were left out may have taken any copy away.
			where = whereabouts{}
		}
		where.follow(e.entry)
	}
	told.State, told.Store = where.state()
	return told
}

// whereabouts follows the copies of a message. There may be several: a fault sequence can store one
// elsewhere, and a broker can bring a message again.
type whereabouts struct {
	// copies has the one with the oldest news first.
	copies    []messageCopy
	delivered bool
}

// messageCopy has no store while an inbound endpoint holds it.
type messageCopy struct{ store, state string }

func (w *whereabouts) follow(e entry) {
	switch e.Kind {
	case Stored:
		w.leave("")
		w.arrive(e.Store, stateWaiting)
	case Repeat:
		w.leave("")
	case Failed:
		// If no copy is known, its earlier events have expired or are another node's.
		w.leave(e.Store)
		w.arrive(e.Store, stateRetrying)
	case Delivered, Dropped:
		w.leave(e.Store)
		w.delivered = w.delivered || e.Kind == Delivered
	case Parked, Moved, Replayed:
		w.leave(w.source(e))
		if e.Kind == Parked || e.wasParked {
			w.arrive(e.Store, stateParked)
		} else {
			w.arrive(e.Store, stateWaiting)
		}
	}
}

// source returns the store that an event took a message from. If the event does not say, that is the
// likeliest: an inbound endpoint, or else where the message was parked, or else where it was first.
func (w *whereabouts) source(e entry) string {
	isInbound := func(c messageCopy) bool { return c.store == "" }
	if e.Left != "" || len(w.copies) == 0 || slices.ContainsFunc(w.copies, isInbound) {
		return e.Left
	}
	parked := slices.IndexFunc(w.copies, func(c messageCopy) bool { return c.state == stateParked })
	return w.copies[max(parked, 0)].store
}

func (w *whereabouts) arrive(store, state string) {
	w.copies = append(w.copies, messageCopy{store, state})
}

func (w *whereabouts) leave(store string) {
	for _, name := range []string{store, strings.TrimSuffix(store, deferredSuffix)} {
		if i := slices.IndexFunc(w.copies, func(c messageCopy) bool { return c.store == name }); i >= 0 {
			w.copies = slices.Delete(w.copies, i, i+1)
			return
		}
	}
}

// state is that of the copy which most needs an operator. With none left, a delivery counts for more than a drop.
func (w *whereabouts) state() (state, store string) {
	for _, state := range []string{stateParked, stateRetrying, stateWaiting} {
		for _, c := range slices.Backward(w.copies) {
			if c.state == state {
				return state, c.store
			}
		}
	}
	if w.delivered {
		return stateDelivered, ""
	}
	return stateDropped, ""
}
