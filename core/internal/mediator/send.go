package mediator

import (
	"cmp"
	"context"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
)

// send ends the request's flow, and starts the reply's.
type send struct {
	endpoint flow.Endpoint
	receive  flow.Mediator
}

// Send is a <send> to an endpoint, as a proxy's target endpoint needs.
func Send(to flow.Endpoint) flow.Mediator { return send{endpoint: to} }

func buildSend(b *Builder, e *config.Element) flow.Mediator {
	if b.loops > 0 {
		e.Invalid("<send> inside <foreach> would end the flow at the first element; use <call>, or <iterate>")
	}
	e.Attr("buildmessage") // the body is always held whole
	return send{endpoint: b.EndpointOf(e), receive: b.keyed(e.Attr("receive"), e)}
}

func (s send) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	if s.endpoint == nil && mc.GoesBack() {
		return false, mc.Respond()
	}
	oneWay := mc.OneWay()
	goOn, err := exchange(ctx, mc, s.endpoint, flow.Call{MayAnswer: s.endpoint == nil})
	if !goOn || oneWay {
		return false, err
	}
	return false, mc.Receive(ctx, s.receive)
}

// exchange sends a message and, unless it is one-way, replaces it with the reply. It returns
// whether that worked. With no endpoint it sends to the To address.
func exchange(ctx context.Context, mc *flow.Context, to flow.Endpoint, call flow.Call) (bool, error) {
	call.Discard = mc.OneWay()
	if call.Discard {
		// Nobody else will look at the status.
		call.Accept = flow.IsSuccess
	} else if call.Blocking {
		call.Accept = flow.IsBlockingReply
	}
	reply, err := mc.Send(ctx, cmp.Or(to, endpoint.To), mc.Message, call)
	if reply == nil {
		return false, err
	}
	if !call.Discard {
		mc.TakeReply(reply, call)
	}
	return true, nil
}
