package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/xmltree"
)

// wsdlPort sends to the address that a WSDL 1.1 gives for a service's port.
type wsdlPort struct {
	options       *leaf
	service, port string
	// source is asked for the WSDL by the first message, unless that was read from a file.
	source   flow.Endpoint
	resolved atomic.Pointer[leaf]
}

var bindingFormats = map[string]string{"http://schemas.xmlsoap.org/wsdl/soap/": "soap11", "http://schemas.xmlsoap.org/wsdl/soap12/": "soap12"}

func (b Builder) buildWSDL(name string, e *config.Element) flow.Endpoint {
	w := &wsdlPort{options: b.buildLeaf(name, e), service: e.Need("service").Trimmed(), port: e.Need("port").Trimmed()}
	w.options.identity = b.buildIdentity(e)
	uri, ok := e.Attr("uri").Injected()
	var text []byte
	switch {
	case !ok:
	case uri.IsHTTP():
		source := &leaf{label: w.options.label, timeout: w.options.timeout, suspension: defaultSuspension(), identity: w.options.identity}
		w.source = b.address(source, uri, e)
	case !uri.Empty():
		if path, isFile := uri.LocalPath(); isFile {
			text, _ = uri.ReadXML(path, "so a message that gets here faults")
		}
	case e.Has("definitions") || !e.HasChildren():
		e.Invalid(`<wsdl> needs uri="…", or a WSDL inside it`)
	default:
		if holder, err := xmltree.ParseFragment(e.Inline().Raw, e.Namespaces()); err == nil && xmltree.Child(holder, "definitions") != nil {
			text = xmltree.Bytes(xmltree.Child(holder, "definitions"))
		} else {
			e.Unsupported("<wsdl> holds no <definitions>; WSDL 2.0 is not supported, so use <address>")
		}
	}
	if text != nil {
		if err := w.resolve(text); err != nil {
			e.Invalid("%v", err)
		}
	}
	return w
}

func (w *wsdlPort) resolve(text []byte) error {
	doc, err := xmltree.Parse(text)
	if err != nil {
		return fmt.Errorf("the WSDL is broken XML: %w", err)
	}
	for _, address := range doc.Root().FindElements("service/port/address") {
		port := address.Parent()
		if port.SelectAttrValue("name", "") != w.port || port.Parent().SelectAttrValue("name", "") != w.service {
			continue
		}
		target, err := parseURL(strings.TrimSpace(address.SelectAttrValue("location", "")))
		if err == nil {
			err = w.options.checkScheme(target)
		}
		if err != nil {
			return fmt.Errorf("the WSDL's port %q: %w", w.port, err)
		}
		l := *w.options
		l.locate = func(*flow.Context) (*url.URL, error) { return target, nil }
		l.format = cmp.Or(l.format, bindingFormats[xmltree.Namespace(address, address.Space)])
		w.resolved.Store(&l)
		return nil
	}
	return fmt.Errorf("the WSDL has no service %q with a port %q", w.service, w.port)
}

func (w *wsdlPort) Send(ctx context.Context, mc *flow.Context, call flow.Call) (*flow.Reply, error) {
	if w.resolved.Load() == nil {
		if w.source == nil {
			return nil, fmt.Errorf("%s: its WSDL file was not found", w.options.label)
		}
		text, _, err := Fetch(ctx, mc, w.source, "")
		if err == nil {
			err = w.resolve(text)
		}
		if err != nil {
			return nil, flow.Unreachablef(flow.CodeConnectFailed, "%s: %w", w.options.label, err)
		}
	}
	return w.resolved.Load().Send(ctx, mc, call)
}

// Fetch gets an XML document from an endpoint's address and a postfix, and returns it with its URL,
// less any user, password and query. Nothing of the message goes along.
func Fetch(ctx context.Context, mc *flow.Context, from flow.Endpoint, postfix string) ([]byte, *url.URL, error) {
	request := mc.With(mc.Env.NewMessage())
	request.Method = http.MethodGet
	request.SetText(message.Axis2, message.Postfix, postfix)
	reply, err := from.Send(ctx, request, flow.Call{ID: request.ID, Accept: flow.IsSuccess, Blocking: true, Plain: true})
	if errors.Is(err, budget.ErrBusy) {
		return nil, nil, fmt.Errorf("fetch the WSDL: %w", flow.AsFault(err).Err)
	}
	if err != nil {
		// Its text only, or the flow would take the failure for the reply to its own message.
		return nil, nil, fmt.Errorf("fetch the WSDL: %s", err.Error())
	}
	text, err := charset.DecodeXML(reply.Body, "")
	if err == nil {
		// Every caller parses it.
		err = mc.Memory().Take(int64(len(text)) + xmltree.ParsedSize(text))
	}
	return text, &url.URL{Scheme: reply.From.Scheme, Host: reply.From.Host, Path: reply.From.Path}, err
}
