// Package query is what Synapse makes of an XPath or JSONPath result, and evaluates the expressions
// that plugins ask for at run time.
package query

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/jsonpath"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
	"github.com/esb/esb/internal/xpath"
)

// Env is a body as XPath sees it: the context node is the envelope, for every kind of body.
type Env struct{ *payload.Payload }

// Context returns the envelope.
func (e Env) Context() (xpath.Node, error) {
	envelope, err := e.Envelope()
	return xpath.Node{Token: envelope}, err
}

// Claim returns what evaluations are charged to.
func (e Env) Claim() *budget.Claim { return e.Memory }

var envelopeParts = map[string]func(*etree.Element) *etree.Element{
	"body": payload.Body, "header": payload.Header, "env": func(e *etree.Element) *etree.Element { return e },
}

// EnvelopePart returns $body, $header or $env, and nil for any other name.
func EnvelopePart(name string) xpath.Function {
	part := envelopeParts[name]
	if part == nil {
		return nil
	}
	return func(e xpath.Env, _ []xpath.Value) (xpath.Value, error) {
		context, err := e.Context()
		if err != nil {
			return nil, err
		}
		if found := part(Element(context)); found != nil {
			return xpath.NodeSet{{Token: found}}, nil
		}
		return xpath.NodeSet{}, nil
	}
}

// XPath returns the string value of an expression on a body.
func XPath(p *payload.Payload, expression string, namespaces map[string]string) (string, error) {
	key := expression
	for _, prefix := range slices.Sorted(maps.Keys(namespaces)) {
		key += fmt.Sprintf("\x00%q%q", prefix, namespaces[prefix])
	}
	x, err := xpaths.get(key, func() (*xpath.Expr, error) {
		return xpath.Compile(expression, xpath.Scope{
			Namespace: func(prefix string) (string, bool) { return namespaces[prefix], namespaces[prefix] != "" },
			Variable: func(prefix, name string) (xpath.Function, error) {
				if part := EnvelopePart(name); part != nil && prefix == "" {
					return part, nil
				}
				return nil, errors.New("a plugin's XPath has only $body, $header and $env; read the rest from the message")
			},
			Function: func(_, name string, _ int) (xpath.Function, error) {
				return nil, fmt.Errorf("%s() is no function of XPath 1.0", name)
			},
		})
	})
	if err != nil {
		return "", fmt.Errorf("bad XPath: %w", err)
	}
	v, err := x.Eval(Env{p})
	if nodes, ok := v.(xpath.NodeSet); ok {
		return NodesText(p.Memory, nodes)
	}
	return xpath.String(v), err
}

// JSONPath returns what json-eval gives for a path on a body.
func JSONPath(p *payload.Payload, path string) (string, error) {
	compiled, err := jsonPaths.get(path, func() (*jsonpath.Path, error) { return jsonpath.Compile(path) })
	if err != nil {
		return "", fmt.Errorf("bad JSONPath: %w", err)
	}
	v, err := p.JSON()
	if v != nil {
		v, err = compiled.Read(p.Memory, v)
	}
	if v == nil {
		return "", err
	}
	return JSONText(p.Memory, v)
}

// NodesText is Synapse's string value, which is not XPath's: all matches are joined, and an element
// gives its XML unless it is the only match and has text of its own.
func NodesText(memory *budget.Claim, nodes xpath.NodeSet) (string, error) {
	if len(nodes) == 1 {
		text := strings.TrimSpace(xmltree.OwnText(Element(nodes[0])))
		if Element(nodes[0]) == nil {
			text = nodes[0].StringValue()
		}
		if text != "" {
			return text, nil
		}
	}
	// Matches may lie inside one another, so this can be hundreds of times the size of the body.
	var elements []*etree.Element
	var others int64
	for _, n := range nodes {
		if e := Element(n); e != nil {
			elements = append(elements, e)
		} else {
			others += int64(len(n.StringValue()))
		}
	}
	if err := memory.Take(2 * others); err != nil {
		return "", err
	}
	if err := xmltree.TakeText(memory, elements...); err != nil {
		return "", err
	}
	var out strings.Builder
	for _, n := range nodes {
		if e := Element(n); e != nil {
			out.Write(xmltree.Bytes(e))
		} else {
			out.WriteString(n.StringValue())
		}
	}
	return out.String(), nil
}

// Element returns the element that a node is, or nil. For the root node it returns the envelope.
func Element(n xpath.Node) *etree.Element {
	e, _ := n.Token.(*etree.Element)
	switch {
	case e == nil || n != xpath.Node{Token: e}:
		return nil
	case e.Tag == "":
		return xmltree.First(e)
	}
	return e
}

// JSONText is a string without its quotes, or any other value as JSON.
func JSONText(memory *budget.Claim, v *jsontree.Value) (string, error) {
	if v.Kind != jsontree.Object && v.Kind != jsontree.Array && v.Kind != jsontree.Null {
		return v.Text, nil
	}
	// The text is put together in a buffer, and then copied.
	if err := memory.Take(2 * v.WrittenSize()); err != nil {
		return "", err
	}
	return v.String(), nil
}

// A plugin asks for the same few expressions again and again. One that makes them up cannot grow
// the cache beyond these bounds.
const (
	maxCached    = 1024
	maxCachedKey = 4096
)

var (
	xpaths    cache[*xpath.Expr]
	jsonPaths cache[*jsonpath.Path]
)

type cache[T any] struct {
	mu       sync.Mutex
	compiled map[string]T
}

func (c *cache[T]) get(key string, compile func() (T, error)) (T, error) {
	c.mu.Lock()
	v, known := c.compiled[key]
	c.mu.Unlock()
	if known {
		return v, nil
	}
	v, err := compile()
	if err != nil || len(key) > maxCachedKey {
		return v, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.compiled == nil || len(c.compiled) == maxCached {
		c.compiled = map[string]T{}
	}
	c.compiled[key] = v
	return v, nil
}
