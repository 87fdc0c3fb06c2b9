package store

import (
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// OrderingKey returns the function that evaluates a processor's ordering.key on a stored message,
// or nil if the processor has none.
func OrderingKey(enter Enter, x *expr.Expr) func(*sdk.Record) (string, error) {
	if x == nil {
		return nil
	}
	return func(r *sdk.Record) (string, error) {
		env, leave := enter()
		defer leave()
		return x.Text(env.Input(message.FromRecord(r, env.Replies.MaxBody())))
	}
}
