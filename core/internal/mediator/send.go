package mediator

import (
	"context"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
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

func (s send) Mediate(ctx context.Context, m *flow.Context) (bool, error) {
	if s.endpoint == nil && goesBack(m) {
		return false, m.Respond()
	}
	oneWay := m.OneWay()
	goOn, err := exchange(ctx, m, s.endpoint, false)
	switch {
	case !goOn || oneWay:
	case s.receive != nil:
		_, err = m.Aside(ctx, s.receive)
	default:
		err = goOut(ctx, m)
	}
	return false, err
}

// goOut takes a response through the out sequence, or else to the caller.
func goOut(ctx context.Context, m *flow.Context) error {
	if m.Out == nil {
		return m.Respond()
	}
	m.OnWayOut = true
	_, err := m.Aside(ctx, m.Out)
	return err
}

// endpointFailed gives an endpoint's own onError sequence the first say on its fault.
func endpointFailed(ctx context.Context, m *flow.Context, err error) error {
	f := flow.AsFault(err)
	if handler := f.Handler; handler != "" {
		f.Handler = ""
		return m.Handle(ctx, flow.Named(handler), f)
	}
	return f
}

// goesBack reports whether a send with no endpoint is an answer. A reply that was stored is not,
// once the configuration has given it somewhere to go.
func goesBack(m *flow.Context) bool {
	if m.Text(message.Addressing, "To") == "" {
		return m.Response || m.IsFault
	}
	return m.Response && (m.Waiting || m.HoldsReply())
}

// exchange sends a message and, unless it is one-way, replaces it with the reply. It returns
// whether that worked.
func exchange(ctx context.Context, m *flow.Context, to flow.Endpoint, blocking bool) (bool, error) {
	if to == nil {
		to = endpoint.To
	}
	call := flow.Call{Blocking: blocking, Discard: m.OneWay()}
	if call.Discard {
		// Nobody else will look at the status.
		call.Accept = flow.IsSuccess
	} else if blocking {
		call.Accept = flow.IsBlockingReply
	}
	reply, err := to.Send(ctx, m, call)
	if err != nil {
		return false, endpointFailed(ctx, m, err)
	}
	if flow.IsSuccess(reply.Status) {
		m.Sent()
	}
	if !call.Discard {
		m.TakeReply(reply, call)
	}
	return true, nil
}
