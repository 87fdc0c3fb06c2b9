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
func (s *session) busy(ctx context.Context, r *sdk.Record, cause string, pause time.Duration) bool {
	cause = clip(cause)
	s.setLastError("waiting: " + cause)
	s.log.Warn("message waits for esb's own resources", "id", r.ID, "error", cause)
	return sleep(ctx, pause)
}

// retryWhileBusy returns the error of work once that is no shortage, or ctx has ended. work is told
// how much memory to reserve.
func (s *session) retryWhileBusy(ctx context.Context, r *sdk.Record, work func(reserve int64) error) error {
	var retry flow.Retry
	for {
		err := work(retry.Reserve)
		pause, free := retry.After(flow.ShortageOf(err))
		if !free || !s.busy(ctx, r, err.Error(), pause) {
			return err
		}
	}
}

// The messages that a session has received and not finished are in the account's stored pool. Once
// that is full, a session makes do with what it has, unless that is less than sdk.MaxBatchBytes.

// chargeLeases counts bytes of leases, or uncounts them if bytes is negative. The caller holds mu.
func (s *session) chargeLeases(bytes int) {
	if s.closed {
		return
	}
	s.leasedBytes += bytes
	s.config.Memory.AddStored(int64(bytes))
}

// lacksMemory reports whether the session must receive no more for now. The caller holds mu.
func (s *session) lacksMemory() bool {
	return s.leasedBytes >= sdk.MaxBatchBytes && s.config.Memory.StoredIsFull()
}

func sizeOfAll(leases []sdk.Lease) (bytes int) {
	for _, lease := range leases {
		bytes += size(lease.Record)
	}
	return bytes
}
