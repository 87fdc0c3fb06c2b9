package queue

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"iter"
)

// Group stands for the key of a wait. It is zero for none.
type Group [16]byte

// GroupOf returns a key's group.
func GroupOf(key string) Group {
	if key == "" {
		return Group{}
	}
	sum := sha256.Sum256([]byte(key))
	return Group(sum[:len(Group{})])
}

// Place is what a deferred record waits for. The records of a group form a doubly linked list, so
// that each change takes a few look-ups, and no search among keys that have been deleted.
type Place struct {
	Due   Instant
	Group Group
	// Prev and Next are the numbers of its neighbours in the group, or 0.
	Prev, Next uint64
}

// Timer is the due time of a deferred record that is behind no other.
type Timer struct {
	Due Instant
	Seq uint64
}

// Compare orders timers from the earliest.
func (t Timer) Compare(other Timer) int {
	return cmp.Or(cmp.Compare(t.Due, other.Due), cmp.Compare(t.Seq, other.Seq))
}

// Index is a snapshot of where a queue's deferred records stand.
type Index interface {
	// Place returns the zero place if there is no such record.
	Place(seq uint64) (Place, error)
	// Last returns the number of a group's last record, or 0.
	Last(Group) (uint64, error)
	// Seqs returns the lowest numbers that are not below from, at most limit of them.
	Seqs(from uint64, limit int) Runs
	// Timers returns the earliest timers that are not before from, at most limit of them.
	Timers(from Timer, limit int) []Timer
}

// ErrBrokenIndex says that an [Index] lacks a record that it must have.
var ErrBrokenIndex = errors.New("the index of the deferred messages lacks one of them")

// Edit is a value before and after a change. The zero value stands for none.
type Edit[T comparable] struct{ Old, New T }

// IndexEdits are changes to an [Index]. Each method takes the index as it was before them all.
type IndexEdits struct {
	Places map[uint64]Edit[Place]
	Last   map[Group]Edit[uint64]
}

// NewIndexEdits returns edits that change nothing yet.
func NewIndexEdits() IndexEdits {
	return IndexEdits{Places: map[uint64]Edit[Place]{}, Last: map[Group]Edit[uint64]{}}
}

// Timers yields the changes of timers that follow from those of places.
func (e IndexEdits) Timers() iter.Seq[Edit[Timer]] {
	timerOf := func(seq uint64, p Place) Timer {
		if p == (Place{}) || p.Prev != 0 {
			return Timer{}
		}
		return Timer{Due: p.Due, Seq: seq}
	}
	return func(yield func(Edit[Timer]) bool) {
		for seq, place := range e.Places {
			timer := Edit[Timer]{Old: timerOf(seq, place.Old), New: timerOf(seq, place.New)}
			if timer.Old != timer.New && !yield(timer) {
				return
			}
		}
	}
}

// Add puts a new record at the end of its group.
func (e IndexEdits) Add(index Index, seq uint64, group Group, due Instant) error {
	place := Place{Due: due, Group: group}
	var err error
	if group != (Group{}) {
		place.Prev, err = e.replaceLast(index, group, seq)
	}
	e.Places[seq] = Edit[Place]{New: place}
	if err != nil || place.Prev == 0 {
		return err
	}
	return e.update(index, place.Prev, func(prev *Place) { prev.Next = seq })
}

// remove takes a record out of its group. The next one is due from now at the earliest.
func (e IndexEdits) remove(index Index, seq uint64, now Instant) error {
	var gone Place
	err := e.update(index, seq, func(p *Place) { gone, *p = *p, Place{} })
	if err != nil || gone.Group == (Group{}) {
		return err
	}
	if gone.Prev != 0 {
		if err := e.update(index, gone.Prev, func(prev *Place) { prev.Next = gone.Next }); err != nil {
			return err
		}
	}
	if gone.Next == 0 {
		_, err := e.replaceLast(index, gone.Group, gone.Prev)
		return err
	}
	return e.update(index, gone.Next, func(next *Place) {
		next.Prev = gone.Prev
		next.Due = max(next.Due, now)
	})
}

// update changes the place of a record that must have one.
func (e IndexEdits) update(index Index, seq uint64, change func(*Place)) error {
	edit, edited := e.Places[seq]
	if !edited {
		place, err := index.Place(seq)
		if err != nil {
			return err
		}
		edit = Edit[Place]{Old: place, New: place}
	}
	if edit.New == (Place{}) {
		return ErrBrokenIndex
	}
	change(&edit.New)
	e.Places[seq] = edit
	return nil
}

// replaceLast returns the record that was a group's last.
func (e IndexEdits) replaceLast(index Index, group Group, seq uint64) (uint64, error) {
	edit, edited := e.Last[group]
	if !edited {
		last, err := index.Last(group)
		if err != nil {
			return 0, err
		}
		edit = Edit[uint64]{Old: last, New: last}
	}
	e.Last[group] = Edit[uint64]{Old: edit.Old, New: seq}
	return edit.New, nil
}
