package mediator

import (
	"cmp"
	"context"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// makeFault replaces the body with a fault, and sends nothing.
type makeFault struct {
	version  string
	response bool
	// fixed holds the parts that never vary, and the expressions fill in the others.
	fixed                payload.Fault
	code, reason, detail *expr.Expr
	namespaces           map[string]string
}

func buildMakeFault(_ *Builder, e *config.Element) flow.Mediator {
	f := makeFault{
		version: e.Attr("version").OneOf("", "soap11", "soap12", "pox"), response: e.Attr("response").Bool(false),
		fixed: payload.StandardFault(), code: expr.Fixed(""), reason: expr.Fixed(""), detail: expr.Fixed(""),
	}
	f.fixed.Node, f.fixed.Role = e.ChildText("node").Trimmed(), e.ChildText("role").Trimmed()
	if code := e.Child("code"); code != nil {
		f.code, f.namespaces = expr.Of(code), code.Namespaces()
		if prefix, _, has := strings.Cut(code.Attr("value").Trimmed(), ":"); has && f.namespaces[prefix] == "" {
			code.Attr("value").Invalid("the prefix %q is not declared; add xmlns:%s", prefix, prefix)
		}
	}
	if reason := e.Child("reason"); reason != nil {
		f.reason = expr.Of(reason)
	}
	if detail := e.Child("detail"); detail != nil {
		if detail.Attr("expression").Set || detail.Attr("value").Set {
			f.detail = expr.Of(detail)
		} else if f.fixed.Detail = inlineElements(detail); f.fixed.Detail == nil {
			f.detail = expr.Fixed(detail.Text().Trimmed())
		}
	}
	return f
}

func (f makeFault) Mediate(_ context.Context, mc *flow.Context) (bool, error) {
	fault, err := f.fill(mc)
	if err != nil {
		return false, err
	}
	kind := map[string]payload.Kind{"soap11": payload.SOAP11, "soap12": payload.SOAP12}[f.version]
	switch {
	case kind.IsSOAP():
	case f.version == "" && mc.IsSOAP():
		kind = payload.KindOf(mc.Header.Get("Content-Type"))
	case f.version == "" && mc.ArrivedAs.IsSOAP():
		kind = mc.ArrivedAs
	case mc.Payload.Kind() == payload.JSON:
		kind = payload.JSON
	default:
		kind = payload.XML
	}
	envelope := payload.NewEnvelope(kind)
	if kind.IsSOAP() {
		fault.AddTo(envelope)
	} else {
		exception := etree.NewElement("Exception")
		if xmltree.Append(exception, fault.Detail...); fault.Detail == nil {
			exception.SetText(cmp.Or(fault.DetailText, fault.Reason))
		}
		payload.Body(envelope).AddChild(exception)
	}
	mc.Replace(payload.OfEnvelope(kind, envelope))
	if mc.Handling() {
		mc.ForgetSuccess()
	}
	mc.IsFault, mc.Response = true, mc.Response || f.response
	return true, nil
}

func (f makeFault) fill(mc *flow.Context) (payload.Fault, error) {
	fault := f.fixed
	code, err := f.code.Name(mc.Input)
	if err != nil {
		return fault, err
	}
	if prefix, local, has := strings.Cut(code, ":"); has && f.namespaces[prefix] != "" {
		fault.Code, fault.CodeSpace = local, f.namespaces[prefix]
	} else if code != "" {
		fault.Code, fault.CodeSpace = code, ""
	}
	if fault.Reason, err = f.reason.Text(mc.Input); err != nil {
		return fault, err
	}
	detail, err := f.detail.Eval(mc.Input)
	if err != nil {
		return fault, err
	}
	// Without any, the fault keeps the elements that were written inside <detail>.
	if elements := detail.Elements(); elements != nil {
		fault.Detail = elements
		return fault, xmltree.TakeCopies(mc.Memory(), fault.Detail...)
	}
	fault.DetailText, err = detail.Text()
	return fault, err
}
