package store

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

const (
	// WriteTimeout is how long a write may stay unconfirmed before its store counts as away.
	WriteTimeout = 15 * time.Second
	// FailedSuffix ends the name of a store that is made to park messages in.
	FailedSuffix = ".failed"
)

// Store writes for the store mediator: to the named store, or else to its failover store.
func (s *Set) Store(ctx context.Context, name string, w flow.Write) (first string, err error) {
	return "", s.store(ctx, name, w.Record)
}

func (s *Set) store(ctx context.Context, name string, r *sdk.Record) error {
	computed, err := s.compute(name, r, true)
	if err != nil {
		return err
	}
	if err = s.write(ctx, name, false, computed)[0]; err == nil {
		return nil
	}
	if failover := s.definition(name).Failover; failover != "" {
		second := s.Move(ctx, failover, r)
		if second == nil {
			s.logger.Debug("message went to the failover store", "store", name, "failover", failover, "id", r.ID, "error", err)
			return nil
		}
		return fmt.Errorf("%w; and its failover %w", err, second)
	}
	return err
}

// Move writes a message that has been accepted already, and returns nil once it is durable.
func (s *Set) Move(ctx context.Context, name string, r *sdk.Record) error {
	return s.MoveAll(ctx, name, []*sdk.Record{r})[0]
}

// MoveAll is Move for several messages, in order, with a result for each.
func (s *Set) MoveAll(ctx context.Context, name string, records []*sdk.Record) []error {
	computed := make([]*sdk.Record, len(records))
	for i, r := range records {
		var err error
		if computed[i], err = s.compute(name, r, false); err != nil {
			// To refuse it now would hold it, and all behind it, for good.
			s.logger.Warn("a message is moved without the value of an expression", "id", r.ID, "error", err)
		}
	}
	return s.write(ctx, name, false, computed...)
}

// Send writes to the store that stands for an address.
func (s *Set) Send(ctx context.Context, name string, r *sdk.Record) error {
	return s.write(ctx, name, true, r)[0]
}

// Park writes to a store that is made beside another if the configuration has none of that name.
func (s *Set) Park(ctx context.Context, name, beside string, r *sdk.Record) error {
	if err := s.Need(ctx, name, beside); err != nil {
		return err
	}
	return s.Move(ctx, name, r)
}

func (s *Set) write(ctx context.Context, name string, outbound bool, records ...*sdk.Record) []error {
	all := func(err error) []error { return slices.Repeat([]error{err}, len(records)) }
	o := s.enter(name)
	if o != nil {
		defer o.gate.RUnlock()
	}
	if o == nil || o.IsSource() || o.Outbound != outbound {
		return all(fmt.Errorf("no message store %.200q", name))
	}
	ctx, cancel := context.WithTimeout(ctx, WriteTimeout)
	defer cancel()
	results := o.Append(ctx, records)
	if len(results) != len(records) {
		return all(fmt.Errorf("store %q gave %d results for %d messages", name, len(results), len(records)))
	}
	for i, err := range results {
		switch {
		case err == nil:
			s.counter(name).Add(1)
		case ctx.Err() != nil:
			results[i] = fmt.Errorf("store %q: %w: the write was not confirmed in time", name, sdk.ErrUnavailable)
		default:
			results[i] = fmt.Errorf("store %q: %w", name, err)
		}
	}
	return results
}

func (s *Set) counter(name string) *atomic.Int64 {
	n, known := s.accepted.Load(name)
	if !known {
		n, _ = s.accepted.LoadOrStore(name, new(atomic.Int64))
	}
	return n.(*atomic.Int64)
}

// Accepted counts the writes that a store has confirmed since the server started.
func (s *Set) Accepted(name string) int64 { return s.counter(name).Load() }
