package mediator

import (
	"context"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
)

// store writes a copy of the message, and goes on only once that is durable.
type store struct {
	name   *expr.Expr
	before flow.Mediator
}

func buildStore(b *Builder, e *config.Element) flow.Mediator {
	name := e.Need("messageStore")
	s := store{name: expr.Key(name, e), before: b.named(e.Attr("sequence"))}
	if _, fixed := s.name.IsFixed(); fixed {
		b.Names.Require(flow.KindStore, name)
	} else {
		b.Names.ReferToAny()
	}
	return s
}

func (s store) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	return mc.Store(ctx, s.name, s.before)
}
