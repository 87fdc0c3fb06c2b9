package mediator

import (
	"context"
	"slices"
	"strings"

	"github.com/beevik/etree"
	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

var addressingHeaders = []string{"To", "From", "Action", "FaultTo", "ReplyTo", "RelatesTo"}

func buildHeader(_ *Builder, e *config.Element) flow.Mediator {
	name := e.Attr("name")
	transport := e.Attr("scope").OneOf("default", "default", "transport") == "transport"
	// A nil value removes the header.
	var value *expr.Expr
	blocks := inlineElements(e)
	if e.Attr("action").OneOf("set", "set", "remove") == "remove" || blocks != nil && !transport {
		e.Attr("value")
	} else {
		value = expr.Of(e)
	}
	prefix, local, prefixed := strings.Cut(name.Trimmed(), ":")
	switch at := slices.IndexFunc(addressingHeaders, name.Is); {
	case transport:
		checkHeaderName(name)
		checkCredential(name, e)
		return transportHeader{name: name.Trimmed(), value: value}
	case blocks != nil:
		return soapHeader{blocks: blocks, remove: e.Attr("action").Is("remove")}
	case prefixed:
		block := etree.NewElement(prefix + ":" + local)
		uri, declared := e.NamespaceOf(prefix)
		if xmltree.Declare(block, prefix, uri); !declared {
			name.Invalid("the prefix %q is not declared; add xmlns:%s", prefix, prefix)
		} else if xmltree.Markup(xmltree.String(block)) == nil {
			name.Invalid("%q is no XML name; correct it", name.Trimmed())
		}
		return soapHeader{blocks: []*etree.Element{block}, value: value, remove: value == nil}
	case at >= 0:
		return addressingHeader{name: addressingHeaders[at], value: value}
	}
	name.Invalid(`%q is no addressing header; for an HTTP header add scope="transport", and for a SOAP header a prefix`, name.Trimmed())
	return nil
}

func checkHeaderName(name config.Value) {
	if !httpguts.ValidHeaderFieldName(name.Trimmed()) {
		name.Invalid("%q is no HTTP header name; use letters, digits and hyphens", name.Trimmed())
	}
}

// checkCredential reports a secret that is missing from a header such as Authorization.
func checkCredential(name config.Value, e *config.Element) {
	if credential.IsName(name.Trimmed()) {
		expr.NeedSecrets(e.Attr("expression"))
	}
}

type transportHeader struct {
	name  string
	value *expr.Expr
}

func (h transportHeader) Mediate(_ context.Context, mc *flow.Context) (bool, error) {
	if h.value == nil {
		mc.Header.Del(h.name)
		return true, nil
	}
	value, err := h.value.Text(mc.Input)
	if err == nil {
		mc.SetHeader(h.name, value)
	}
	return err == nil, err
}

type addressingHeader struct {
	name  string
	value *expr.Expr
}

func (h addressingHeader) text(mc *flow.Context) (string, error) {
	if h.name != "To" {
		return h.value.Name(mc.Input)
	}
	value, err := h.value.Value(mc.Input)
	if err != nil {
		return "", err
	}
	address, err := value.InURL("")
	return strings.TrimSpace(address), err
}

func (h addressingHeader) Mediate(_ context.Context, mc *flow.Context) (bool, error) {
	var value string
	if h.value != nil {
		var err error
		if value, err = h.text(mc); err != nil {
			return false, err
		}
	}
	// To set To from the caller's own To must not make it the configuration's choice.
	if h.name == "To" && mc.CallerChoseTo() && value != "" && value == mc.Address("To") {
		if _, fixed := h.value.IsFixed(); !fixed {
			return true, nil
		}
	}
	// An empty value hides the caller's own header too.
	mc.SetText(message.Addressing, h.name, value)
	if h.name == "Action" {
		mc.SetAction(value)
	}
	return true, nil
}

// soapHeader adds header blocks, or removes all that have their names.
type soapHeader struct {
	blocks []*etree.Element
	value  *expr.Expr
	remove bool
}

func (h soapHeader) Mediate(_ context.Context, mc *flow.Context) (bool, error) {
	blocks := h.blocks
	if h.value != nil {
		text, err := h.value.Text(mc.Input)
		if err != nil {
			return false, err
		}
		blocks = []*etree.Element{blocks[0].Copy()}
		blocks[0].SetText(text)
	}
	err := mc.EditHeader(func(header *etree.Element) {
		if !h.remove {
			xmltree.Append(header, blocks...)
			return
		}
		payload.RemoveBlocks(header, func(block *etree.Element) bool {
			return slices.ContainsFunc(blocks, func(named *etree.Element) bool {
				return named.Tag == block.Tag && xmltree.Namespace(named, named.Space) == xmltree.Namespace(block, block.Space)
			})
		})
	})
	return err == nil, err
}
