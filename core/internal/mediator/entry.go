package mediator

import (
	"fmt"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
)

// entryKey is a reference to a local entry.
type entryKey struct{ name *expr.Expr }

func (b *Builder) entryKey(key config.Value, e *config.Element) entryKey {
	k := entryKey{expr.Key(key, e)}
	if _, fixed := k.name.IsFixed(); fixed {
		b.Names.Refer(flow.KindEntry, key)
	}
	return k
}

func (k entryKey) value(m expr.Input) (message.Value, error) {
	name, err := k.name.Name(m)
	v, found := m.Entries[name]
	if err == nil && !found {
		err = fmt.Errorf("no local entry %.200q", name)
	}
	return v, err
}
