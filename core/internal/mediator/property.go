package mediator

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/sdk"
)

var propertyScopes = map[string]message.Scope{
	"default": message.Default, "synapse": message.Default, "axis2": message.Axis2,
	"axis2-client": message.Axis2Client, "operation": message.Operation,
}

// refusedProperties change Synapse's behaviour in a way that esb lacks.
var refusedProperties = map[string]string{
	"enableMTOM": "attachments pass through as they came",
	"enableSwA":  "attachments pass through as they came",
}

// ignoredProperties are wire details that no backend should depend on.
var ignoredProperties = map[string]string{
	"FORCE_HTTP_1.0": "esb speaks HTTP/1.1, always with a Content-Length",
	"HTTP_SC_DESC":   "the reason phrase is the standard one",
}

type property struct {
	name *expr.Expr
	// value is nil to remove the property.
	value     *expr.Expr
	scope     message.Scope
	transport bool
	kind      string
	pattern   *regexp.Regexp
	group     int
}

func buildProperty(_ *Builder, e *config.Element) flow.Mediator {
	name, scope := e.Need("name"), e.Attr("scope")
	p := property{
		name: expr.Key(name, e),
		kind: e.Attr("type").OneOf("STRING", "STRING", "BOOLEAN", "INTEGER", "LONG", "SHORT", "FLOAT", "DOUBLE", message.JSONType, message.XMLType),
	}
	switch word := scope.OneOf("default", "default", "synapse", "axis2", "axis2-client", "operation", "transport", "registry", "system", "trace", "analytics"); word {
	case "transport":
		p.transport = true
		if _, fixed := p.name.IsFixed(); fixed {
			checkHeaderName(name)
		}
	case "registry", "system", "trace", "analytics":
		scope.Unsupported("the scope %s is not supported; a property lives with its message, so use the default scope", word)
	default:
		p.scope = propertyScopes[word]
	}
	switch {
	case e.Attr("action").OneOf("set", "set", "remove") == "remove":
		e.Attr("value")
		return p
	case e.HasChildren():
		p.kind, p.value = message.XMLType, expr.Constant(InlineValue(e).WithType(""))
	default:
		p.value = expr.Of(e)
	}
	if pattern := e.Attr("pattern"); pattern.Raw != "" {
		group := e.Attr("group")
		p.pattern, p.group = expr.Regexp(pattern), group.Int(0)
		if p.pattern != nil && (p.group < 0 || p.group > p.pattern.NumSubexp()) {
			group.Invalid("the pattern has no group %d; write one from 0 to %d", p.group, p.pattern.NumSubexp())
		}
	} else if value := e.Attr("value"); value.Set && e.Attr("expression").Empty() {
		if _, err := typed(p.kind, message.Written(value.Raw)); err != nil {
			value.Invalid("%v", err)
		}
	}
	if p.transport {
		checkCredential(name, e)
	} else {
		p.checkEffect(name, e.Attr("value"))
	}
	return p
}

// checkEffect reports a property that would not do here what it does in Synapse.
func (p property) checkEffect(name, value config.Value) {
	switch key := name.Trimmed(); {
	case refusedProperties[key] != "" && !value.Is("false"):
		name.Unsupported("the property %s is not supported; %s", key, refusedProperties[key])
	case ignoredProperties[key] != "":
		name.Report(sdk.Ignored, "the property %s has no effect: %s", key, ignoredProperties[key])
	case key == message.OutOnly && p.kind != "STRING":
		name.Report(sdk.Ignored, `OUT_ONLY acts only as a STRING, here as in WSO2, so the message stays two-way; remove type=%q`, p.kind)
	}
}

// typed checks a value against a Synapse type, and gives it that type's usual text.
// The types OM and JSON are the author's word that even text is that.
func typed(kind string, v message.Value) (message.Value, error) {
	if kind == "STRING" {
		return v, nil
	}
	text := strings.TrimSpace(v.Text)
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
	case message.JSONType:
		if _, err := v.ParseJSON(); err == nil {
			return v.WithType(kind), nil
		}
		// Like Synapse, take plain words for a JSON string.
		valid = !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[")
		text = `"` + jsontree.Escape(text) + `"`
	case message.XMLType:
		if v.Kind() == message.XMLKind || v.ParseXML() != nil {
			return v.WithType(kind), nil
		}
		valid = false
	}
	if !valid {
		return message.Value{}, fmt.Errorf("%.100q is no %s; correct it, or remove the type", text, kind)
	}
	return message.Value{Type: kind, Text: text}, nil
}

func (p property) Mediate(_ context.Context, mc *flow.Context) (bool, error) {
	name, err := p.name.Name(mc.Input)
	switch {
	case err != nil:
	case p.value != nil:
		err = p.set(mc, name)
	case p.transport:
		mc.Header.Del(name)
	default:
		mc.RemoveProperty(p.scope, name)
	}
	return err == nil, err
}

func (p property) set(mc *flow.Context, name string) error {
	result, err := p.value.Eval(mc.Input)
	if err != nil {
		return err
	}
	if result.Null && !p.transport {
		// As in Synapse, no value leaves the old one.
		return nil
	}
	value, err := p.valueOf(result)
	if err != nil {
		return err
	}
	if p.pattern != nil {
		// What is cut out of a value is text, since it may have been a string inside it.
		groups := p.pattern.FindStringSubmatch(value.Text)
		value = message.Value{}
		if groups != nil {
			value = message.Plain(groups[p.group])
		}
	}
	if p.transport {
		// The text is copied to clean it.
		if err := mc.Memory().Take(2 * int64(len(value.Text))); err != nil {
			return err
		}
		err := mc.TrySetHeader(name, value.Text)
		if err == nil && p.kind != "STRING" {
			mc.SetHeaderForm(name, p.kind)
		}
		return err
	}
	if p.kind == message.JSONType || p.kind == message.XMLType && value.Kind() != message.XMLKind {
		if err := value.TakeForTree(mc.Memory()); err != nil {
			return err
		}
	}
	value, err = typed(p.kind, value)
	if err != nil {
		return fmt.Errorf("the property %q: %w", name, err)
	}
	// It is put together now, since a store keeps only the text.
	if p.scope == message.Axis2 && name == message.Postfix {
		postfix, err := value.InURL("")
		if err != nil {
			return fmt.Errorf("the property %q: %w", name, err)
		}
		value = message.Plain(postfix)
	}
	mc.SetProperty(p.scope, name, value)
	return nil
}

func (p property) valueOf(result expr.Result) (message.Value, error) {
	if p.kind == message.XMLType {
		return result.XML()
	}
	if p.kind == message.JSONType && result.JSON != nil && result.JSON.Kind == jsontree.String {
		// A string stays one, whatever it holds.
		return message.Plain(result.JSON.String()), nil
	}
	return result.Value()
}
