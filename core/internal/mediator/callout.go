package mediator

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
	"github.com/esb/esb/sdk"
)

// callout sends the message or a part of it, waits, and puts the reply in a place.
type callout struct {
	endpoint       flow.Endpoint
	action         string
	source, target calloutPlace
}

// calloutPlace is the matches of a path, or a property, or else the whole message.
type calloutPlace struct {
	path *expr.Expr
	key  string
}

func buildCallout(b *Builder, e *config.Element) flow.Mediator {
	c := callout{endpoint: b.EndpointOf(e), action: e.Attr("action").Trimmed(), source: buildCalloutPlace(e.Child("source")), target: buildCalloutPlace(e.Child("target"))}
	// As in Synapse, the URL beats the key, which beats an endpoint inside.
	if url, key := e.Attr("serviceURL"), e.Attr("endpointKey"); !url.Empty() {
		c.endpoint = b.Address(url, e)
	} else if !key.Empty() {
		c.endpoint = endpoint.Named(b.Names.Refer(flow.KindEndpoint, key))
	}
	e.Attr("initAxis2ClientOptions") // there is no client to keep options in
	if settings := e.Child("configuration"); settings != nil {
		settings.Report(sdk.Ignored, "<configuration> has no effect: esb has no Axis2 client; remove it")
		settings.Skip()
	}
	for _, security := range e.Children("enableSec") {
		security.Refuse("WS-Security needs a gateway in front of the backend; use HTTPS")
	}
	return c
}

func buildCalloutPlace(e *config.Element) (p calloutPlace) {
	if e == nil {
		return p
	}
	path, whole := e.Attr("xpath"), e.Attr("type").OneOf("", "envelope") != ""
	if p.key = e.Attr("key").Trimmed(); !path.Empty() {
		if p.path = expr.Compile(path, e); p.path.Places() != nil {
			path.Invalid("<callout> takes XPath here; for JSON use <call> and <enrich>")
		}
	} else if p.key == "" && !whole {
		e.Invalid(`<%s> needs xpath="…", key="…" or type="envelope"`, e.Name)
	}
	return p
}

func (c callout) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	request, err := c.request(mc)
	if err != nil {
		return false, err
	}
	call := flow.Call{Blocking: true, Accept: flow.IsSuccess, Discard: mc.OneWay()}
	reply, err := mc.Send(ctx, cmp.Or(c.endpoint, endpoint.To), request.Message, call)
	if reply == nil {
		return false, err
	}
	switch {
	case call.Discard:
	case c.target == calloutPlace{}:
		mc.TakeReply(reply, call)
	default:
		mc.SetStatus(reply.Status)
		request.TakeReply(reply, call)
		err = c.place(mc, request)
	}
	return err == nil, err
}

func (c callout) request(mc *flow.Context) (*flow.Context, error) {
	var elements []*etree.Element
	if c.source.path != nil {
		r, err := c.source.path.Eval(mc.Input)
		if elements = r.Elements(); err != nil || elements == nil {
			return nil, cmp.Or(err, errors.New("the source matches no element of the message"))
		}
	} else if key := c.source.key; key != "" {
		v, set := mc.Property(message.Default, key)
		if !set {
			v = mc.Entries[key]
		}
		if err := v.TakeForTree(mc.Memory()); err != nil {
			return nil, err
		}
		if elements = v.Elements(); elements == nil {
			return nil, fmt.Errorf("the source %q is no property or local entry with XML in it", key)
		}
	}
	request := mc.Copy()
	if elements != nil && !isWholeBody(mc, elements[0]) {
		body, err := mc.WithContent(elements[:1])
		if err != nil {
			return nil, err
		}
		request.Replace(body)
	}
	if c.action != "" {
		if request.Payload.Kind() == payload.SOAP11 && request.Header["Soapaction"] == nil {
			request.SetHeader("Soapaction", `""`)
		}
		request.SetAction(c.action)
	}
	return request, nil
}

// isWholeBody lets the usual source, the Body's first child, go as the bytes that came.
func isWholeBody(mc *flow.Context, e *etree.Element) bool {
	envelope, err := mc.Payload.Envelope()
	return err == nil && e.Parent() == payload.Body(envelope) && len(e.Parent().ChildElements()) == 1
}

func (c callout) place(mc, reply *flow.Context) error {
	envelope, err := reply.Payload.Envelope()
	if err != nil {
		return err
	}
	result := xmltree.First(payload.Body(envelope))
	if result == nil {
		return nil
	}
	value, err := message.WriteElements(mc.Memory(), result)
	if err != nil {
		return err
	}
	if c.target.path == nil {
		mc.SetProperty(message.Default, c.target.key, value)
		return nil
	}
	if r, err := c.target.path.Eval(mc.Input); err == nil && r.Elements() != nil && isWholeBody(mc, r.Elements()[0]) && !reply.Payload.Kind().IsXML() {
		mc.PutBack(reply.Payload)
		return nil
	}
	return enrichment{
		Source: enrichPlace{Type: placeInline}, Target: enrichPlace{Type: placeCustom, Path: c.target.path}, Action: enrichReplace,
		Inline: func(expr.Input) (message.Value, error) { return value, nil },
	}.Apply(mc.Input)
}
