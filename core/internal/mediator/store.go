package mediator

import (
	"context"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
)

// store writes a copy of the message, and goes on only once that is durable.
type store struct {
	name   string
	before flow.Mediator
}

func buildStore(b *Builder, e *config.Element) flow.Mediator {
	return store{
		name:   b.Names.Require(flow.KindStore, fixedKey(e.Need("messageStore"))),
		before: b.named(e.Attr("sequence")),
	}
}

func (s store) Mediate(ctx context.Context, m *flow.Message) (bool, error) {
	if err := s.write(ctx, m); err != nil {
		f := flow.AsFault(err)
		f.Unstored = true
		return false, f
	}
	m.HandedOff()
	return true, nil
}

func (s store) write(ctx context.Context, m *flow.Message) error {
	if s.before != nil {
		// As in Synapse, a drop in this sequence does not prevent storing.
		if _, err := s.before.Mediate(ctx, m); err != nil {
			return err
		}
	}
	return m.Stores.Store(ctx, s.name, m.Record())
}
