// Package endpoint builds Synapse's endpoints and sends messages to them, over HTTP or through a plugin.
package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/pool"
)

// Builder is what endpoints need of the loader.
type Builder struct {
	Names *flow.Names
	// Mediators builds the <property> children of an endpoint.
	Mediators func([]*config.Element) flow.Steps
	// Sink returns the sink for an address with another scheme than HTTP, or reports why there is none.
	Sink      func(uri config.Value, e *config.Element) *Sink
	Pool      *pool.Holder
	Templates *Templates

	// instance is set inside an endpoint template.
	instance *instance
}

var kinds map[string]func(b Builder, name string, e *config.Element) flow.Endpoint

// The table is filled here because groups refer back to it.
func init() {
	kinds = map[string]func(Builder, string, *config.Element) flow.Endpoint{
		"address":     Builder.buildAddress,
		"default":     Builder.buildDefault,
		"failover":    Builder.buildFailover,
		"http":        Builder.buildHTTP,
		"loadbalance": Builder.buildLoadBalance,
		"wsdl":        Builder.buildWSDL,
	}
}

var refused = map[string]string{
	"dynamicLoadbalance":        "use <loadbalance>, and list its endpoints",
	"serviceDynamicLoadbalance": "use <loadbalance>, and list its endpoints",
	"session":                   "use <address> with a load balancer that keeps sessions",
	"recipientlist":             "use <clone> with a target for each recipient",
	"class":                     "use <address> or <http>",
}

// Build builds an <endpoint>, named or inline. It returns nil after reporting one that cannot be built.
func (b Builder) Build(e *config.Element) flow.Endpoint {
	name := e.Attr("name").Trimmed()
	if template := e.Attr("template"); !template.Empty() {
		return b.instantiate(template, e)
	}
	if source := e.Attr("key-expression"); source.Set {
		return chosen{expr.Compile(source, e)}
	}
	if key := e.Attr("key"); !key.Empty() {
		name := expr.Key(key, e)
		if _, fixed := name.IsFixed(); !fixed {
			return chosen{name}
		}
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
			d.Endpoint = b.counted(b.keepingSuspension(build(b, name, child), child), name, e)
			if _, isGroup := d.Endpoint.(*group); !isGroup {
				b.Names.SendsTo(cmp.Or(name, withoutSecrets(child)))
			}
		}
	}
	return d
}

var secretParts = regexp.MustCompile(`(//).*@`)

// withoutSecrets is the address of an <address> or an <http>, less its user, password and query.
func withoutSecrets(e *config.Element) string {
	attribute := map[string]string{"address": "uri", "http": "uri-template", "wsdl": "service"}[e.Name]
	if attribute == "" {
		return "the To address"
	}
	return label(e.Attr(attribute))
}

func label(uri config.Value) string {
	address, _, _ := strings.Cut(uri.Trimmed(), "?")
	return secretParts.ReplaceAllString(address, "$1")
}

// defined is an endpoint with what <endpoint> itself adds to its kind.
type defined struct {
	flow.Endpoint
	onError    string
	properties flow.Steps
}

func (d defined) Send(ctx context.Context, mc *flow.Context, call flow.Call) (*flow.Reply, error) {
	if len(d.properties) > 0 {
		var err error
		if mc, err = d.withProperties(ctx, mc); err != nil {
			return nil, err
		}
		call.Neighbours = whileNeighbours(call, func(neighbour *flow.Context) (*flow.Context, bool) {
			neighbour, err := d.withProperties(ctx, neighbour)
			return neighbour, err == nil
		})
	}
	reply, err := d.Endpoint.Send(ctx, mc, call)
	if err != nil && d.onError != "" {
		f := flow.AsFault(err)
		f.Handler = d.onError
		return nil, f
	}
	return reply, err
}

// withProperties returns a copy of the message that has the endpoint's properties.
func (d defined) withProperties(ctx context.Context, mc *flow.Context) (*flow.Context, error) {
	mc = mc.Copy()
	_, err := d.properties.Mediate(ctx, mc)
	return mc, err
}

// maxReferences is how long a chain of endpoints that only name another may be.
const maxReferences = 32

// Named is a reference to an endpoint, looked up when it is reached.
type Named string

// Send sends to the named endpoint.
func (n Named) Send(ctx context.Context, mc *flow.Context, call flow.Call) (*flow.Reply, error) {
	name := string(n)
	for range maxReferences {
		var err error
		switch e := mc.Env.Endpoints[name].(type) {
		case nil:
			err = fmt.Errorf("no endpoint %.200q", name)
		case Named:
			name = string(e)
		case chosen:
			name, call, err = e.choose(mc, call)
		default:
			return e.Send(ctx, mc, call)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("the endpoint %q refers to itself", string(n))
}

// chosen is a reference to the endpoint that an expression names.
type chosen struct{ name *expr.Expr }

func (c chosen) Send(ctx context.Context, mc *flow.Context, call flow.Call) (*flow.Reply, error) {
	name, call, err := c.choose(mc, call)
	if err != nil {
		return nil, err
	}
	return Named(name).Send(ctx, mc, call)
}

// choose returns the message's endpoint, and the call with only the neighbours that go there too.
func (c chosen) choose(mc *flow.Context, call flow.Call) (string, flow.Call, error) {
	name, err := c.name.Name(mc.Input)
	call.Neighbours = whileNeighbours(call, func(neighbour *flow.Context) (*flow.Context, bool) {
		theirs, err := c.name.Name(neighbour.Input)
		return neighbour, err == nil && theirs == name
	})
	return name, call, err
}
