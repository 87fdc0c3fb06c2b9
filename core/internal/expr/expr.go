// Package expr is Synapse's expressions: XPath 1.0 with its variables, functions and string values,
// and json-eval. An expression is compiled when it is loaded, and used by many flows at once.
package expr

import (
	"fmt"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/jsonpath"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/sdk"
)

// Expr is a compiled expression, or a fixed text. Its callers go by what a [Result] holds, and never
// by the language that it was written in.
type Expr struct{ language language }

// language is a compiled expression of one language. To add a language, implement this and give it a
// case in [Compile]. One that can name places in JSON also implements [Places].
type language interface {
	eval(Input) (Result, error)
	// test is the expression as a condition, for which each language has its own rule.
	test(Input) (bool, error)
}

type fixed struct{ value message.Value }

func (f fixed) eval(Input) (Result, error) { return resultOf(f.value), nil }
func (f fixed) test(Input) (bool, error)   { return strings.EqualFold(f.value.Text, "true"), nil }

// Fixed returns an expression that always gives a text which the configuration wrote.
func Fixed(text string) *Expr { return Constant(message.Written(text)) }

// Constant returns an expression that always gives a value.
func Constant(v message.Value) *Expr { return &Expr{fixed{v}} }

// Compile compiles an attribute of an element, whose prefixes it may use. It reports a bad one.
func Compile(source config.Value, e *config.Element) *Expr {
	text := source.Trimmed()
	switch {
	case text == "":
		source.Invalid("<%s> needs an expression in %s", e.Name, source.Name)
	case laterVaultForm.MatchString(text):
		source.Raw = laterVaultForm.ReplaceAllString(text, "${1}:"+vaultLookupName+"${2}")
		return compileXPath(source, e)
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
	return Fixed("")
}

// Key compiles a name that is either fixed, or an expression in braces.
func Key(key config.Value, e *config.Element) *Expr {
	if text := key.Trimmed(); strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") {
		key.Raw = text[1 : len(text)-1]
		return Compile(key, e)
	}
	if laterVaultForm.MatchString(key.Trimmed()) {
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
	case value.NamesSecret():
		value.Report(sdk.Ignored, `value is plain text, here as in WSO2, so no secret is looked up; write expression="wso2:vault-lookup('alias')"`)
	}
	return Fixed(value.Raw)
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
func (x *Expr) IsFixed() (string, bool) {
	f, is := x.language.(fixed)
	return f.value.Text, is
}

// Eval evaluates the expression. The result's trees must not be changed, unless they are a draft's.
func (x *Expr) Eval(m Input) (Result, error) {
	r, err := x.language.eval(m)
	r.memory = m.Memory()
	return r, err
}

// Value evaluates the expression to its string value, which knows whether it is XML or JSON.
func (x *Expr) Value(m Input) (message.Value, error) {
	r, err := x.Eval(m)
	if err != nil {
		return message.Value{}, err
	}
	return r.Value()
}

// Text evaluates the expression to its string value. Null gives "".
func (x *Expr) Text(m Input) (string, error) {
	if text, fixed := x.IsFixed(); fixed {
		return text, nil
	}
	r, err := x.Eval(m)
	if err != nil {
		return "", err
	}
	return r.Text()
}

// Name is Text without the spaces around it.
func (x *Expr) Name(m Input) (string, error) {
	text, err := x.Text(m)
	return strings.TrimSpace(text), err
}

// Bool evaluates a test.
func (x *Expr) Bool(m Input) (bool, error) { return x.language.test(m) }

// Places is an expression that names places in JSON, so that a mediator can change them.
type Places interface {
	// Locate finds the places in a tree.
	Locate(m Input, root *jsontree.Value) ([]jsonpath.Location, error)
	// InBody reports whether the places are meant to be the body's, rather than a property's.
	InBody() bool
}

// Places returns nil for an expression that names no places in JSON. The nodes that such a one
// selects in a draft are their own places. x may be nil.
func (x *Expr) Places() Places {
	if x == nil {
		return nil
	}
	places, _ := x.language.(Places)
	return places
}
