package load

import (
	"cmp"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/handler"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/internal/near"
	"github.com/esb/esb/sdk"
)

// newMediator makes the plugin's mediator for a <class> or a <handler>, whose properties are its parameters.
func (l *loader) newMediator(e *config.Element) sdk.Mediator {
	plugin, found := l.findMediator(e)
	if !found {
		return nil
	}
	l.Mediators[plugin.Name] = plugin
	p := &parameters{owner: e, given: map[string]config.Value{}}
	for _, property := range e.Children("property") {
		name, value := property.Need("name").Trimmed(), property.Attr("value")
		if expression := property.Attr("expression"); expression.NamesSecret() {
			value = expression
		} else if !expression.Empty() {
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

func (l *loader) findMediator(e *config.Element) (config.Class, bool) {
	if e.Name != "handler" {
		return l.findClass(sdk.KindMediator, e, e.Need("name"))
	}
	class := e.Attr("class")
	plugin, found := l.classes.Find(sdk.KindMediator, class.Trimmed())
	if !found {
		handler.ReportUnknown(class, l.classes.Names(sdk.KindMediator))
		e.Skip()
		return plugin, false
	}
	return plugin, checkHandlerProperties(e, plugin)
}

// checkHandlerProperties refuses what a <class> is only warned of, since a property that has no effect
// may have been meant to keep callers out.
func checkHandlerProperties(e *config.Element, plugin config.Class) bool {
	var known []string
	for _, param := range plugin.Params {
		known = append(known, param.Name)
	}
	given := map[string]bool{}
	for _, property := range e.Children("property") {
		name := property.Need("name")
		param, declared := plugin.Param(name.Trimmed())
		if declared && !given[param.Name] {
			given[param.Name] = true
			continue
		}
		if declared {
			name.Invalid("the property %q is given twice; remove one", name.Trimmed())
		} else {
			name.Invalid("the handler %s has no property %q%s", plugin.Name, name.Trimmed(), cmp.Or(near.Hint(name.Trimmed(), known), "; remove it"))
		}
		e.Skip()
		return false
	}
	return true
}
