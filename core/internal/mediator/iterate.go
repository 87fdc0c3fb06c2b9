package mediator

import (
	"context"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

// iterate runs its target on a copy of the message for each match of an expression.
type iterate struct {
	id                         string
	expression, attach         *expr.Expr
	preserve                   bool
	sequential, continueParent bool
	target                     flow.Steps
	at                         config.Pos
}

func buildIterate(b *Builder, e *config.Element) flow.Mediator {
	it := iterate{
		id: b.splitID(e), expression: expr.Compile(e.Attr("expression"), e), preserve: e.Attr("preservePayload").Bool(false),
		sequential: e.Attr("sequential").Bool(false), continueParent: e.Attr("continueParent").Bool(false), at: e.Pos,
	}
	if attach := e.Attr("attachPath"); !attach.Empty() {
		if it.attach = expr.Compile(attach, e); !it.preserve {
			attach.Invalid(`attachPath needs preservePayload="true"`)
		} else if !canAttach(it.expression, it.attach) {
			attach.Invalid("expression and attachPath must both be XPath, or both json-eval")
		}
	} else if it.preserve && it.expression.Places() != nil {
		it.preserve = false
		e.Attr("preservePayload").Report(sdk.Ignored,
			"with json-eval and no attachPath, each part comes alone, as in WSO2; to keep the rest of the body, add attachPath=%q", e.Attr("expression").Trimmed())
	}
	if target := e.Child("target"); target == nil {
		e.Invalid("<iterate> needs a <target>")
	} else {
		it.target = b.target(target)
	}
	return it
}

func (it iterate) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	all, err := partsOf(mc.Input, it.expression)
	if err == nil && it.preserve {
		err = all.Preserve(mc.Input, it.attach)
	}
	if err != nil {
		return false, err
	}
	if all.Len() == 0 && !it.continueParent {
		mc.Env.Logger.Warn("iterate found nothing to split, so the flow ends here", "id", mc.ID, "at", it.at)
	}
	return mc.Split(ctx, flow.Split{
		ID: it.id, Total: all.Len(), Parallel: !it.sequential, ContinueParent: it.continueParent,
		Prepare: func(i int, branch *flow.Context) (flow.Mediator, error) {
			return it.target, all.Become(branch.Input, i)
		},
	})
}
