package mediator

import (
	"context"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
)

func buildSequence(b *Builder, e *config.Element) flow.Mediator {
	if !e.Attr("key").Set && e.HasChildren() {
		e.Attr("name") // only a label on an inline sequence
		return b.Sequence("", e)
	}
	return b.keyed(e.Need("key"), e)
}

// keyed returns a reference to a sequence whose name may be an {expression}, or nil for no name.
func (b *Builder) keyed(key config.Value, e *config.Element) flow.Mediator {
	name := expr.Key(key, e)
	if _, fixed := name.IsFixed(); fixed {
		return b.named(key)
	}
	b.Names.ReferToAny()
	return chosenSequence{name}
}

// chosenSequence is a reference to the sequence that an expression names.
type chosenSequence struct{ name *expr.Expr }

func (c chosenSequence) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	name, err := c.name.Name(mc.Input)
	if err != nil {
		return false, err
	}
	return flow.Named(name).Mediate(ctx, mc)
}
