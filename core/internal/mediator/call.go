package mediator

import (
	"context"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

// call sends the message, and goes on with the reply.
type call struct {
	endpoint flow.Endpoint
	blocking bool
}

func buildCall(b *Builder, e *config.Element) flow.Mediator {
	for _, name := range []string{"initAxis2ClientOptions", "repository", "axis2xml"} {
		if a := e.Attr(name); !a.Empty() {
			a.Report(sdk.Ignored, "%s has no effect: esb has no Axis2 client; remove it", name)
		}
	}
	for _, part := range append(e.Children("source"), e.Children("target")...) {
		part.Refuse("send the whole body, and go on with the whole reply")
	}
	return call{endpoint: b.EndpointOf(e), blocking: e.Attr("blocking").Bool(false)}
}

func (c call) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	return exchange(ctx, mc, c.endpoint, flow.Call{Blocking: c.blocking})
}
