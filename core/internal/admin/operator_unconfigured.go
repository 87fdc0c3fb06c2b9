package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// checkOwnQueue refuses to take from an unconfigured store whose queue a configured one reads too, as
// after a rename that kept the queue's name. Its messages are not left over, and a purge would lose them.
// Only a plugin knows what its parameters mean, so the stores are compared by what they hold.
func (j *job) checkOwnQueue(ctx context.Context) error {
	if !j.source.Unconfigured || j.source.KeepsData() || !j.source.IsDurable() {
		return nil
	}
	for _, other := range j.Stores.List() {
		if other.Plugin.Name != j.source.Plugin.Name {
			continue
		}
		// The other comes first: its processor may deliver some, and the source's first is then still among them.
		theirs := oldest(ctx, other, batchSize)
		for _, r := range oldest(ctx, j.source.Open, 1) {
			isSame := func(their *sdk.Record) bool { return isSameRecord(their, r) }
			if slices.ContainsFunc(theirs, isSame) {
				return fmt.Errorf("%w: %q holds the same messages as %q, so the two seem to be one queue; forget %[2]q, which leaves its messages alone",
					ErrConflict, j.Store, other.Name)
			}
		}
	}
	return nil
}

// oldest returns nothing for a store that cannot be browsed now.
func oldest(ctx context.Context, o *store.Open, limit int) []*sdk.Record {
	if o.Browser == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	page, _ := o.Browser.Browse(ctx, "", limit)
	return page.Records
}

// isSameRecord tells a record from the copy that an interrupted move leaves, which has a later time.
func isSameRecord(a, b *sdk.Record) bool { return a.ID == b.ID && a.StoredAt.Equal(b.StoredAt) }

// isUnconfigured reports whether a shown name is that of a store that is no longer configured.
func (j *job) isUnconfigured(name string) bool {
	return slices.ContainsFunc(j.Stores.Unconfigured(), func(u store.Unconfigured) bool { return u.ShownName == name })
}

// parksIn reports whether a store is one that messages are parked in.
func (j *job) parksIn(name string) bool {
	target := j.Stores.Get(name)
	return target != nil && target.Beside != "" || slices.ContainsFunc(j.processors, func(p Processor) bool { return p.FailStore == name })
}
