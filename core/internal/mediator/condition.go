package mediator

import (
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/payload"
)

// condition is a test in Synapse's small language of <and>, <or>, <not>, <equal> and <match>.
type condition func(*flow.Context, urlParts) (bool, error)

func onlyCondition(parent *config.Element) condition {
	children := parent.Rest()
	if len(children) != 1 {
		parent.Invalid("<%s> takes one of <and>, <or>, <not>, <equal> and <match>", parent.Name)
		parent.Skip()
		return nil
	}
	return buildCondition(children[0])
}

func buildCondition(e *config.Element) condition {
	switch e.Name {
	case "not":
		inner := onlyCondition(e)
		return func(mc *flow.Context, u urlParts) (bool, error) {
			holds, err := inner(mc, u)
			return !holds, err
		}
	case "and", "or":
		var all []condition
		for _, child := range e.Rest() {
			all = append(all, buildCondition(child))
		}
		decides := e.Name == "or"
		return func(mc *flow.Context, u urlParts) (bool, error) {
			for _, c := range all {
				if holds, err := c(mc, u); err != nil || holds == decides {
					return holds, err
				}
			}
			return !decides, nil
		}
	case "equal", "match":
		return buildComparison(e)
	}
	e.Unknown("condition", []string{"and", "or", "not", "equal", "match"})
	return nil
}

func buildComparison(e *config.Element) condition {
	var test func(string) bool
	if e.Name == "equal" {
		want := e.Attr("value").Raw
		test = func(text string) bool { return strings.EqualFold(text, want) }
	} else if pattern := expr.Regexp(e.Need("regex")); pattern != nil {
		test = pattern.MatchString
	}
	kind, source := e.Need("type").OneOf("url", "url", "header", "param", "property", "soap"), e.Attr("source")
	name := source.Trimmed()
	var path *expr.Expr
	switch kind {
	case "url":
		name = source.OneOf("full", urlFragments...)
	case "soap":
		path = expr.Compile(source, e)
	default:
		e.Need("source")
	}
	return func(mc *flow.Context, u urlParts) (holds bool, err error) {
		var text string
		switch kind {
		case "url":
			text = u.get(name)
		case "header":
			text = mc.Header.Get(name)
		case "property":
			text = mc.Text(message.Default, name)
		case "soap":
			text, err = path.Text(mc.Input)
		case "param":
			payload.EachPair(u.query, func(n, value string) {
				if n == name {
					text = value
				}
			})
		}
		return test(text), err
	}
}
