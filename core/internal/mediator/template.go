package mediator

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
)

// callTemplate runs a sequence template with arguments.
type callTemplate struct {
	target    *expr.Expr
	arguments map[string]argument
}

type argument struct {
	*expr.Expr
	// lazy is set for {{expression}}, which is evaluated where it is used.
	lazy bool
}

func buildCallTemplate(b *Builder, e *config.Element) flow.Mediator {
	target := e.Need("target")
	c := callTemplate{target: expr.Key(target, e), arguments: map[string]argument{}}
	if _, fixed := c.target.IsFixed(); fixed {
		b.Names.Refer(flow.KindTemplate, target)
	} else {
		b.Names.ReferToAny()
	}
	for _, with := range e.Children("with-param") {
		value := with.Attr("value")
		a, text := argument{Expr: expr.Fixed(value.Raw)}, value.Trimmed()
		if a.lazy = strings.HasPrefix(text, "{{") && strings.HasSuffix(text, "}}"); a.lazy {
			value.Raw = text[1 : len(text)-1]
		}
		// An object of JSON is in braces too.
		if strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") && !json.Valid([]byte(text)) {
			a.Expr = expr.Key(value, with)
		}
		c.arguments[with.Need("name").Trimmed()] = a
	}
	return &flow.Sequence{OnError: b.named(e.Attr("onError")), Steps: flow.Steps{flow.StepAt(e, c)}}
}

func (c callTemplate) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	name, err := c.target.Name(mc.Input)
	template := mc.Env.Templates[name]
	if err != nil || template == nil {
		return false, cmp.Or(err, fmt.Errorf("no sequence template %.200q", name))
	}
	before := mc.Memory().Held()
	frame := &expr.Frame{Outer: mc.Frame, Arguments: make(map[string]expr.Argument, len(template.Parameters))}
	for _, p := range template.Parameters {
		switch a, given := c.arguments[p.Name]; {
		case given && a.lazy:
			frame.Arguments[p.Name] = a.LazyArgument()
		case given:
			value, err := a.Argument(mc.Input)
			if err != nil {
				return false, fmt.Errorf("the parameter %q: %w", p.Name, err)
			}
			frame.Arguments[p.Name] = value
		case p.Default != nil:
			frame.Arguments[p.Name] = expr.TextArgument(message.Written(*p.Default))
		case p.Mandatory:
			return false, flow.Faultf(flow.CodeMissingParameter, "the template %q needs the parameter %q", name, p.Name)
		}
	}
	// The arguments are no part of the message, and last as long as the call.
	pinned := mc.Memory().Pin(max(mc.Memory().Held()-before, 0))
	defer mc.Memory().Unpin(pinned)
	mc.Frame = frame
	defer func() { mc.Frame = frame.Outer }()
	return template.Mediate(ctx, mc)
}
