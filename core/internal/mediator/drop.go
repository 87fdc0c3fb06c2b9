package mediator

import (
	"context"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
)

type drop struct{}

func buildDrop(*Builder, *config.Element) flow.Mediator { return drop{} }

func (drop) Mediate(_ context.Context, mc *flow.Context) (bool, error) {
	mc.Drop()
	return false, nil
}
