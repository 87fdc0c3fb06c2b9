package store

import (
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

// WithMissingBusinessKey returns a corrected record with the key that a store's track.key finds in it, unless
// it has one. A body that arrived broken gave none.
func (s *Set) WithMissingBusinessKey(store string, r *sdk.Record) *sdk.Record {
	return s.withBusinessKey(s.definition(store), flow.Write{Record: r})
}
