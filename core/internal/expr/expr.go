// Package expr is Synapse's expressions: XPath 1.0 with its variables, functions and string values,
// and json-eval. An expression is compiled when it is loaded, and used by many flows at once.
package expr

import (
	"errors"
	"fmt"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/query"
	"github.com/esb/esb/internal/xpath"
)

// Expr is a compiled expression, or a fixed text.
type Expr struct {
	xpath *xpath.Expr
	json  *jsonEval
	fixed string
}

// Fixed returns an expression that always gives a text.
func Fixed(text string) *Expr { return &Expr{fixed: text} }

// Compile compiles an attribute of an element, whose prefixes it may use. It reports a bad one.
func Compile(source config.Value, e *config.Element) *Expr {
	text := source.Trimmed()
	switch {
	case text == "":
		source.Invalid("<%s> needs an expression in %s", e.Name, source.Name)
	case strings.HasPrefix(text, "${"):
		source.Unsupported("${…} expressions are not supported; write XPath or json-eval(…)")
	case strings.HasPrefix(text, jsonEvalStart):
		if !strings.HasSuffix(text, ")") {
			source.Invalid("json-eval( is not closed; end it with )")
			break
		}
		return CompileJSON(source, e)
	default:
		return compileXPath(source, e)
	}
	return &Expr{}
}

// Key compiles a name that is either fixed, or an expression in braces.
func Key(key config.Value, e *config.Element) *Expr {
	if text := key.Trimmed(); strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") {
		key.Raw = text[1 : len(text)-1]
		return Compile(key, e)
	}
	return Fixed(key.Trimmed())
}

// Of compiles an element's value or expression attribute.
func Of(e *config.Element) *Expr {
	value, expression := e.Attr("value"), e.Attr("expression")
	switch {
	case !expression.Empty() && !value.Empty():
		expression.Invalid("<%s> takes a value or an expression; remove one", e.Name)
	case !expression.Empty():
		return Compile(expression, e)
	case !value.Set:
		e.Invalid(`<%s> needs value="…" or expression="…"`, e.Name)
	}
	return Fixed(value.Raw)
}

func compileXPath(source config.Value, e *config.Element) *Expr {
	x, err := xpath.Compile(source.Trimmed(), newScope(source, e))
	if err == nil {
		return &Expr{xpath: x}
	}
	report := source.Invalid
	syntax, ok := errors.AsType[*xpath.SyntaxError](err)
	if !ok {
		report("bad XPath: %v", err)
		return &Expr{}
	}
	if syntax.Unsupported || strings.Contains(syntax.Message, notSupported) {
		report = source.Unsupported
	}
	report("XPath, %s: %s", where(source.Trimmed(), syntax.Offset), syntax.Message)
	return &Expr{}
}

// where says where in an expression an offset is.
func where(text string, offset int) string {
	if offset >= len(text) {
		return "at its end"
	}
	offset = max(offset, 0)
	return fmt.Sprintf("at character %d (%.20q)", len([]rune(text[:offset]))+1, text[offset:])
}

// IsFixed returns the text of an expression that is only that.
func (x *Expr) IsFixed() (string, bool) { return x.fixed, x.xpath == nil && x.json == nil }

// IsJSON reports whether the expression is a json-eval.
func (x *Expr) IsJSON() bool { return x.json != nil }

// Result is what an expression gives. At most one of Nodes and JSON is set.
type Result struct {
	// Null is an unset property. Missing is a path that matches nothing.
	Null, Missing bool
	Nodes         xpath.NodeSet
	JSON          *jsontree.Value
	text          string
}

// Eval evaluates the expression. The result's trees must not be changed, unless they are a draft's.
func (x *Expr) Eval(m Input) (Result, error) {
	switch {
	case x.json != nil:
		v, err := x.json.read(m)
		return Result{JSON: v, Missing: v == nil}, err
	case x.xpath == nil:
		return Result{text: x.fixed}, nil
	}
	v, err := x.xpath.Eval(&env{Input: m})
	if nodes, ok := v.(xpath.NodeSet); ok {
		return Result{Nodes: nodes, Missing: len(nodes) == 0}, err
	}
	return Result{Null: v == nil, text: xpath.String(v)}, err
}

// Text evaluates the expression to its string value. Null gives "".
func (x *Expr) Text(m Input) (string, error) {
	if text, fixed := x.IsFixed(); fixed {
		return text, nil
	}
	r, err := x.Eval(m)
	return r.String(), err
}

// Name is Text without the spaces around it.
func (x *Expr) Name(m Input) (string, error) {
	text, err := x.Text(m)
	return strings.TrimSpace(text), err
}

// Bool evaluates a test. A json-eval is true only if it gives the text true.
func (x *Expr) Bool(m Input) (bool, error) {
	if x.xpath == nil {
		text, err := x.Text(m)
		return strings.EqualFold(text, "true"), err
	}
	v, err := x.xpath.Eval(&env{Input: m})
	return xpath.Boolean(v), err
}

// String is Synapse's string value.
func (r Result) String() string {
	switch {
	case r.JSON != nil:
		return query.JSONText(r.JSON)
	case r.Nodes != nil:
		return query.NodesText(r.Nodes)
	}
	return r.text
}

// Elements returns the matches that are elements.
func (r Result) Elements() []*etree.Element {
	var elements []*etree.Element
	for _, n := range r.Nodes {
		if e := query.Element(n); e != nil {
			elements = append(elements, e)
		}
	}
	return elements
}

// Lazy returns the expression as the argument of a template, where it may stand for nodes.
func (x *Expr) Lazy(m Input) (any, error) {
	if x.xpath == nil {
		return x.Text(m)
	}
	return x.xpath.Eval(&env{Input: m})
}
