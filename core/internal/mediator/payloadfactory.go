package mediator

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// payloadFactory replaces the body with a format that its arguments are filled into.
type payloadFactory struct {
	kind payload.Kind
	args []factoryArg
	// inline is nil if the format is in a local entry. Those are compiled on first use.
	inline   *payloadFormat
	key      entryKey
	compiled *sync.Map
}

type factoryArg struct {
	value   *expr.Expr
	literal bool
	// isJSON marks a fixed value that is a JSON string, with its quotes.
	isJSON bool
}

var mediaKinds = map[string]payload.Kind{"xml": payload.XML, "json": payload.JSON, "text": payload.Text}

func buildPayloadFactory(b *Builder, e *config.Element) flow.Mediator {
	f := payloadFactory{kind: mediaKinds[e.Attr("media-type").OneOf("xml", "xml", "json", "text")], compiled: &sync.Map{}}
	if kind := e.Attr("template-type"); kind.OneOf("default", "default", "freemarker") == "freemarker" {
		kind.Unsupported("FreeMarker is not supported; write the format with $1, $2 and <args>")
		e.Skip()
		return nil
	}
	if args := e.Child("args"); args != nil {
		for _, arg := range args.Children("arg") {
			f.args = append(f.args, buildArg(arg))
		}
	}
	source := e.Child("format")
	if source == nil {
		e.Invalid("<payloadFactory> needs a <format>")
		return nil
	}
	if key := source.Attr("key"); !key.Empty() {
		f.key = b.entryKey(key, source)
		return f
	}
	text := InlineValue(source).Text
	if f.kind == payload.XML && source.HasChildren() {
		// Text beside the elements may be an argument too.
		if holder, err := xmltree.ParseFragment(source.Inline().Raw, source.Namespaces()); err == nil {
			text = xmltree.Inner(holder)
		}
	}
	var err error
	if strings.Contains(text, "${") {
		source.Unsupported("${…} expressions are not supported; write $1, and give it an <arg>")
	} else if f.inline, err = compileFormat(f.kind, text, len(f.args)); err != nil {
		source.Invalid("%v", err)
	}
	return f
}

func buildArg(e *config.Element) factoryArg {
	arg := factoryArg{literal: e.Attr("literal").Bool(false)}
	e.Attr("deepCheck") // markup is always checked in full
	if source := e.Attr("expression"); e.Attr("evaluator").OneOf("xml", "xml", "json") == "json" && !source.Empty() && !strings.HasPrefix(source.Trimmed(), "${") {
		arg.value = expr.CompileJSON(source, e)
	} else {
		arg.value = expr.Of(e)
	}
	text, _ := arg.value.IsFixed()
	arg.isJSON = strings.HasPrefix(text, `"`) && json.Valid([]byte(text))
	return arg
}

func (f payloadFactory) Mediate(_ context.Context, mc *flow.Context) (bool, error) {
	compiled, err := f.format(mc)
	if err != nil {
		return false, err
	}
	args := make([]formatArg, len(f.args))
	for i, arg := range f.args {
		result, err := arg.value.Eval(mc.Input)
		if err != nil {
			return false, err
		}
		value, err := result.Value()
		if err != nil {
			return false, err
		}
		args[i] = formatArg{Value: value, Null: result.Null, Literal: arg.literal, Selected: result.JSON != nil}
		if arg.isJSON {
			args[i].Value = args[i].WithType(message.JSONType)
		}
	}
	body, err := compiled.body(mc.Message, args)
	if err != nil {
		return false, err
	}
	// As in Synapse, the format decides the type, and a SOAP type is kept for XML.
	if chosen := payload.KindOf(mc.Text(message.Axis2, message.MessageType)); !chosen.IsXML() || f.kind != payload.XML {
		mc.RemoveProperty(message.Axis2, message.MessageType)
	}
	mc.Replace(body)
	return true, nil
}

func (f payloadFactory) format(mc *flow.Context) (*payloadFormat, error) {
	if f.inline != nil {
		return f.inline, nil
	}
	entry, err := f.key.value(mc.Input)
	if err != nil {
		return nil, err
	}
	if known, ok := f.compiled.Load(entry.Text); ok {
		return known.(*payloadFormat), nil
	}
	compiled, err := compileFormat(f.kind, entry.Text, len(f.args))
	if err != nil {
		return nil, fmt.Errorf("in the local entry: %w", err)
	}
	f.compiled.Store(entry.Text, compiled)
	return compiled, nil
}
