package mediator

import (
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
)

func buildPropertyGroup(b *Builder, e *config.Element) flow.Mediator {
	e.Attr("name") // only a label
	return b.steps(e.Children("property"))
}
