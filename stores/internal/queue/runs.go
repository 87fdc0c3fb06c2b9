package queue

import (
	"iter"
	"slices"
	"sort"
)

// Run is the sequence numbers from From up to, and without, To.
type Run struct{ From, To uint64 }

// Runs is a set of sequence numbers, as ascending runs that do not touch. A queue of any depth is
// one run, and one more for each hole that an acknowledgement out of order leaves.
type Runs []Run

// search returns the index of the first run that ends after seq.
func (s Runs) search(seq uint64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].To > seq })
}

// Add puts in a run that has no number in common with the set.
func (s *Runs) Add(r Run) {
	runs, i := *s, s.search(r.From)
	joinsLeft := i > 0 && runs[i-1].To == r.From
	joinsRight := i < len(runs) && runs[i].From == r.To
	switch {
	case r.From == r.To:
	case joinsLeft && joinsRight:
		runs[i-1].To = runs[i].To
		*s = slices.Delete(runs, i, i+1)
	case joinsLeft:
		runs[i-1].To = r.To
	case joinsRight:
		runs[i].From = r.From
	default:
		*s = slices.Insert(runs, i, r)
	}
}

// Remove takes out seq, and reports whether it was there.
func (s *Runs) Remove(seq uint64) bool {
	runs, i := *s, s.search(seq)
	if i == len(runs) || runs[i].From > seq {
		return false
	}
	switch r := runs[i]; {
	case r.To-r.From == 1 && i == 0:
		// A removal by filter may leave many short runs, which are then taken from the front.
		*s = runs[1:]
	case r.To-r.From == 1:
		*s = slices.Delete(runs, i, i+1)
	case seq == r.From:
		runs[i].From++
	case seq == r.To-1:
		runs[i].To--
	default:
		runs[i].To = seq
		*s = slices.Insert(runs, i+1, Run{seq + 1, r.To})
	}
	return true
}

// First returns a copy of the lowest numbers that are not below from, at most limit of them.
func (s Runs) First(from uint64, limit int) Runs {
	var out Runs
	for _, r := range s[s.search(from):] {
		if limit <= 0 {
			break
		}
		r.From = max(r.From, from)
		r.To = r.From + min(r.To-r.From, uint64(limit))
		limit -= int(r.To - r.From)
		out = append(out, r)
	}
	return out
}

// All yields the numbers in ascending order.
func (s Runs) All() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for _, r := range s {
			for seq := r.From; seq < r.To; seq++ {
				if !yield(seq) {
					return
				}
			}
		}
	}
}

// Contains reports whether seq is in the set.
func (s Runs) Contains(seq uint64) bool {
	i := s.search(seq)
	return i < len(s) && s[i].From <= seq
}

// Len is how many numbers the set has.
func (s Runs) Len() int64 {
	var n int64
	for _, r := range s {
		n += int64(r.To - r.From)
	}
	return n
}

// Intersect returns the numbers that are in both sets.
func (s Runs) Intersect(other Runs) Runs {
	var both Runs
	for _, r := range s {
		for _, o := range other[other.search(r.From):] {
			if o.From >= r.To {
				break
			}
			both = append(both, Run{max(r.From, o.From), min(r.To, o.To)})
		}
	}
	return both
}

// runsOf returns numbers as runs in the same order, which is for [Backend.Load] alone.
func runsOf(seqs []uint64) Runs {
	var runs Runs
	for _, seq := range seqs {
		if last := len(runs) - 1; last >= 0 && runs[last].To == seq {
			runs[last].To++
		} else {
			runs = append(runs, Run{seq, seq + 1})
		}
	}
	return runs
}
