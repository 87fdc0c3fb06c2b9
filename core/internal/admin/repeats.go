package admin

import (
	"errors"
	"slices"
	"strings"

	"github.com/esb/esb/sdk"
)

var errShownTwice = errors.New("the broker showed some messages twice; each is counted once, though it may be there twice")

// repeats finds the records that one look at a store is shown more than once. A broker's queue has no
// lasting positions, so a page starts at the head again if its place is lost.
type repeats struct {
	// shown is nil for a store that does not repeat.
	shown map[fingerprint]bool
	count int64
}

func repeatsOf(class sdk.Description) repeats {
	can := func(c sdk.Capability) bool { return slices.Contains(class.Capabilities, c) }
	if can(sdk.Durable) && !can(sdk.KeepsData) && can(sdk.AcksAnyOrder) {
		return repeats{shown: map[fingerprint]bool{}}
	}
	return repeats{}
}

// wasShown notes a record, and reports whether it is a repeat.
func (rs *repeats) wasShown(r *sdk.Record) bool {
	// Two with no ID or no time may well be different messages.
	if rs.shown == nil || r.StoredAt.IsZero() || strings.HasPrefix(r.ID, sdk.Unnamed) {
		return false
	}
	f := fingerprintOf(r)
	if rs.shown[f] {
		rs.count++
		return true
	}
	rs.shown[f] = true
	return false
}

// goesInCircles reports whether a look that has seen so many different records should give up.
func (rs *repeats) goesInCircles(different int64) bool {
	const maxRounds = 4
	return rs.count > maxRounds*different
}
