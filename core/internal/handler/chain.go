package handler

import (
	"cmp"

	"github.com/esb/esb/core/internal/config"
)

// Chain is the handlers of one proxy or API.
type Chain struct {
	config.Pos
	steps []step
}

type step struct {
	Handler
	class string
}

// Check runs the handlers in order, up to the first that refuses, whose class it also returns. The
// caller keeps the first name that a handler gives it.
func (c *Chain) Check(r *Request) (refusal *Refusal, class string) {
	for _, s := range c.steps {
		named := r.Caller
		refusal = s.Check(r)
		if refusal != nil {
			r.Caller = named
			return refusal, s.class
		}
		r.Caller = cmp.Or(named, r.Caller)
	}
	return nil, ""
}
