package mediator

import (
	"context"
	"regexp"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
)

type filter struct {
	test *expr.Expr
	// pattern, if set, is what the string value of test must match.
	pattern         *regexp.Regexp
	then, otherwise flow.Mediator
}

func buildFilter(b *Builder, e *config.Element) flow.Mediator {
	var f filter
	switch xpath, source, regex := e.Attr("xpath"), e.Attr("source"), e.Attr("regex"); {
	case !xpath.Empty() && source.Empty() && regex.Empty():
		f.test = expr.Compile(xpath, e)
	case xpath.Empty() && !source.Empty() && regex.Set:
		f.test, f.pattern = expr.Compile(source, e), expr.Regexp(regex)
	default:
		e.Invalid(`<filter> needs either xpath="…", or source="…" with regex="…"`)
	}
	then, otherwise := e.Child("then"), e.Child("else")
	if then == nil && otherwise == nil {
		f.then, f.otherwise = b.steps(e.Rest()), flow.Steps{}
	} else {
		f.then, f.otherwise = b.arm(then), b.arm(otherwise)
	}
	return f
}

// arm builds an element that holds mediators or names a sequence. It may be nil.
func (b *Builder) arm(e *config.Element) flow.Mediator {
	if e == nil {
		return flow.Steps{}
	}
	if named := b.named(e.Attr("sequence")); named != nil {
		return named
	}
	return b.steps(e.Rest())
}

func (f filter) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	switch holds, err := f.holds(mc); {
	case err != nil:
		return false, err
	case holds:
		return f.then.Mediate(ctx, mc)
	}
	return f.otherwise.Mediate(ctx, mc)
}

func (f filter) holds(mc *flow.Context) (bool, error) {
	if f.pattern == nil {
		return f.test.Bool(mc.Input)
	}
	value, err := f.test.Eval(mc.Input)
	if err != nil || value.Null {
		return false, err
	}
	text, err := value.Text()
	return f.pattern.MatchString(text), err
}
