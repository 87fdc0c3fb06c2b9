package mediator

import (
	"context"
	"regexp"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
)

type switchOn struct {
	source    *expr.Expr
	cases     []switchCase
	otherwise flow.Mediator
}

type switchCase struct {
	pattern *regexp.Regexp
	steps   flow.Steps
}

func buildSwitch(b *Builder, e *config.Element) flow.Mediator {
	s := switchOn{source: expr.Compile(e.Attr("source"), e), otherwise: b.arm(e.Child("default"))}
	for _, c := range e.Children("case") {
		regex := c.Attr("regex")
		if !regex.Set {
			c.Need("regex")
		}
		s.cases = append(s.cases, switchCase{expr.Regexp(regex), b.steps(c.Rest())})
	}
	return s
}

func (s switchOn) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	value, err := s.source.Eval(mc.Input)
	if err != nil {
		return false, err
	}
	text, err := value.Text()
	if err != nil {
		return false, err
	}
	for _, c := range s.cases {
		if !value.Null && c.pattern.MatchString(text) {
			return c.steps.Mediate(ctx, mc)
		}
	}
	return s.otherwise.Mediate(ctx, mc)
}
