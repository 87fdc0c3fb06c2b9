package expr

import (
	"fmt"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/query"
	"github.com/esb/esb/internal/xpath"
)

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
			mediaType, _, _ := strings.Cut(v.Text, ";")
			v = message.Plain(mediaType)
		}
	}
	return v, set
}

func transportHeader(m Input, name string) (message.Value, bool) {
	values := m.Header.Values(name)
	return message.Plain(strings.Join(values, ", ")), len(values) > 0
}

func queryParameter(m Input, name string) (v message.Value, always bool) {
	_, encoded, _ := strings.Cut(m.To, "?")
	found := false
	payload.EachPair(encoded, func(n, value string) {
		if !found && strings.EqualFold(n, name) {
			v, found = message.Plain(value), true
		}
	})
	return v, true
}

var variableScopes = map[string]lookUp{
	"ctx": inScope(message.Default), "axis2": Axis2Property, "trp": transportHeader,
	"operation": inScope(message.Operation), "url": queryParameter,
}

func variable(source config.Value, prefix, name string) (xpath.Function, error) {
	if part := query.EnvelopePart(name); prefix == "" && part != nil {
		return part, nil
	}
	if prefix == "func" {
		return func(e xpath.Env, _ []xpath.Value) (xpath.Value, error) { return e.(*env).argument(name) }, nil
	}
	if prefix == "sys" {
		variables := source.Source()
		return func(e xpath.Env, _ []xpath.Value) (xpath.Value, error) {
			text, _ := variables.Variable(name)
			return e.(*env).read(message.Setting(text), true)
		}, nil
	}
	if prefix == "var" {
		return nil, &unsupportedError{"$var: is not supported; keep the value in a property, and read it with $ctx:"}
	}
	look := variableScopes[prefix]
	if look == nil {
		return nil, fmt.Errorf("no such variable; write $body, $header, $env, or a name after $ctx:, $axis2:, $trp:, $operation:, $func:, $url: or $sys: (as in $ctx:%s)", name)
	}
	return func(e xpath.Env, _ []xpath.Value) (xpath.Value, error) {
		in := e.(*env).Input
		return in.read(look(in, name))
	}, nil
}
