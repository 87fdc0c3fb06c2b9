package load

import (
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/sdk"
)

// newMediator makes the plugin's mediator for a <class>, whose properties are its parameters.
func (l *loader) newMediator(e *config.Element) sdk.Mediator {
	plugin, found := l.findClass(sdk.KindMediator, e, e.Need("name"))
	if !found {
		return nil
	}
	l.Mediators[plugin.Name] = plugin
	p := &parameters{owner: e, given: map[string]config.Value{}}
	for _, property := range e.Children("property") {
		name, value := property.Need("name").Trimmed(), property.Attr("value")
		if expression := property.Attr("expression"); !expression.Empty() {
			expression.Unsupported("a class takes fixed values; put the expression in a <property> mediator before it, which the plugin can read")
			p.broken = true
		}
		if !value.Set {
			value.Raw = mediator.InlineValue(property).Text
		}
		value, found := p.inject(property.Attr("name"), value)
		if found && name != "" {
			p.add(name, value)
		}
	}
	values := p.resolve(plugin.Plugin, nil, &l.Names)
	if p.broken {
		return nil
	}
	fingerprint := config.FingerprintOf(e.Path(), p.fingerprint(plugin, values))
	m, err := pool.Get(l.pool, fingerprint, func() (sdk.Mediator, error) { return plugin.NewMediator(values) })
	if err != nil {
		e.Invalid("%s refuses its properties: %v", plugin.Name, err)
	}
	return m
}
