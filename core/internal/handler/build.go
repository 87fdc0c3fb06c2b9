package handler

import (
	"maps"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/internal/near"
)

// Build builds the <handlers> of a proxy or an API. It returns nil if there are none.
func Build(b *mediator.Builder, service *config.Element) *Chain {
	list := service.Child("handlers")
	if list == nil {
		return nil
	}
	chain := &Chain{Pos: list.Pos}
	// Whatever has no effect here may have been meant to keep callers out.
	list.Strict(`write each handler as <handler class="…"/>`)
	for _, e := range list.Children("handler") {
		e.Strict(`write each setting as <property name="…" value="…"/>`)
		class := e.Need("class")
		if class.Empty() {
			e.Skip()
			continue
		}
		chain.add(e, step{Handler: buildClass(b, e, class), class: class.Trimmed(), at: e.String()})
	}
	if len(chain.steps) == 0 {
		return nil
	}
	return chain
}

func (c *Chain) add(e *config.Element, next step) {
	_, needsCertificate := next.Handler.(*clientCertificate)
	if needsCertificate {
		c.certificate = e.Pos
	}
	header := headerOf(next.Handler)
	if header != "" && slices.ContainsFunc(c.steps, func(s step) bool { return headerOf(s.Handler) == header }) {
		e.Invalid("every handler must pass, and an earlier one takes the header %s, so no caller can get in; give each kind of caller a service of its own", header)
	}
	c.steps = append(c.steps, next)
}

func headerOf(h Handler) string {
	checker, checksHeader := h.(headerChecker)
	if !checksHeader {
		return ""
	}
	return checker.credentialHeader()
}

func buildClass(b *mediator.Builder, e *config.Element, class config.Value) Handler {
	for name, build := range builders {
		if class.Is(name) {
			built := &element{Element: e, properties: readProperties(e), pool: b.Pool}
			h := build(built)
			built.reportUnasked(name)
			return h
		}
	}
	return plugin{b.NewClass(e)}
}

// ReportUnknown reports a class that is neither built in nor among the mediator plugins.
func ReportUnknown(class config.Value, plugins []string) {
	builtIn := slices.Sorted(maps.Keys(builders))
	hint := near.Hint(class.Trimmed(), slices.Concat(builtIn, plugins))
	if hint != "" {
		class.Invalid("no handler class %q%s", class.Trimmed(), hint)
		return
	}
	builtIn = slices.DeleteFunc(builtIn, func(name string) bool { return name == wso2Basic })
	class.Unsupported("no handler or mediator plugin answers to %q; write one of %s, or port it with `esb new mediator`", class.Trimmed(), strings.Join(builtIn, ", "))
}

// readProperties returns the properties by their names in lower case.
func readProperties(e *config.Element) map[string]config.Value {
	properties := map[string]config.Value{}
	for _, property := range e.Children("property") {
		name := property.Need("name")
		value := property.Attr("value")
		if !value.Set {
			value = property.Text()
		}
		expression := property.Attr("expression")
		if expression.NamesSecret() {
			value = expression
		} else if !expression.Empty() {
			expression.Unsupported(`a handler takes fixed values; write value="…"`)
		}
		value.Name = strings.ToLower(name.Trimmed())
		_, repeated := properties[value.Name]
		if repeated {
			name.Invalid("the property %q is given twice; remove one", name.Trimmed())
		} else if !name.Empty() {
			properties[value.Name] = value
		}
	}
	return properties
}

// reportUnasked refuses the properties that the builder has left. One that is misspelt may have been
// meant to keep callers out.
func (e *element) reportUnasked(class string) {
	for name, value := range e.properties {
		hint := near.Hint(name, e.asked)
		switch {
		case hint != "":
		case len(e.asked) == 0:
			hint = "; it takes none"
		default:
			hint = "; it takes " + strings.Join(e.asked, ", ")
		}
		value.Invalid("the handler %s has no property %q%s", class, name, hint)
	}
}

// need is property for one that must be given. It returns false after reporting that it is not.
func (e *element) need(name, meaning string) (config.Value, bool) {
	value := e.property(name)
	if value.Empty() {
		value.Invalid("the handler %s needs the property %q: %s", e.Attr("class").Trimmed(), name, meaning)
	}
	return value, !value.Empty()
}
