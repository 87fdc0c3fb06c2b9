package load

import (
	"net/url"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/sdk"
)

// addProxy builds a <proxy>, and an inbound endpoint for each broker that it listens on.
func (l *loader) addProxy(e *config.Element) {
	proxy := l.Services.AddProxy(l.mediators, e)
	if proxy.Transports == nil {
		return
	}
	name, transports, p := e.Attr("name"), e.Attr("transports"), l.readParameters(e)
	if len(proxy.Transports) > 1 {
		transports.Unsupported("a proxy listens on one broker at most; give each of %s a proxy of its own", strings.Join(proxy.Transports, " and "))
		return
	}
	plugin, found := l.findStorePlugin(func(c config.Class) bool {
		return c.Inbound != nil && c.Inbound.Destination != "" && c.Inbound.Protocol == proxy.Transports[0]
	})
	if !found {
		refuseTransport(transports, proxy.Transports[0])
		return
	}
	inbound := flow.InboundFlow{
		Sequence: &flow.Sequence{Steps: flow.Steps{{Mediator: proxy.Start, At: e.Pos}}},
		OnFault:  flow.Named(flow.FaultSequence),
	}
	if proxy.Fault != nil {
		inbound.OnFault = &flow.Sequence{Steps: flow.Steps{{Mediator: proxy.Fault, At: e.Pos}}}
	}
	plugin.Params = withDefault(plugin.Inbound.Params, plugin.Inbound.Destination, name.Trimmed())
	// As in WSO2, a proxy listens on every node.
	plugin.Params = withDefault(plugin.Params, paramCoordination, "false")
	if l.Names.Define(flow.KindInbound, name) {
		l.Inbounds[name.Trimmed()] = inbound
		l.addSource(name.Trimmed(), plugin, p, proxy.Started)
	}
}

// newSink returns the sink for an address such as jms:/orders?name=value.
func (l *loader) newSink(uri config.Value, e *config.Element) *endpoint.Sink {
	scheme, rest, _ := strings.Cut(uri.Trimmed(), ":/")
	scheme = strings.ToLower(scheme)
	plugin, found := l.findStorePlugin(func(c config.Class) bool { return c.Outbound != nil && c.Outbound.Scheme == scheme })
	if !found {
		refuseTransport(uri, scheme)
		return nil
	}
	l.Names.ReferToAny() // the flow stores its message, as far as a caller is concerned
	destination, query, _ := strings.Cut(rest, "?")
	p := newParameters(e)
	// A value is often a URL with a query of its own, which users write unescaped.
	for pair := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(pair, "="); strings.TrimSpace(name) != "" {
			p.add(strings.TrimSpace(name), config.Value{Pos: uri.Pos, Raw: unescape(value), Set: true})
		}
	}
	plugin.Check = plugin.CheckOutbound
	plugin.Params = withDefault(plugin.Outbound.Params, plugin.Outbound.Destination, unescape(destination))
	values := p.resolve(plugin.Plugin, nil, &l.Names)
	sink, _ := pool.Get(l.pool, p.fingerprint(plugin, values), func() (*endpoint.Sink, error) {
		return &endpoint.Sink{Address: scheme + ":/" + destination, Plugin: plugin, Params: values}, nil
	})
	l.Transports[plugin.Name] = plugin
	return sink
}

// unescape leaves a text with a bare % as it is, as a password may have one.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func withDefault(params []sdk.Param, name, value string) []sdk.Param {
	params = slices.Clone(params)
	if i := slices.IndexFunc(params, func(p sdk.Param) bool { return p.Name == name }); i >= 0 && value != "" {
		params[i].Default, params[i].Required = value, false
	}
	return params
}

func refuseTransport(at config.Value, name string) {
	if name == "jms" || name == "rabbitmq" {
		at.Unsupported("no plugin serves the transport %s; %s", name, install(name))
	} else {
		at.Unsupported("the transport %q is not supported; use http, https, jms or rabbitmq", name)
	}
}

func (l *loader) findStorePlugin(wanted func(config.Class) bool) (config.Class, bool) {
	for _, name := range l.classes.Names(sdk.KindStore) {
		if c, found := l.classes.Find(sdk.KindStore, name); found && wanted(c) {
			return c, true
		}
	}
	return config.Class{}, false
}
