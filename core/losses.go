package core

import (
	"context"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// countTimeout keeps a plugin that does not answer from holding up a stop.
const countTimeout = 2 * time.Second

// reportLosses logs the messages that a stop takes with it: those in stores that are not durable.
// Call it once nothing writes to the stores or delivers from them.
func (s *Server) reportLosses() {
	ctx, cancel := context.WithTimeout(context.Background(), countTimeout)
	defer cancel()
	for _, o := range s.stores.List() {
		if o.IsMessageStore() && !slices.Contains(o.Plugin.Capabilities, sdk.Durable) {
			s.reportLoss(ctx, o)
		}
	}
	for _, u := range s.stores.Unconfigured() {
		if u.Store != nil && !slices.Contains(u.Plugin.Capabilities, sdk.Durable) {
			s.reportLoss(ctx, &store.Open{Definition: u.Definition, Store: u.Store})
		}
	}
}

func (s *Server) reportLoss(ctx context.Context, o *store.Open) {
	const uncounted = "a store is not durable, and any messages in it are lost with this stop"
	logger := s.logger.With("store", o.Name, "class", o.Plugin.Name)
	counter, ok := o.Store.(sdk.Counter)
	if !ok || !slices.Contains(o.Plugin.Capabilities, sdk.CanCount) {
		logger.Warn(uncounted)
		return
	}
	depth, err := counter.Count(ctx)
	switch {
	case err != nil:
		logger.Warn(uncounted, "error", err)
	case depth.Messages > 0:
		logger.Error("a store is not durable, and its messages are lost with this stop", "lost", depth.Messages)
	}
}
