package mediator

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

// aggregate joins the branches of an iterate or a clone.
type aggregate struct {
	*flow.Aggregate
	joiner partJoiner
	// counts are min and max. Whichever is reached first completes it.
	counts []*expr.Expr
}

func buildAggregate(b *Builder, e *config.Element) flow.Mediator {
	a := aggregate{Aggregate: &flow.Aggregate{ID: e.Attr("id").Trimmed(), At: e.Pos, Path: e.Path()}}
	b.joinIDs = append(b.joinIDs, e.Attr("id"))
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
	a.joiner = partJoiner{
		Expression: expr.Compile(done.Attr("expression"), done), Enclosing: done.Attr("enclosingElementProperty").Trimmed(),
		Merge: done.Attr("aggregateElementType").OneOf("root", "root", "child") == "child",
	}
	a.Join = a.joiner.Join
	steps := b.steps(done.Rest())
	if named := b.named(done.Attr("sequence")); named != nil {
		if len(steps) > 0 {
			done.Invalid("<onComplete> takes a sequence or mediators; remove one")
		}
		steps = flow.Steps{flow.StepAt(done, named)}
	}
	a.OnComplete = steps
	return a
}

func (a aggregate) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	if isBranch, err := mc.IsIn(a.Aggregate); !isBranch {
		return err == nil, err
	}
	enough := 0
	for _, x := range a.counts {
		text, err := x.Name(mc.Input)
		n, notNumber := strconv.ParseFloat(text, 64)
		if err != nil || notNumber != nil {
			return false, cmp.Or(err, fmt.Errorf("messageCount is %.40q, which is no number", text))
		}
		if n >= 1 && n <= flow.MaxBranches && (enough == 0 || int(n) < enough) {
			enough = int(n)
		}
	}
	part, err := a.joiner.Part(mc.Input)
	if err != nil {
		return false, err
	}
	return mc.Gather(ctx, a.Aggregate, part, enough)
}

// splitID returns the id of a <clone> or an <iterate>, and notes it for [Builder.CheckAggregates].
func (b *Builder) splitID(e *config.Element) string {
	id := e.Attr("id").Trimmed()
	if b.splitIDs == nil {
		b.splitIDs = map[string]bool{}
	}
	b.splitIDs[id] = true
	return id
}

// CheckAggregates reports, once all is built, the aggregates whose id no split has.
func (b *Builder) CheckAggregates() {
	for _, id := range b.joinIDs {
		if !id.Empty() && !b.splitIDs[id.Trimmed()] {
			id.Report(sdk.Risk, "no iterate or clone has the id %q, so this aggregate lets every message pass and never runs onComplete; give the split that id, or remove it here", id.Trimmed())
		}
	}
}
