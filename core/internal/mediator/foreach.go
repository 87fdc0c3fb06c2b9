package mediator

import (
	"context"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
)

// forEach runs a sequence on each match in turn, and puts each result in its match's place.
type forEach struct {
	expression *expr.Expr
	counter    string
	sequence   flow.Mediator
	tolerant   bool
}

func buildForEach(b *Builder, e *config.Element) flow.Mediator {
	if collection := e.Attr("collection"); collection.Set {
		collection.Unsupported("<foreach collection> takes ${…} expressions, which are not supported; write expression, in XPath or json-eval(…)")
		e.Skip()
		return nil
	}
	b.loops++
	defer func() { b.loops-- }()
	f := forEach{
		expression: expr.Compile(e.Attr("expression"), e), counter: strings.TrimPrefix(e.Attr("id").Trimmed()+"_FOREACH_COUNTER", "_"),
		sequence: b.SequenceOf(e, "sequence"), tolerant: e.Attr("continueLoopOnFailure").Bool(false),
	}
	if f.sequence == nil {
		e.Invalid("<foreach> needs a sequence")
	}
	return f
}

func (f forEach) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	all, err := partsOf(mc.Input, f.expression)
	if err != nil || all.Len() == 0 {
		return err == nil, err
	}
	goOn, err := mc.ForEach(ctx, flow.Loop{
		Total: all.Len(), Sequence: f.sequence, Tolerant: f.tolerant,
		Prepare: func(i int) error {
			mc.SetProperty(message.Default, f.counter, message.Integer(i))
			return all.Become(mc.Input, i)
		},
		Collect: func(i int) error { return all.Update(mc.Input, i) },
	})
	if !goOn {
		return false, err
	}
	err = all.PutBack(mc.Input)
	return err == nil, err
}
