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

func (loopback) Mediate(ctx context.Context, mc *flow.Context) (bool, error) {
	if mc.OnWayOut() {
		return true, nil
	}
	mc.Response = true
	mc.RemoveProperty(message.Addressing, "To")
	return false, mc.Receive(ctx, nil)
}
