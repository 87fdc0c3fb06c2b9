package store

import (
	"context"
	"math"

	"golang.org/x/sync/semaphore"
)

// gate is a read-write lock whose readers can give up. Writes to a store share it, and whoever
// replaces the store holds it alone.
type gate struct{ places *semaphore.Weighted }

const allPlaces = math.MaxInt32

func newGate() gate { return gate{semaphore.NewWeighted(allPlaces)} }

// enter returns false if the gate is still shut when ctx ends.
func (g gate) enter(ctx context.Context) bool {
	return g.places.TryAcquire(1) || g.places.Acquire(ctx, 1) == nil
}

func (g gate) leave() { g.places.Release(1) }

// shut waits for the writes in progress, each of which has a time-out.
func (g gate) shut() { _ = g.places.Acquire(context.Background(), allPlaces) }

func (g gate) reopen() { g.places.Release(allPlaces) }
