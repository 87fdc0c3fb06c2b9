package mediator

import (
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
)

func buildSequence(b *Builder, e *config.Element) flow.Mediator {
	if !e.Attr("key").Set && e.HasChildren() {
		e.Attr("name") // only a label on an inline sequence
		return b.Sequence("", e)
	}
	return b.named(fixedKey(e.Need("key")))
}
