package expr

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xpath"
)

const systemDate = "SYSTEM_DATE"

var propertyScopes = map[string]lookUp{
	"default": specialOrProperty, "synapse": specialOrProperty, "axis2": Axis2Property, "transport": transportHeader,
	"axis2-client": inScope(message.Axis2Client), "operation": inScope(message.Operation),
	"registry": func(m Input, key string) (message.Value, bool) {
		v, set := m.Entries[key]
		return v, set
	},
}

// isEnvironment includes Java's system properties, in whose place a deployment sets variables.
func isEnvironment(scope string) bool { return scope == "env" || scope == "system" }

var literalScope = regexp.MustCompile(`get-property\(\s*['"]([^'"]*)['"]\s*,\s*(?:'([^']*)'\s*\))?`)

// getProperty checks, when it is compiled, the scopes that are written out in the expression.
func getProperty(source config.Value) xpath.Function {
	var file map[string]string
	for _, call := range literalScope.FindAllStringSubmatch(source.Raw, -1) {
		switch scope := strings.ToLower(call[1]); {
		case call[1] == systemDate:
			if _, err := formatDate(time.Time{}, call[2]); err != nil {
				source.Invalid("%v", err)
			}
		case scope == "file":
			file = source.FileProperties()
		case scope == "func" || isEnvironment(scope):
		case scope == "registry" && strings.Contains(call[2], "@"):
			source.Unsupported("a property of a registry resource is not supported; make the value a resource of its own")
		case propertyScopes[scope] == nil:
			source.Invalid("get-property() has no scope %q; write default, axis2, transport, operation, func, registry, env or file", call[1])
		}
	}
	variables := source.Source()
	written := settingNames(source.Raw)
	return func(in xpath.Env, args []xpath.Value) (xpath.Value, error) {
		m, first := in.(*env).Input, xpath.String(args[0])
		if len(args) == 1 {
			return m.read(specialOrProperty(m, first))
		}
		name, scope := xpath.String(args[1]), strings.ToLower(first)
		switch {
		case first == systemDate:
			return formatDate(time.Now(), name)
		case scope == "func":
			return m.argument(name)
		case isEnvironment(scope):
			text, set := variables.Variable(name)
			if !written[name] {
				config.RememberIfNamedSecret(name, text)
			}
			return m.read(message.Setting(text), set)
		case scope == "file" && file != nil:
			text, set := file[name]
			if !written[name] {
				config.RememberIfNamedSecret(name, text)
			}
			return toXPath(message.Setting(text), set), nil
		case propertyScopes[scope] == nil:
			return nil, fmt.Errorf("get-property() has no scope %.40q", first)
		}
		return m.read(propertyScopes[scope](m, name))
	}
}

func specialOrProperty(m Input, name string) (message.Value, bool) {
	var text string
	switch name {
	case "To", "From", "Action", "FaultTo", "ReplyTo", "RelatesTo", "MessageID":
		text = m.Address(name)
	case "FAULT":
		if _, soap := m.Payload.Fault(); soap || m.IsFault {
			text = "TRUE"
		}
	case "MESSAGE_FORMAT":
		text = messageFormat(m)
	case "OperationName":
		// This is the one operation of a proxy that has no WSDL.
		text = "mediate"
	case "OperationNamespace":
	case "SYSTEM_TIME":
		text = strconv.FormatInt(time.Now().UnixMilli(), 10)
	case systemDate:
		text = time.Now().Format("1/2/06 3:04 PM")
	default:
		if v, set := m.Property(message.Default, name); set {
			return v, true
		}
		v, set := m.Entries[name]
		return v, set
	}
	return message.Value{Text: text}, true
}

func messageFormat(m Input) string {
	switch kind := m.Payload.Kind(); {
	case m.Method == http.MethodGet && !m.Response:
		return "get"
	case kind == payload.SOAP12:
		return "soap12"
	case kind == payload.SOAP11:
		return "soap11"
	}
	return "pox"
}
