// Package endpoint builds Synapse's endpoints and sends messages to them over HTTP.
package endpoint

import (
	"context"
	"maps"
	"slices"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
)

// Builder is what endpoints need of the loader.
type Builder struct {
	Names *flow.Names
	// Mediators builds the <property> children of an endpoint.
	Mediators func([]*config.Element) flow.Steps
}

var kinds = map[string]func(name string, e *config.Element) flow.Endpoint{
	"address": buildAddress,
	"http":    buildHTTP,
}

const useAddress = "use <address> or <http>"

var refused = map[string]string{
	"default":                   "use <send/> with no endpoint, which goes to the To address",
	"failover":                  "use <address>, with an onError sequence that sends to the next",
	"loadbalance":               "use <address> with a load balancer's address",
	"dynamicLoadbalance":        "use <address> with a load balancer's address",
	"serviceDynamicLoadbalance": "use <address> with a load balancer's address",
	"session":                   "use <address> with a load balancer's address",
	"recipientlist":             "send to each recipient in turn with <call>",
	"wsdl":                      "use <address> with the address from the WSDL",
	"class":                     useAddress,
}

// Build builds an <endpoint>, named or inline. It returns nil after reporting one that cannot be built.
func (b Builder) Build(e *config.Element) flow.Endpoint {
	name := e.Attr("name").Trimmed()
	if template := e.Attr("template"); template.Set {
		template.Unsupported("endpoint templates are not supported; %s", useAddress)
		e.Skip()
		return nil
	}
	if expression := e.Attr("key-expression"); expression.Set {
		expression.Unsupported("key-expression is not supported; name the endpoint with key")
		return nil
	}
	if key := e.Attr("key"); !key.Empty() {
		return Named(b.Names.Refer(flow.KindEndpoint, key))
	}
	d := defined{
		onError:    b.Names.Refer(flow.KindSequence, e.Attr("onError")),
		properties: b.Mediators(e.Children("property")),
	}
	rest := e.Rest()
	if len(rest) == 0 {
		e.Invalid(`<endpoint> needs key="…", or an <address> or <http> inside it`)
	}
	for _, child := range rest {
		build, known := kinds[child.Name]
		switch {
		case refused[child.Name] != "":
			child.Refuse(refused[child.Name])
		case !known:
			child.Unknown("kind of endpoint", slices.Collect(maps.Keys(kinds)))
		case d.Endpoint != nil:
			child.Invalid("an <endpoint> has one destination; remove this one")
			child.Skip()
		default:
			d.Endpoint = build(name, child)
		}
	}
	return d
}

// defined is an endpoint with what <endpoint> itself adds to its kind.
type defined struct {
	flow.Endpoint
	onError    string
	properties flow.Steps
}

func (d defined) Send(ctx context.Context, m *flow.Message, call flow.Call) (*flow.Reply, error) {
	if len(d.properties) > 0 {
		m = m.Copy()
		if _, err := d.properties.Mediate(ctx, m); err != nil {
			return nil, err
		}
	}
	reply, err := d.Endpoint.Send(ctx, m, call)
	if err != nil && d.onError != "" {
		f := flow.AsFault(err)
		f.Handler = d.onError
		return nil, f
	}
	return reply, err
}

// maxReferences is how long a chain of endpoints that only name another may be.
const maxReferences = 32

// Named is a reference to an endpoint, looked up when it is reached.
type Named string

// Send sends to the named endpoint.
func (n Named) Send(ctx context.Context, m *flow.Message, call flow.Call) (*flow.Reply, error) {
	name := n
	for range maxReferences {
		switch e := m.Endpoints[string(name)].(type) {
		case nil:
			return nil, flow.Faultf(flow.CodeGeneral, "no endpoint %q", string(name))
		case Named:
			name = e
		default:
			return e.Send(ctx, m, call)
		}
	}
	return nil, flow.Faultf(flow.CodeGeneral, "the endpoint %q refers to itself", string(n))
}
