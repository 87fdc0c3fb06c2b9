package core

import (
	"context"
	"time"

	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// countTimeout keeps a plugin that does not answer from holding up a stop.
const countTimeout = 2 * time.Second

// reportLosses logs the messages that a stop takes with it: those in stores that are not durable.
// Call it once nothing writes to the stores or delivers from them.
func (r *Runner) reportLosses() {
	ctx, cancel := context.WithTimeout(context.Background(), countTimeout)
	defer cancel()
	for _, o := range r.stores.List() {
		if !o.IsDurable() {
			r.reportLoss(ctx, o.Definition, o.Counter)
		}
	}
	for _, u := range r.stores.Unconfigured() {
		if u.Store != nil && !u.IsDurable() {
			r.reportLoss(ctx, u.Definition, u.Counter)
		}
	}
}

func (r *Runner) reportLoss(ctx context.Context, d store.Definition, counter sdk.Counter) {
	const uncounted = "a store is not durable, and any messages in it are lost with this stop"
	logger := r.logger.With("store", d.Name, "class", d.Plugin.Name)
	if counter == nil {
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
