package mediator

import (
	"cmp"
	"context"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
)

// throwError faults with a code and a message of the configuration's.
type throwError struct {
	code    string
	message *expr.Expr
}

func buildThrowError(_ *Builder, e *config.Element) flow.Mediator {
	message := e.Attr("errorMessage")
	if strings.HasPrefix(message.Trimmed(), "${") {
		message.Unsupported("${…} expressions are not supported; write text, or {XPath} or {json-eval(…)}")
	}
	return throwError{code: cmp.Or(e.Attr("type").Trimmed(), "ANY"), message: expr.Key(message, e)}
}

func (t throwError) Mediate(_ context.Context, mc *flow.Context) (bool, error) {
	text, err := t.message.Text(mc.Input)
	if err != nil {
		return false, err
	}
	f := flow.Faultf(flow.CodeGeneral, "%s", cmp.Or(text, "throwError "+t.code))
	f.Raised = t.code
	return false, f
}
