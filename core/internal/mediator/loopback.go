package mediator

import (
	"context"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
)

// loopback turns a request into a response, which goes the way of a backend's reply.
type loopback struct{}

func buildLoopback(*Builder, *config.Element) flow.Mediator { return loopback{} }

func (loopback) Mediate(ctx context.Context, m *flow.Context) (bool, error) {
	if m.OnWayOut {
		return true, nil
	}
	m.Response = true
	m.RemoveProperty(message.Addressing, "To")
	return false, goOut(ctx, m)
}
