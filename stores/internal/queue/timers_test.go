package queue

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// sortedTimers is an index that has nothing else.
type sortedTimers struct {
	Index
	all []Timer
}

func (s *sortedTimers) search(t Timer) int {
	i, _ := slices.BinarySearchFunc(s.all, t, Timer.Compare)
	return i
}

func (s *sortedTimers) Timers(from Timer, limit int) []Timer {
	rest := s.all[s.search(from):]
	return rest[:min(limit, len(rest))]
}

func TestTheEarliestTimersAreAlwaysTheStartOfTheIndexAndBounded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	index := &sortedTimers{}
	var earliest earliestTimers
	earliest.extend(earliest.readMore(index))
	for step := range uint64(400) {
		edits := NewIndexEdits()
		for i := range uint64(100) {
			if step < 100 || random.IntN(5) == 0 {
				timer := Timer{Due: Instant(1 + random.IntN(1000)), Seq: 1 + 100*step + i}
				index.all = slices.Insert(index.all, index.search(timer), timer)
				edits.Places[timer.Seq] = Edit[Place]{New: Place{Due: timer.Due}}
			} else if len(index.all) > 0 && edits.Places[index.all[0].Seq] == (Edit[Place]{}) {
				edits.Places[index.all[0].Seq] = Edit[Place]{Old: Place{Due: index.all[0].Due}}
				index.all = index.all[1:]
			}
		}
		earliest.apply(edits, 0)
		if len(earliest.timers) == 0 && !earliest.hasAll() {
			earliest.extend(earliest.readMore(index))
		}
		want := index.all[:index.search(earliest.horizon)]
		if !slices.Equal(earliest.timers, want) || len(want) > 2*timersPerRead || len(want) == 0 && len(index.all) > 0 {
			t.Fatalf("at step %d it has %d timers; the index has %d, and %d before the horizon", step, len(earliest.timers), len(index.all), len(want))
		}
	}
}
