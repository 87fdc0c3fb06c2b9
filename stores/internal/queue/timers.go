package queue

import (
	"math"
	"slices"
)

// timersPerRead is how many timers are read from the index at once.
const timersPerRead = 1024

// earliestTimers is a bounded copy of the start of an index's timers. With it the index is read only
// forwards, and so not again across the keys that a backend has deleted and not yet dropped.
type earliestTimers struct {
	// timers are all that come before the horizon, in order.
	timers  []Timer
	horizon Timer
}

var afterAllTimers = Timer{Due: math.MaxInt64}

func (e *earliestTimers) hasAll() bool { return e.horizon == afterAllTimers }

// readMore returns the timers that [earliestTimers.extend] takes.
func (e *earliestTimers) readMore(index Index) []Timer { return index.Timers(e.horizon, timersPerRead) }

func (e *earliestTimers) extend(more []Timer) {
	e.timers = append(e.timers, more...)
	e.horizon = afterAllTimers
	if len(more) == timersPerRead {
		e.horizon = more[len(more)-1]
		e.horizon.Seq++
	}
}

// apply follows edits that have been made to the index. So many of its records are leased.
func (e *earliestTimers) apply(edits IndexEdits, leased int) {
	for timer := range edits.Timers() {
		if i, found := slices.BinarySearchFunc(e.timers, timer.Old, Timer.Compare); found {
			e.timers = slices.Delete(e.timers, i, i+1)
		}
		if timer.New != (Timer{}) && timer.New.Compare(e.horizon) < 0 {
			i, _ := slices.BinarySearchFunc(e.timers, timer.New, Timer.Compare)
			e.timers = slices.Insert(e.timers, i, timer.New)
		}
	}
	if most := leased + 2*timersPerRead; len(e.timers) > most {
		e.horizon = e.timers[most]
		e.timers = e.timers[:most]
	}
}
