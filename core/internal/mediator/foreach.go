package mediator

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/parts"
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

func (f forEach) Mediate(ctx context.Context, m *flow.Context) (bool, error) {
	all, err := parts.Of(m.Input, f.expression)
	if err != nil || all.Len() == 0 {
		return err == nil, err
	}
	whole := m.Message.Copy()
	// A fault sequence that stores the message must get all of it.
	restore := func() { m.RestoreBody(whole) }
	for i := range all.Len() {
		m.SetProperty(message.Default, f.counter, message.Value{Type: "INTEGER", Text: strconv.Itoa(i)})
		goOn, faults := false, m.Faults()
		if err = cmp.Or(ctx.Err(), all.Become(m.Input, i)); err == nil {
			goOn, err = m.Aside(ctx, f.sequence)
		}
		if goOn {
			err = all.Update(m.Input, i)
		}
		switch restore(); {
		case goOn && err == nil:
		case err == nil && (!f.tolerant || m.Faults() == faults):
			// What was sent, stored or dropped by a handler is one element, and answers for no other.
			if m.Answer() != nil || m.Dropped() && m.Faults() == faults {
				return false, nil
			}
			return false, fmt.Errorf("the flow ended inside foreach, at element %d of %d", i+1, all.Len())
		case !f.tolerant || ctx.Err() != nil:
			return false, cmp.Or(err, ctx.Err())
		case err != nil && (flow.AsFault(err).Unstored || flow.AsFault(err).Settled):
			return false, err
		case err != nil:
			m.Logger.Warn("foreach leaves an element as it was, and goes on", "id", m.ID, "element", i, "error", err)
		}
	}
	err = all.PutBack(m.Input)
	return err == nil, err
}
