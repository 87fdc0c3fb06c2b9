package mediator

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

var propertyScopes = map[string]flow.Scope{
	"default": flow.Default, "synapse": flow.Default, "axis2": flow.Axis2,
	"axis2-client": flow.Axis2Client, "operation": flow.Operation,
}

// refusedProperties change Synapse's behaviour in a way that esb lacks.
var refusedProperties = map[string]string{
	"messageType":               "set the Content-Type header instead",
	"FORCE_ERROR_ON_SOAP_FAULT": "only a backend's status can be a fault",
	"FAULTS_AS_HTTP_200":        "set HTTP_SC instead",
	"POST_TO_URI":               "esb does not send through a proxy",
	"enableMTOM":                "attachments pass through as they came",
	"enableSwA":                 "attachments pass through as they came",
}

// ignoredProperties are wire details that no backend should depend on.
var ignoredProperties = map[string]string{
	"FORCE_HTTP_1.0": "esb speaks HTTP/1.1, always with a Content-Length",
	"HTTP_SC_DESC":   "the reason phrase is the standard one",
}

type property struct {
	name              string
	scope             flow.Scope
	transport, remove bool
	value             flow.Value
}

func buildProperty(_ *Builder, e *config.Element) flow.Mediator {
	name, scope := fixedKey(e.Need("name")), e.Attr("scope")
	p := property{name: name.Trimmed(), remove: e.Attr("action").OneOf("set", "set", "remove") == "remove"}
	switch word := scope.OneOf("default", "default", "synapse", "axis2", "axis2-client", "operation", "transport", "registry", "system", "trace", "analytics"); word {
	case "transport":
		p.transport = true
		checkHeaderName(name)
	case "registry", "system", "trace", "analytics":
		scope.Unsupported("the scope %s is not supported; a property lives with its message, so use the default scope", word)
	default:
		p.scope = propertyScopes[word]
	}
	kind := e.Attr("type").OneOf("STRING", "STRING", "BOOLEAN", "INTEGER", "LONG", "SHORT", "FLOAT", "DOUBLE", "JSON", "OM")
	if p.remove {
		e.Attr("value")
		return p
	}
	if kind == "OM" || e.HasChildren() || e.Attr("pattern").Set {
		e.Unsupported("a property with XML or a pattern is not supported; write a fixed value")
		e.Skip()
		return p
	}
	value := literal(e)
	var err error
	if p.value, err = typed(kind, value.Raw); err != nil && value.Set {
		value.Invalid("%v", err)
	}
	switch {
	case p.transport:
	case refusedProperties[p.name] != "" && !value.Is("false"):
		name.Unsupported("the property %s is not supported; %s", p.name, refusedProperties[p.name])
	case ignoredProperties[p.name] != "":
		name.Report(sdk.Ignored, "the property %s has no effect: %s", p.name, ignoredProperties[p.name])
	case p.name == flow.OutOnly && kind != "STRING":
		name.Report(sdk.Ignored, `OUT_ONLY acts only as a STRING, here as in WSO2, so the message stays two-way; remove type=%q`, kind)
	}
	return p
}

// typed checks a value against a Synapse type, and gives it that type's usual text.
func typed(kind, text string) (flow.Value, error) {
	if kind == "STRING" {
		return flow.Value{Text: text}, nil
	}
	text = strings.TrimSpace(text)
	valid := true
	switch kind {
	case "BOOLEAN":
		text = strconv.FormatBool(strings.EqualFold(text, "true") || strings.EqualFold(text, "yes") || text == "1")
	case "SHORT", "INTEGER", "LONG":
		n, err := strconv.ParseInt(text, 10, map[string]int{"SHORT": 16, "INTEGER": 32, "LONG": 64}[kind])
		if valid = err == nil; valid {
			text = strconv.FormatInt(n, 10)
		}
	case "FLOAT", "DOUBLE":
		_, err := strconv.ParseFloat(text, 64)
		valid = err == nil
	case "JSON":
		valid = json.Valid([]byte(text))
	}
	if !valid {
		return flow.Value{}, fmt.Errorf("%.100q is no %s; correct it, or remove the type", text, kind)
	}
	return flow.Value{Type: kind, Text: text}, nil
}

func (p property) Mediate(_ context.Context, m *flow.Message) (bool, error) {
	switch {
	case p.transport && p.remove:
		m.Header.Del(p.name)
	case p.transport:
		m.SetHeader(p.name, p.value.Text)
	case p.remove:
		m.RemoveProperty(p.scope, p.name)
	default:
		m.SetProperty(p.scope, p.name, p.value)
	}
	return true, nil
}
