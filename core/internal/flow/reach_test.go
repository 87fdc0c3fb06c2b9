package flow

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
)

// walk finds what Reach must, in the plain way.
func walk(n *Names, from artifact, seen, ends map[artifact]bool) {
	for _, a := range n.uses[from] {
		if a.isEnd() {
			ends[a] = true
		} else if !seen[a] {
			seen[a] = true
			walk(n, a, seen, ends)
		}
	}
}

func TestReachFindsWhatAPlainWalkDoes(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		const size = 12
		var n Names
		for range random.IntN(3 * size) {
			n.Building(KindSequence, fmt.Sprint(random.IntN(size)))
			kind := []Kind{KindSequence, KindSequence, KindSequence, KindStore, KindEndpoint}[random.IntN(5)]
			n.use(artifact{kind, fmt.Sprint(random.IntN(size))})
		}
		reach := n.Reach()
		for _, i := range random.Perm(size) {
			want := map[artifact]bool{}
			walk(&n, artifact{KindSequence, fmt.Sprint(i)}, map[artifact]bool{}, want)
			got := map[artifact]bool{}
			for kind, name := range reach.From(KindSequence, fmt.Sprint(i)) {
				got[artifact{kind, name}] = true
			}
			if !maps.Equal(got, want) {
				t.Fatalf("seed %d, from %d: got %v, want %v", seed, i, got, want)
			}
		}
	}
}

func TestAChainIsWalkedOnceHoweverManyUseIt(t *testing.T) {
	const length = 5000
	var n Names
	for i := range length {
		n.Building(KindProxy, fmt.Sprint(i))
		n.use(artifact{KindSequence, fmt.Sprint(i)})
		n.Building(KindSequence, fmt.Sprint(i))
		n.use(artifact{KindSequence, fmt.Sprint(i + 1)})
		n.use(artifact{KindStore, "audit"})
	}
	n.use(artifact{KindEndpoint, "shop"})
	reach := n.Reach()
	for i := range length {
		// Both are one step from where the walk starts.
		start := reach.shorten(artifact{KindProxy, fmt.Sprint(i)})
		if next := reach.next[start]; len(next) != 2 || !next[0].isEnd() || !next[1].isEnd() {
			t.Fatalf("proxy %d leads to %v", i, next)
		}
	}
}
