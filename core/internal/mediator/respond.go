package mediator

import (
	"context"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
)

type respond struct{}

func buildRespond(*Builder, *config.Element) flow.Mediator { return respond{} }

func (respond) Mediate(_ context.Context, mc *flow.Context) (bool, error) { return false, mc.Respond() }
