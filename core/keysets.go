package core

import (
	"context"

	"github.com/esb/esb/core/internal/handler"
)

// checkKeySets refuses a reload that names a wrong jwks URL. A start is never refused for one: an outage
// can look like a 404 too, and must not keep stored messages from being delivered.
func (r *Runner) checkKeySets(ctx context.Context, next *generation) error {
	if r.current == nil {
		return nil
	}
	return handler.CheckNewKeySets(ctx, r.current.held, next.held, next.transport)
}

// fetchKeySets comes after the listeners have begun, since an issuer may be behind this very server.
func (g *generation) fetchKeySets() { handler.FetchKeySets(g.held, g.handler.Env) }
