package mediator

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/parts"
)

// aggregate joins the branches of an iterate or a clone.
type aggregate struct {
	*flow.Aggregate
	joiner parts.Joiner
	// counts are min and max. Whichever is reached first completes it.
	counts []*expr.Expr
}

func buildAggregate(b *Builder, e *config.Element) flow.Mediator {
	a := aggregate{Aggregate: &flow.Aggregate{ID: e.Attr("id").Trimmed(), At: e.Pos}}
	if on := e.Child("correlateOn"); on != nil && !on.Attr("expression").Empty() {
		on.Refuse("separate messages would wait in memory after their 202; aggregate joins the branches of one iterate or clone, which it knows by its id")
	}
	if condition := e.Child("completeCondition"); condition != nil {
		a.Timeout = condition.Attr("timeout").Seconds()
		if count := condition.Child("messageCount"); count != nil {
			for _, limit := range []config.Value{count.Attr("min"), count.Attr("max")} {
				x := expr.Key(limit, count)
				if _, fixed := x.IsFixed(); !fixed || limit.Int(-1) > 0 {
					a.counts = append(a.counts, x)
				}
			}
		}
	}
	done := e.Child("onComplete")
	if done == nil {
		e.Invalid("<aggregate> needs an <onComplete>")
		return nil
	}
	a.joiner = parts.Joiner{
		Expression: expr.Compile(done.Attr("expression"), done), Enclosing: done.Attr("enclosingElementProperty").Trimmed(),
		Merge: done.Attr("aggregateElementType").OneOf("root", "root", "child") == "child",
	}
	a.Join = a.joiner.Join
	steps := b.steps(done.Rest())
	if named := b.named(done.Attr("sequence")); named != nil {
		if len(steps) > 0 {
			done.Invalid("<onComplete> takes a sequence or mediators; remove one")
		}
		steps = flow.Steps{{Mediator: named, At: done.Pos}}
	}
	a.OnComplete = steps
	return a
}

func (a aggregate) Mediate(ctx context.Context, m *flow.Context) (bool, error) {
	if isBranch, err := m.IsIn(a.Aggregate); !isBranch {
		return err == nil, err
	}
	enough := 0
	for _, x := range a.counts {
		text, err := x.Name(m.Input)
		n, notNumber := strconv.ParseFloat(text, 64)
		if err != nil || notNumber != nil {
			return false, cmp.Or(err, fmt.Errorf("messageCount is %.40q, which is no number", text))
		}
		if n >= 1 && n <= flow.MaxBranches && (enough == 0 || int(n) < enough) {
			enough = int(n)
		}
	}
	part, err := a.joiner.Part(m.Input)
	if err != nil {
		return false, err
	}
	return m.Gather(ctx, a.Aggregate, part, enough)
}
