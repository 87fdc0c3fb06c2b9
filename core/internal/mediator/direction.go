package mediator

import (
	"context"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
)

// direction is <in> and <out>: its steps run only for requests, or only for responses.
type direction struct {
	response bool
	steps    flow.Steps
}

func buildIn(b *Builder, e *config.Element) flow.Mediator { return direction{false, b.steps(e.Rest())} }

func buildOut(b *Builder, e *config.Element) flow.Mediator { return direction{true, b.steps(e.Rest())} }

func (d direction) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	if mc.Response != d.response {
		return true, nil
	}
	return d.steps.Mediate(ctx, mc)
}
