package store

import (
	"fmt"
	"slices"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// ParamIdempotencyKey is the expression by which a store that declares it knows a repeat.
const ParamIdempotencyKey = "idempotency.key"

// Enter returns the configuration that is current, which lasts until leave is called.
type Enter func() (env *flow.Env, leave func())

// compute returns a record with the values of a store's expression parameters. After an error it
// returns one without them. Only a new message can be a repeat.
func (s *Set) compute(name string, r *sdk.Record, isNew bool) (*sdk.Record, error) {
	expressions := s.definition(name).Expressions
	if len(expressions) == 0 {
		return r, nil
	}
	env, leave := s.env()
	defer leave()
	m, out := env.Input(message.FromRecord(r, env.Replies.MaxBody())), *r
	out.Properties = slices.DeleteFunc(slices.Clone(r.Properties), func(p sdk.Property) bool { return p.Scope == sdk.ParamScope })
	for parameter, x := range expressions {
		if parameter == ParamIdempotencyKey && !isNew {
			continue
		}
		value, err := x.Text(m)
		if err != nil {
			return &out, fmt.Errorf("the parameter %q of store %q: %w", parameter, name, err)
		}
		out.Properties = append(out.Properties, sdk.Property{Scope: sdk.ParamScope, Name: parameter, Value: value})
	}
	return &out, nil
}
