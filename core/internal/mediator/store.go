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

func (s store) Mediate(ctx context.Context, m *flow.Context) (bool, error) {
	name, err := s.name.Name(m.Input)
	if err == nil && s.before != nil {
		// As in Synapse, a drop in this sequence does not prevent storing. A fault ends the flow, handled or not.
		faults := m.Faults()
		if _, err = m.Aside(ctx, s.before); err == nil && m.Faults() != faults {
			return false, nil
		}
	}
	if err == nil {
		err = write(ctx, m, name)
	}
	if err != nil {
		f := flow.AsFault(err)
		f.Unstored = true
		return false, f
	}
	m.Stored()
	return true, nil
}

func write(ctx context.Context, m *flow.Context, name string) error {
	record, err := m.Record("")
	if err != nil {
		return err
	}
	_, err = m.Stores.Store(ctx, name, flow.Write{Record: record, Request: &flow.Request{ID: m.ID}})
	return err
}
