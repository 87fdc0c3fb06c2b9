package mediator

import (
	"context"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
)

// header sets or removes a transport header or an addressing header.
type header struct {
	name, value       string
	transport, remove bool
}

func buildHeader(_ *Builder, e *config.Element) flow.Mediator {
	name := e.Attr("name")
	h := header{
		name:      name.Trimmed(),
		transport: e.Attr("scope").OneOf("default", "default", "transport") == "transport",
		remove:    e.Attr("action").OneOf("set", "set", "remove") == "remove",
	}
	switch {
	case h.transport:
		checkHeaderName(name)
	case strings.Contains(h.name, ":") || e.HasChildren():
		e.Unsupported(`SOAP headers are not supported; for an HTTP header, add scope="transport"`)
		e.Skip()
		return h
	default:
		h.name = ""
		for _, known := range []string{"To", "From", "Action", "FaultTo", "ReplyTo", "RelatesTo"} {
			if name.Is(known) {
				h.name = known
			}
		}
		if h.name == "" {
			name.Invalid(`%q is no addressing header; for an HTTP header, add scope="transport"`, name.Trimmed())
		}
	}
	if h.remove {
		e.Attr("value")
	} else {
		h.value = literal(e).Trimmed()
	}
	return h
}

func checkHeaderName(name config.Value) {
	if !httpguts.ValidHeaderFieldName(name.Trimmed()) {
		name.Invalid("%q is no HTTP header name; use letters, digits and hyphens", name.Trimmed())
	}
}

func (h header) Mediate(_ context.Context, m *flow.Message) (bool, error) {
	switch {
	case h.transport && h.remove:
		m.Header.Del(h.name)
	case h.transport:
		m.SetHeader(h.name, h.value)
	case h.name == "Action":
		m.SetAction(h.value)
	case h.remove:
		m.RemoveProperty(flow.Addressing, h.name)
	default:
		m.SetText(flow.Addressing, h.name, h.value)
	}
	if !h.transport && h.name == "To" {
		m.To = h.value
	}
	return true, nil
}
