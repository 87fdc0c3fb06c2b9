package store

import (
	"context"

	"github.com/esb/esb/sdk"
)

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
