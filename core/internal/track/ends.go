package track

import "slices"

// Of a long row of events, an answer has the first and the latest.
const (
	keepFirst  = 20
	keepLatest = 80
)

// ends keeps the two ends of a row of any length.
type ends[T any] struct {
	first []T
	// latest is a ring, in which next is the place of the oldest once it is full.
	latest []T
	next   int
	// cut is set once an item between them has been left out.
	cut bool
}

func (e *ends[T]) add(item T) {
	switch {
	case len(e.first) < keepFirst:
		e.first = append(e.first, item)
	case len(e.latest) < keepLatest:
		e.latest = append(e.latest, item)
	default:
		e.latest[e.next] = item
		e.next = (e.next + 1) % keepLatest
		e.cut = true
	}
}

// all returns the items in the order in which they were added.
func (e *ends[T]) all() []T { return slices.Concat(e.first, e.latest[e.next:], e.latest[:e.next]) }
