package delivery

import (
	"context"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

// A lack of esb's own memory, files or Wasm instances says nothing of a message or its backend. So
// the work is done again after a pause, and neither the processor nor the counts learn of it.

// busy notes a shortage and pauses. It returns false if ctx ends first.
func (c *connection) busy(ctx context.Context, r *sdk.Record, cause string, pause time.Duration) bool {
	cause = clip(cause)
	c.setLastError("waiting: " + cause)
	c.log.Warn("message waits for esb's own resources", "id", r.ID, "error", cause)
	c.short.Add(1)
	defer c.short.Add(-1)
	return sleep(ctx, pause)
}

// retryWhileBusy returns the error of work once that is no shortage, or ctx has ended. work is told
// how much memory to reserve.
func (c *connection) retryWhileBusy(ctx context.Context, r *sdk.Record, work func(reserve int64) error) error {
	var retry flow.Retry
	for {
		err := work(retry.Reserve)
		pause, free := retry.After(flow.ShortageOf(err))
		if !free || !c.busy(ctx, r, err.Error(), pause) {
			return err
		}
	}
}

// charge makes the account's stored pool hold so many bytes for this connection's messages. The caller holds mu.
func (c *connection) charge(bytes int) {
	if bytes != c.charged {
		c.config.Memory.AddStored(int64(bytes - c.charged))
		c.charged = bytes
	}
}
