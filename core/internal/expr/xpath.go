package expr

import (
	"errors"
	"fmt"
	"sync"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/query"
	"github.com/esb/esb/internal/xpath"
)

// unsupportedError is a compile error for something that Synapse has and esb lacks.
type unsupportedError struct{ message string }

func (e *unsupportedError) Error() string { return e.message }

// xpathEval is the language XPath 1.0.
type xpathEval struct{ compiled *xpath.Expr }

func compileXPath(source config.Value, e *config.Element) *Expr {
	x, err := xpath.Compile(source.Trimmed(), newScope(source, e))
	if err == nil {
		noteSettings(source)
		checkComparedSecrets(source)
		return &Expr{xpathEval{x}}
	}
	report := source.Invalid
	syntax, ok := errors.AsType[*xpath.SyntaxError](err)
	if !ok {
		report("bad XPath: %v", err)
		return Fixed("")
	}
	_, lacking := errors.AsType[*unsupportedError](err)
	if syntax.Unsupported || lacking {
		report = source.Unsupported
	}
	report("XPath, %s: %s", where(source.Trimmed(), syntax.Offset), syntax.Message)
	return Fixed("")
}

func newScope(source config.Value, e *config.Element) xpath.Scope {
	// lookup is the call that Function has just accepted, of which Called is told next.
	var lookup *vaultLookup
	return xpath.Scope{
		Namespace: func(prefix string) (string, bool) {
			if uri, declared := e.NamespaceOf(prefix); declared {
				return uri, true
			}
			// Synapse declares these two itself.
			uri := map[string]string{"s11": payload.SOAP11Namespace, "s12": payload.SOAP12Namespace}[prefix]
			return uri, uri != ""
		},
		Variable: func(prefix, name string) (xpath.Function, error) { return variable(source, prefix, name) },
		Function: func(prefix, name string, args int) (xpath.Function, error) {
			if name == vaultLookupName {
				lookup = &vaultLookup{hashiCorp: prefix == "hashicorp"}
				return lookup.call, nil
			}
			return function(source, name, args)
		},
		Core:    coreFunctions,
		Literal: func(text string) xpath.Value { return hold(resultOf(message.Written(text))) },
		Called: func(name string, args []string) {
			switch name {
			case hmacName:
				checkKey(source, args[1])
			case vaultLookupName:
				lookup.load(source, args)
			}
		},
	}
}

// env is a message as XPath sees it.
type env struct{ Input }

func (e *env) Context() (xpath.Node, error) { return query.Env{Payload: &e.Payload}.Context() }

func (e *env) Claim() *budget.Claim { return e.Memory() }

// read is [toXPath] for a value from a message. A path may start from one that is XML.
func (in Input) read(v message.Value, set bool) (xpath.Value, error) {
	if v.Kind() == message.XMLKind {
		if err := v.TakeForTree(in.Memory()); err != nil {
			return nil, err
		}
	}
	return toXPath(v, set), nil
}

func (x xpathEval) eval(m Input) (Result, error) {
	v, err := x.compiled.Eval(&env{m})
	return fromXPath(v), err
}

func (x xpathEval) test(m Input) (bool, error) {
	v, err := x.compiled.Eval(&env{m})
	return xpath.Boolean(v), err
}

func fromXPath(v xpath.Value) Result {
	switch v := v.(type) {
	case nil:
		return Result{Null: true}
	case *held:
		return v.Result
	case xpath.NodeSet:
		return Result{Nodes: v, Missing: len(v) == 0}
	}
	return resultOf(message.Plain(xpath.String(v)))
}

// held takes a value through XPath without losing what it is. Only the type OM is a node-set to
// operators and functions, as in Synapse, but a path may start from any XML.
type held struct {
	Result
	plain xpath.Value
	// origin is the nodes that a template's argument is the text of, if it is.
	origin xpath.NodeSet
}

// hold takes a result that has a value.
func hold(r Result) *held {
	if r.value.Type != message.XMLType {
		return &held{Result: r, plain: r.value.Text}
	}
	r.Nodes = nodesOf(r.value)
	r.Missing = len(r.Nodes) == 0
	return &held{Result: r, plain: r.Nodes}
}

func (h *held) Plain() xpath.Value { return h.plain }

func (h *held) Memo() *sync.Map {
	if h.value.Kind() != message.XMLKind {
		return nil
	}
	return h.value.Memo()
}

func (h *held) Nodes() xpath.NodeSet {
	if h.origin != nil {
		return h.origin
	}
	return nodesOf(h.value)
}

// nodesKey is where the memo of a value has its nodes.
type nodesKey struct{}

func nodesOf(v message.Value) xpath.NodeSet {
	if v.Kind() != message.XMLKind {
		return nil
	}
	memo := v.Memo()
	if known, ok := memo.Load(nodesKey{}); ok {
		return known.(xpath.NodeSet)
	}
	nodes := xpath.NodeSet{}
	for _, e := range v.Elements() {
		nodes = append(nodes, xpath.Node{Token: e})
	}
	memo.Store(nodesKey{}, nodes)
	return nodes
}

// toXPath is a property as XPath sees it. A number stays text, which keeps all the digits of a LONG.
func toXPath(v message.Value, set bool) xpath.Value {
	switch {
	case !set:
		return nil
	case v.Type == "BOOLEAN":
		return v.Text == "true"
	case v.IsOnlyText():
		return v.Text
	}
	return hold(resultOf(v))
}

// stringOf is XPath's string() of an argument, which knows what it is if the argument was a string.
func stringOf(v xpath.Value) message.Value {
	if h, ok := v.(*held); ok && h.value.Type != message.XMLType {
		return h.value
	}
	return message.Plain(xpath.String(v))
}

// coreFunctions are those of XPath's own that cut nothing, and so keep what their arguments are.
var coreFunctions = map[string]xpath.Function{
	"string": func(_ xpath.Env, args []xpath.Value) (xpath.Value, error) {
		return toXPath(stringOf(args[0]).WithType(""), true), nil
	},
	"concat": func(e xpath.Env, args []xpath.Value) (xpath.Value, error) {
		values := make([]message.Value, len(args))
		for i, arg := range args {
			values[i] = stringOf(arg)
		}
		joined, err := message.Concat(values...)
		if err != nil {
			return nil, fmt.Errorf("concat(): %w", err)
		}
		return e.(*env).read(joined, true)
	},
}
