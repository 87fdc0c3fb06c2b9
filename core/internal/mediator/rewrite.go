package mediator

import (
	"context"
	"regexp"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// rewrite changes the To address, or a URL in a property, by rules.
type rewrite struct {
	in, out string
	rules   []rewriteRule
}

type rewriteRule struct {
	// condition is nil for a rule that always applies.
	condition condition
	actions   []rewriteAction
}

type rewriteAction struct {
	kind, fragment string
	value          *expr.Expr
	pattern        *regexp.Regexp
}

func buildRewrite(_ *Builder, e *config.Element) flow.Mediator {
	r := rewrite{in: e.Attr("inProperty").Trimmed(), out: e.Attr("outProperty").Trimmed()}
	for _, source := range e.Children("rewriterule") {
		var rule rewriteRule
		if when := source.Child("condition"); when != nil {
			rule.condition = onlyCondition(when)
		}
		for _, action := range source.Children("action") {
			rule.actions = append(rule.actions, buildRewriteAction(action))
		}
		if rule.actions == nil {
			source.Invalid("<rewriterule> needs an <action>")
		}
		r.rules = append(r.rules, rule)
	}
	return r
}

func buildRewriteAction(e *config.Element) rewriteAction {
	a := rewriteAction{
		kind: e.Attr("type").OneOf("set", "set", "append", "prepend", "replace", "remove"), fragment: e.Attr("fragment").OneOf("full", urlFragments...),
	}
	value, path := e.Attr("value"), e.Attr("xpath")
	if a.value = expr.Fixed(value.Raw); !value.Set && !path.Empty() {
		a.value = expr.Compile(path, e)
	} else if !value.Set && a.kind != "remove" {
		e.Invalid(`<action> needs value="…" or xpath="…"`)
	}
	if pattern := e.Attr("regex"); a.kind == "replace" {
		a.pattern = expr.Search(e.Need("regex"))
	} else if !pattern.Empty() {
		pattern.Report(sdk.Ignored, `regex has no effect unless type="replace"`)
	}
	return a
}

var javaGroup = regexp.MustCompile(`\\(.)|\$(\d)|\$`)

// expansion turns the $1 and \$ of a Java replacement into Go's.
func expansion(java string) string {
	return javaGroup.ReplaceAllStringFunc(java, func(token string) string {
		if token[0] == '$' && len(token) > 1 {
			return "${" + token[1:] + "}"
		}
		return strings.ReplaceAll(strings.TrimPrefix(token, `\`), "$", "$$")
	})
}

func (r rewrite) Mediate(_ context.Context, m *flow.Context) (bool, error) {
	text, callers := m.Address("To"), m.CallerChoseTo()
	if r.in != "" {
		text, callers = m.Text(message.Default, r.in), false
	}
	u := splitURL(text)
	for _, rule := range r.rules {
		if rule.condition != nil {
			if holds, err := rule.condition(m, u); err != nil {
				return false, err
			} else if !holds {
				continue
			}
		}
		for _, a := range rule.actions {
			host := u.host
			if err := a.apply(m, &u); err != nil {
				return false, err
			}
			// A host that is set outright, or given to an address that had none, is the configuration's choice.
			if named := a.fragment == "host" || a.fragment == "full"; named && (a.kind == "set" || host == "" && u.host != "") {
				callers = false
			}
		}
	}
	if r.out != "" {
		m.SetText(message.Default, r.out, u.String())
	} else {
		m.SetTo(u.String(), callers)
	}
	return true, nil
}

func (a rewriteAction) apply(m *flow.Context, u *urlParts) error {
	value, err := a.value.Text(m.Input)
	if err != nil {
		return err
	}
	if _, fixed := a.value.IsFixed(); !fixed {
		return a.insert(value, u)
	}
	return a.write(value, u)
}

// write applies the action with a value that is in a URL's own syntax.
func (a rewriteAction) write(value string, u *urlParts) error {
	switch old := u.get(a.fragment); a.kind {
	case "append":
		value = old + value
	case "prepend":
		value += old
	case "remove":
		value = ""
	case "replace":
		value = a.pattern.ReplaceAllString(old, expansion(value))
	}
	return u.set(a.fragment, value)
}

// insert applies the action with a value from the message. Set gives it all of its fragment. Any
// other action adds it as one segment or one parameter.
func (a rewriteAction) insert(value string, u *urlParts) error {
	if a.kind == "append" && a.fragment == "full" {
		a.fragment = u.lastFragment()
	}
	if a.fragment == "path" && endpoint.HasDotSegment(value) {
		return endpoint.ErrDotSegment
	}
	old := u.get(a.fragment)
	switch a.kind {
	case "append":
		value = escapeBetween(a.fragment, old, value, "")
	case "prepend":
		value = escapeBetween(a.fragment, "", value, old)
	case "replace":
		var out strings.Builder
		done := 0
		for _, at := range a.pattern.FindAllStringIndex(old, -1) {
			out.WriteString(old[done:at[0]])
			out.WriteString(escapeBetween(a.fragment, old[:at[0]], value, old[at[1]:]))
			done = at[1]
		}
		return u.set(a.fragment, out.String()+old[done:])
	}
	return a.write(value, u)
}
