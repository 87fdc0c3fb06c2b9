package listener

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/handler"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/traffic"
	"github.com/esb/esb/sdk"
)

const proxyRoot = "/services/"

type proxy struct {
	service
	name    string
	schemes schemes
	started bool
	counts  *traffic.Counts
	wsdl    *wsdl
	// handlers is nil if all callers are let in.
	handlers *handler.Chain
}

var refusedInProxy = map[string]string{
	"enableSec":        "WS-Security needs a gateway in front of esb; use HTTPS",
	"policy":           "WS-Policy needs a gateway in front of esb",
	"enableRM":         "use a message store for reliable delivery",
	"enableAddressing": "remove it if callers do not need WS-Addressing headers in replies",
}

// Listening is a proxy's flow, for the transports other than HTTP that it names.
type Listening struct {
	Transports []string
	// Fault is nil if the proxy has no fault sequence.
	Start, Fault flow.Mediator
	Started      bool
}

// AddProxy builds a <proxy>. If that names other transports, its parameters are left for them.
func (s *Services) AddProxy(b *mediator.Builder, e *config.Element) Listening {
	name := e.Need("name")
	p := &proxy{name: name.Trimmed(), started: e.Attr("startOnLoad").Bool(true)}
	var others []string
	p.schemes, others = splitSchemes(e.Attr("transports"))
	if strings.Contains(p.name, "/") {
		name.Invalid("a proxy's name is one segment of its path; remove the slash")
	}
	p.handlers = handler.Build(b, e)
	if p.handlers != nil && others != nil {
		p.handlers.Invalid("handlers check HTTP callers, and cannot check what comes by %s; give that transport a proxy of its own", others[0])
	}
	e.Attr("serviceGroup") // only a label in WSO2's console
	if pinned := e.Attr("pinnedServers"); !pinned.Empty() {
		pinned.Unsupported("pinnedServers is not supported; give the proxy only to the nodes that should run it")
	}
	for option, instead := range refusedInProxy {
		for _, child := range e.Children(option) {
			child.Refuse(instead)
		}
	}
	if published := e.Child("publishWSDL"); published != nil {
		p.wsdl = buildWSDL(b, published)
	}
	for _, parameter := range e.Children("parameter") {
		name, value := parameter.Attr("name"), parameter.Text()
		if p.wsdl != nil && slices.ContainsFunc(wsdlOptions, name.Is) {
			p.wsdl.keepAddress = p.wsdl.keepAddress || name.Is(wsdlOptions[0]) && value.Is("true") || name.Is(wsdlOptions[1]) && value.Is("false")
			parameter.Skip()
		} else if others == nil {
			parameter.Report(sdk.Ignored, "the parameter %q has no effect on an HTTP proxy; remove it", name.Trimmed())
			parameter.Skip()
		}
	}
	if target := e.Child("target"); target == nil {
		e.Invalid("<proxy> needs a <target> with an inSequence or an endpoint")
	} else {
		p.service = buildService(b, target, flow.KindProxy, p.name)
		if to := b.EndpointOf(target); to != nil {
			steps := flow.Steps{flow.StepAt(target, mediator.Send(to))}
			if p.in != nil {
				steps = append(flow.Steps{flow.StepAt(target, p.in)}, steps...)
			}
			p.in = &flow.Sequence{Steps: steps}
		} else if p.in == nil && target.Child("endpoint") == nil {
			target.Invalid("<target> needs an inSequence or an endpoint")
		}
	}
	if p.in == nil {
		p.in = flow.Steps{} // the error has been reported
	}
	if s.proxies == nil {
		s.proxies = map[string]*proxy{}
	}
	if b.Names.Define(flow.KindProxy, name) {
		s.proxies[p.name] = p
	}
	return Listening{Transports: others, Start: p, Fault: p.fault, Started: p.started}
}

// Mediate takes a message that came by another transport than HTTP.
func (p *proxy) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	mc.SetText(message.Default, message.ProxyName, p.name)
	mc.Out = p.out
	return p.in.Mediate(ctx, mc)
}

// Outline says that the proxy runs its in sequence.
func (p *proxy) Outline() flow.Outline { return flow.Outline{Runs: []flow.Mediator{p.in}} }

// findProxy returns the proxy that a path names, if any, and what follows a service's name in it.
func (s *Services) findProxy(path string) (*proxy, string) {
	rest, ok := strings.CutPrefix(path, proxyRoot)
	if !ok {
		return nil, path
	}
	segment, _, _ := strings.Cut(rest, "/")
	name, _ := url.PathUnescape(segment)
	p := s.proxies[name]
	// WSO2's WSDLs address a proxy by its port, as in Orders.OrdersHttpSoap11Endpoint.
	if dot := strings.LastIndexByte(name, '.'); p == nil && dot > 0 && strings.HasSuffix(name, "Endpoint") {
		p = s.proxies[name[:dot]]
	}
	return p, rest[len(segment):]
}

// dispatch puts the proxy's handlers before whatever answers, its WSDL included.
func (p *proxy) dispatch(r *http.Request, m *message.Message) (service, *refusal) {
	if !p.schemes.allow(r) {
		// A handler's challenge would ask for a password over the wrong transport.
		return service{}, &refusal{status: http.StatusNotFound, reason: "the proxy is not offered over this transport"}
	}
	chosen, refused := p.choose(r, m)
	chosen.front = front{kind: flow.KindProxy, name: p.name, counts: p.counts, handlers: p.handlers}
	return chosen, refused
}

func (p *proxy) choose(r *http.Request, m *message.Message) (service, *refusal) {
	if !p.started {
		return service{}, &refusal{status: http.StatusServiceUnavailable, reason: "the proxy is not started"}
	}
	name, found, asked := p.wsdl.askedFor(r)
	switch {
	case asked && found:
		own := url.URL{Scheme: "http", Host: r.Host, Path: proxyRoot + p.name}
		if r.TLS != nil {
			own.Scheme = "https"
		}
		// The proxy's fault sequence is for its messages, which this is not.
		return service{in: p.wsdl.serve(name, own.String()), fault: flow.Steps{}}, nil
	case asked:
		return service{}, &refusal{status: http.StatusNotFound, reason: "the proxy publishes no such WSDL or schema"}
	}
	m.SetText(message.Default, message.ProxyName, p.name)
	return p.service, nil
}
