package store

import (
	"context"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

// WithMissingBusinessKey returns a corrected record with the key that a store's track.key finds in it, unless
// it has one. A body that arrived broken gave none.
func (s *Set) WithMissingBusinessKey(store string, r *sdk.Record) *sdk.Record {
	return s.withBusinessKey(s.definition(store), flow.Write{Record: r})
}

// Replace is [Set.Move] for the correction of a record that leaves the same store next, so that a full
// store may take it.
func (s *Set) Replace(ctx context.Context, name string, r *sdk.Record) error {
	withValues, err := s.allWithValues(s.definition(name), withoutReplacementMarks([]*sdk.Record{r}))
	if err != nil {
		return err
	}
	return s.write(ctx, name, withValues[0].AsReplacement())[0]
}

// withoutReplacementMarks is for records from a plugin that does not know the mark, and so has kept it.
// It would lift the limits of the next store.
func withoutReplacementMarks(records []*sdk.Record) []*sdk.Record {
	plain := make([]*sdk.Record, len(records))
	for i, r := range records {
		plain[i], _ = r.CutReplacement()
	}
	return plain
}
