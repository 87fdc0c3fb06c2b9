package endpoint

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/traffic"
	"github.com/esb/esb/internal/budget"
)

// instance is the use of an endpoint template that is being built.
type instance struct {
	// name is the use's name in the metrics, and place that of the template's <endpoint>.
	name, place string
}

// within returns the builder for a template's <endpoint>, which an element uses under a name or none.
func (b Builder) within(name string, use, filled *config.Element) Builder {
	b.instance = &instance{name: b.metricName(name, use), place: filled.Place()}
	return b
}

// metricName is what the metrics call an endpoint: its name, or else its place. It is never the
// address, which may hold a secret.
func (b Builder) metricName(name string, e *config.Element) string {
	switch {
	case b.instance != nil:
		// A name inside a template is the same for all its uses, or is made from their values.
		return b.instance.name + strings.TrimPrefix(e.Place(), b.instance.place)
	case name != "":
		return name
	case e.IsArtifact():
		return e.ArtifactName()
	}
	return e.Place()
}

// counted gives its counts to an endpoint that has been built from e. A group has only its members'.
func (b Builder) counted(built flow.Endpoint, name string, e *config.Element) flow.Endpoint {
	switch built := built.(type) {
	case *leaf:
		built.counts = traffic.CountsOf(b.Pool, traffic.Endpoint, b.metricName(name, e))
	case *wsdlPort:
		b.counted(built.options, name, e)
		resolved := built.resolved.Load()
		if resolved != nil {
			resolved.counts = built.options.counts
		}
	}
	return built
}

// observe counts a request that has ended with a reply or a fault.
func (l *leaf) observe(ctx context.Context, began time.Time, reply *flow.Reply, fault *flow.Fault) {
	l.counts.Observe(resultOf(ctx, reply, fault), time.Since(began))
}

func resultOf(ctx context.Context, reply *flow.Reply, fault *flow.Fault) traffic.Result {
	switch {
	case fault == nil:
		return traffic.Status(reply.Status)
	case fault.Reply != nil:
		return traffic.Status(fault.Reply.Status)
	case errors.Is(fault, budget.ErrBusy):
		return traffic.Busy
	case errors.Is(ctx.Err(), context.Canceled):
		return traffic.Cancelled
	}
	switch fault.Code {
	case flow.CodeConnectFailed, flow.CodeConnectTimeout:
		return traffic.NoConnection
	case flow.CodeTimeout:
		return traffic.Timeout
	case flow.CodeConnectionClosed:
		return traffic.Closed
	case flow.CodeNoToken:
		return traffic.NoToken
	}
	return traffic.Failed
}
