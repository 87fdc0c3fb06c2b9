package mediator

import (
	"context"
	"regexp"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/enrich"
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
	if path := source.Attr("xpath"); target.Attr("action").Is(enrich.Remove) && nextPath.MatchString(path.Raw) {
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
	change := enrich.Change{
		Source: enrichPlace(source, sourcePath, enrich.Inline),
		Target: enrichPlace(target, target.Attr("xpath"), enrich.Key),
		Action: target.Attr("action").OneOf(enrich.Replace, enrich.Replace, enrich.Child, enrich.Sibling, enrich.Remove),
		Move:   !source.Attr("clone").Bool(true),
	}
	if key := source.Attr("key"); change.Source.Type == enrich.Inline && !key.Empty() {
		change.Inline = b.entryKey(key, source).value
	} else if change.Source.Type == enrich.Inline {
		value := InlineValue(source)
		change.Inline = func(expr.Input) (message.Value, error) { return value, nil }
	}
	if path := target.Attr("xpath"); change.Target.Type == enrich.Custom && inProperty.MatchString(path.Trimmed()) {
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

// enrichPlace builds a <source> or a <target>, each of which has one type of its own.
func enrichPlace(e *config.Element, path config.Value, own string) enrich.Place {
	kind, property := e.Attr("type"), e.Attr("property")
	if kind.Is("variable") {
		kind.Unsupported("variables are not supported; use a property")
		e.Skip()
		return enrich.Place{Type: enrich.Property}
	}
	p := enrich.Place{Type: kind.OneOf(enrich.Custom, enrich.Custom, enrich.Body, enrich.Envelope, enrich.Property, own), Property: property.Trimmed()}
	switch p.Type {
	case enrich.Custom, enrich.Key:
		p.Path = expr.Compile(path, e)
	case enrich.Property:
		e.Need("property")
	}
	return p
}
