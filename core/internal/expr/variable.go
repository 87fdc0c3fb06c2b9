package expr

import (
	"fmt"
	"os"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/query"
	"github.com/esb/esb/internal/xmltree"
	"github.com/esb/esb/internal/xpath"
)

// notSupported in the text of a compile error marks something that Synapse has and esb lacks.
const notSupported = "is not supported"

// env is a message as XPath sees it.
type env struct {
	Input
	// trees holds the XML properties that have been parsed, since a predicate asks for each node.
	trees map[string]xpath.NodeSet
}

func (e *env) Context() (xpath.Node, error) { return query.Env{Payload: &e.Payload}.Context() }

func newScope(source config.Value, e *config.Element) xpath.Scope {
	return xpath.Scope{
		Namespace: func(prefix string) (string, bool) {
			if uri, declared := e.NamespaceOf(prefix); declared {
				return uri, true
			}
			// Synapse declares these two itself.
			uri := map[string]string{"s11": payload.SOAP11Namespace, "s12": payload.SOAP12Namespace}[prefix]
			return uri, uri != ""
		},
		Variable: variable,
		Function: func(_, name string, args int) (xpath.Function, error) { return function(source, name, args) },
	}
}

// lookUp reads a name in one scope.
type lookUp func(m Input, name string) (message.Value, bool)

func inScope(scope message.Scope) lookUp {
	return func(m Input, name string) (message.Value, bool) { return m.Property(scope, name) }
}

// Axis2Property reads a property of the scope axis2, where the content type counts as two.
func Axis2Property(m Input, name string) (message.Value, bool) {
	v, set := m.Property(message.Axis2, name)
	if !set && (name == message.ContentType || name == message.MessageType) {
		if v, set = transportHeader(m, "Content-Type"); name == message.MessageType {
			v.Text, _, _ = strings.Cut(v.Text, ";")
		}
	}
	return v, set
}

func transportHeader(m Input, name string) (message.Value, bool) {
	values := m.Header.Values(name)
	return message.Value{Text: strings.Join(values, ", ")}, len(values) > 0
}

func queryParameter(m Input, name string) (v message.Value, always bool) {
	_, encoded, _ := strings.Cut(m.To, "?")
	found := false
	payload.EachPair(encoded, func(n, value string) {
		if !found && strings.EqualFold(n, name) {
			v.Text, found = value, true
		}
	})
	return v, true
}

func environment(_ Input, name string) (message.Value, bool) {
	text, set := os.LookupEnv(name)
	return message.Value{Text: text}, set
}

var variableScopes = map[string]lookUp{
	"ctx": inScope(message.Default), "axis2": Axis2Property, "trp": transportHeader,
	"operation": inScope(message.Operation), "url": queryParameter,
	"sys": func(_ Input, name string) (message.Value, bool) { return message.Value{Text: os.Getenv(name)}, true },
}

func variable(prefix, name string) (xpath.Function, error) {
	if part := query.EnvelopePart(name); prefix == "" && part != nil {
		return part, nil
	}
	if prefix == "func" {
		return func(e xpath.Env, _ []xpath.Value) (xpath.Value, error) { return e.(*env).Argument(name) }, nil
	}
	if prefix == "var" {
		return nil, fmt.Errorf("$%s: %s; keep the value in a property, and read it with $ctx:", prefix, notSupported) //nolint:staticcheck // the colon is the syntax
	}
	look := variableScopes[prefix]
	if look == nil {
		return nil, fmt.Errorf("no such variable; write $body, $header, $env, or a name after $ctx:, $axis2:, $trp:, $operation:, $func:, $url: or $sys: (as in $ctx:%s)", name)
	}
	return func(e xpath.Env, _ []xpath.Value) (xpath.Value, error) {
		return e.(*env).valueOf(look(e.(*env).Input, name)), nil
	}, nil
}

// valueOf is a property as XPath sees it. A number stays text, which keeps all the digits of a LONG.
func (e *env) valueOf(v message.Value, set bool) xpath.Value {
	switch {
	case !set:
		return nil
	case v.Type == "BOOLEAN":
		return v.Text == "true"
	case v.Type == message.XMLType:
		nodes, parsed := e.trees[v.Text]
		if !parsed {
			for _, element := range xmltree.Markup(v.Text) {
				nodes = append(nodes, xpath.Node{Token: payload.Document(element)})
			}
			if e.trees == nil {
				e.trees = map[string]xpath.NodeSet{}
			}
			e.trees[v.Text] = nodes
		}
		return nodes
	}
	return v.Text
}
