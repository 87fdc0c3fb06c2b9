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

func (r rewrite) Mediate(_ context.Context, mc *flow.Context) (bool, error) {
	text, callers := mc.Address("To"), mc.CallerChoseTo()
	if r.in != "" {
		text, callers = mc.Text(message.Default, r.in), false
	}
	u := splitURL(text)
	for _, rule := range r.rules {
		if rule.condition != nil {
			if holds, err := rule.condition(mc, u); err != nil {
				return false, err
			} else if !holds {
				continue
			}
		}
		for _, a := range rule.actions {
			host := u.host
			if err := a.apply(mc, &u); err != nil {
				return false, err
			}
			// A host that is set outright, or given to an address that had none, is the configuration's choice.
			if named := a.fragment == "host" || a.fragment == "full"; named && (a.kind == "set" || host == "" && u.host != "") {
				callers = false
			}
		}
	}
	if r.out != "" {
		mc.SetText(message.Default, r.out, u.String())
	} else {
		mc.SetTo(u.String(), callers)
	}
	return true, nil
}

func (a rewriteAction) apply(mc *flow.Context, u *urlParts) error {
	if text, fixed := a.value.IsFixed(); fixed {
		return a.write(text, u)
	}
	value, err := a.value.Value(mc.Input)
	if err != nil {
		return err
	}
	return a.insert(value, u)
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

// insert applies the action with an expression's result.
func (a rewriteAction) insert(value message.Value, u *urlParts) error {
	if a.kind == "append" && a.fragment == "full" && !value.HasWrittenText() {
		a.fragment = u.lastFragment()
	}
	if a.fragment == "path" && endpoint.HasDotSegment(value.Text) {
		return endpoint.ErrDotSegment
	}
	old := u.get(a.fragment)
	var out strings.Builder
	done := 0
	for _, at := range a.spans(old) {
		text, err := a.escape(value, old[:at[0]], old[at[1]:])
		if err != nil {
			return err
		}
		out.WriteString(old[done:at[0]] + text)
		done = at[1]
	}
	return u.set(a.fragment, out.String()+old[done:])
}

// spans returns the start and end of each part of a fragment that the action's value replaces.
func (a rewriteAction) spans(old string) [][]int {
	switch a.kind {
	case "append":
		return [][]int{{len(old), len(old)}}
	case "prepend":
		return [][]int{{0, 0}}
	case "replace":
		return a.pattern.FindAllStringIndex(old, -1)
	}
	return [][]int{{0, len(old)}}
}

// escape returns a value as it goes between two parts of the action's fragment. One that is wholly
// the message's is all of the fragment for set, and otherwise one segment or one parameter.
func (a rewriteAction) escape(value message.Value, before, after string) (string, error) {
	switch {
	case a.kind == "remove":
		return "", nil
	case !value.HasWrittenText() && (a.fragment == "path" || a.fragment == "full") && message.EmptiesSegment(before, value.Text, after):
		return "", message.ErrEmptySegment
	case value.HasWrittenText() && a.fragment == "query":
		return value.InURL("?" + before)
	case value.HasWrittenText():
		return value.InURL(before)
	case a.kind == "set":
		return value.Text, nil
	}
	return escapeBetween(a.fragment, before, value.Text, after), nil
}
