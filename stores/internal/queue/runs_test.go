package queue

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRunsAreASetInTheFewestRuns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var runs Runs
	set := map[uint64]bool{}
	for range 20_000 {
		seq := random.Uint64N(40)
		if !set[seq] && random.IntN(2) == 0 {
			runs.Add(Run{seq, seq + 1})
			set[seq] = true
		} else if runs.Remove(seq) != set[seq] {
			t.Fatalf("Remove(%d) is wrong about %v", seq, runs)
		} else {
			delete(set, seq)
		}
		for i, r := range runs {
			if r.From >= r.To || i > 0 && r.From <= runs[i-1].To {
				t.Fatalf("runs %v are empty or touch", runs)
			}
		}
		from, limit := random.Uint64N(41), random.IntN(41)
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(set)), func(n uint64) bool { return n < from })
		if got := slices.Collect(runs.First(from, limit).All()); !slices.Equal(got, want[:min(limit, len(want))]) {
			t.Fatalf("First(%d, %d) of %v is %v", from, limit, runs, got)
		}
	}
}

func TestIntersectContainsAndLenAgreeWithPlainSets(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		var a, b, both Runs
		var count int64
		for seq := range uint64(40) {
			inA, inB := random.IntN(3) > 0, random.IntN(3) > 0
			for set, in := range map[*Runs]bool{&a: inA, &b: inB, &both: inA && inB} {
				if in {
					set.Add(Run{seq, seq + 1})
				}
				if set.Contains(seq) != in {
					t.Fatalf("%v contains %d: %v", *set, seq, !in)
				}
			}
			if inA && inB {
				count++
			}
		}
		if got := a.Intersect(b); !slices.Equal(got, both) || got.Len() != count {
			t.Fatalf("%v and %v share %v; want %v", a, b, got, both)
		}
	}
}
