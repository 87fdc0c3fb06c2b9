package mediator

import (
	"context"
	"regexp"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
)

var (
	inProperty = regexp.MustCompile(`^(\$(ctx|axis2|operation):|get-property\()`)
	// nextPath parts the paths of a source that is to be removed, as in json-eval($.a, $.b).
	nextPath = regexp.MustCompile(`\s*,\s*\$`)
)

func buildEnrich(b *Builder, e *config.Element) flow.Mediator {
	source, target := e.Child("source"), e.Child("target")
	if source == nil || target == nil {
		e.Invalid("<enrich> needs a <source> and a <target>")
		e.Skip()
		return nil
	}
	if path := source.Attr("xpath"); target.Attr("action").Is(enrichRemove) && nextPath.MatchString(path.Raw) {
		var steps flow.Steps
		for one := range strings.SplitSeq(nextPath.ReplaceAllString(path.Trimmed(), ")\x00json-eval($$"), "\x00") {
			path.Raw = one
			steps = append(steps, flow.Step{Mediator: buildChange(b, source, target, path), At: e.Pos})
		}
		return steps
	}
	return buildChange(b, source, target, source.Attr("xpath"))
}

func buildChange(b *Builder, source, target *config.Element, sourcePath config.Value) flow.Mediator {
	change := enrichment{
		Source: buildEnrichPlace(source, sourcePath, placeInline),
		Target: buildEnrichPlace(target, target.Attr("xpath"), placeKey),
		Action: target.Attr("action").OneOf(enrichReplace, enrichReplace, enrichChild, enrichSibling, enrichRemove),
		Move:   !source.Attr("clone").Bool(true),
	}
	if key := source.Attr("key"); change.Source.Type == placeInline && !key.Empty() {
		change.Inline = b.entryKey(key, source).value
	} else if change.Source.Type == placeInline {
		value := InlineValue(source)
		change.Inline = func(expr.Input) (message.Value, error) { return value, nil }
	}
	if path := target.Attr("xpath"); change.Target.Type == placeCustom && inProperty.MatchString(path.Trimmed()) {
		path.Unsupported(`a target inside a property is not supported; write type="property", with action="child" to add to it`)
	}
	if err := change.Check(); err != nil {
		target.Invalid("%v", err)
	}
	return flow.MediatorFunc(func(_ context.Context, mc *flow.Context) (bool, error) {
		err := change.Apply(mc.Input)
		return err == nil, err
	})
}

// buildEnrichPlace builds a <source> or a <target>, each of which has one type of its own.
func buildEnrichPlace(e *config.Element, path config.Value, own string) enrichPlace {
	kind, property := e.Attr("type"), e.Attr("property")
	if kind.Is("variable") {
		kind.Unsupported("variables are not supported; use a property")
		e.Skip()
		return enrichPlace{Type: placeProperty}
	}
	p := enrichPlace{Type: kind.OneOf(placeCustom, placeCustom, placeBody, placeEnvelope, placeProperty, own), Property: property.Trimmed()}
	switch p.Type {
	case placeCustom, placeKey:
		p.Path = expr.Compile(path, e)
	case placeProperty:
		e.Need("property")
	}
	return p
}
