package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

const (
	// WriteTimeout is how long a write may stay unconfirmed before its store counts as away.
	WriteTimeout = 15 * time.Second
	// FailedSuffix ends the name of a store that is made to park messages in.
	FailedSuffix = ".failed"
)

// Store writes for the store mediator: to the named store, or else to its failover store. For a
// repeat it returns the ID of the first request, if that is known.
func (s *Set) Store(ctx context.Context, name string, w flow.Write) (first string, err error) {
	d := s.definition(name)
	ctx, span, traced := s.startWrite(ctx, name, w.Record)
	defer func() { span.EndWrite(err) }()
	w.Record = traced
	w.Record = s.withBusinessKey(d, w)
	began := time.Now()
	var key string
	if w.Request != nil && d.ChecksRepeats() {
		key = s.evaluate(d, sdk.ParamIdempotencyKey, w.Memory, w.Record)
	}
	var repeat *repeated
	if key == "" {
		var record *sdk.Record
		record, err = s.withValues(d, w.Memory, w.Record)
		if err == nil {
			err = s.write(ctx, name, record)[0]
		}
	} else {
		repeat, err = s.storeOnce(ctx, d, w, key)
	}
	switch {
	case repeat != nil:
		span.MarkRepeat()
		// The failover store does not know the key, so a repeat must not get there even if it cannot be parked.
		err = s.settleRepeat(ctx, d, w, repeat)
		if err != nil {
			return "", err
		}
		return repeat.first, nil
	case err != nil && d.Failover != "" && !errors.Is(err, budget.ErrBusy):
		span.FailWrite(err)
		err = s.failOver(ctx, d, w, err)
	case err == nil:
		s.trackStored(name, w, began)
	}
	if err == nil {
		s.statsOf(name).countStored(w.Record)
	}
	return "", err
}

func (s *Set) failOver(ctx context.Context, d Definition, w flow.Write, cause error) error {
	w.Record = s.withBusinessKey(s.definition(d.Failover), w)
	began := time.Now()
	err := s.Move(ctx, d.Failover, w.Record)
	if err != nil {
		return fmt.Errorf("%w; and its failover %w", cause, err)
	}
	s.trackStored(d.Failover, w, began)
	s.logger.Debug("message went to the failover store", "store", d.Name, "failover", d.Failover, "id", w.Record.ID, "error", cause)
	return nil
}

// Move writes a message that has been accepted already, and returns nil once it is durable.
func (s *Set) Move(ctx context.Context, name string, r *sdk.Record) error {
	return s.MoveAllTraced(ctx, name, []*sdk.Record{r})[0]
}

// MoveAll is Move for several messages, in order, with a result for each.
func (s *Set) MoveAll(ctx context.Context, name string, records []*sdk.Record) []error {
	withValues, err := s.allWithValues(s.definition(name), withoutReplacementMarks(records))
	if err != nil {
		return slices.Repeat([]error{err}, len(records))
	}
	s.statsOf(name).movedIn.Add(int64(len(records)))
	return s.write(ctx, name, withValues...)
}

// Park writes to a store that is made beside another if the configuration has none of that name.
func (s *Set) Park(ctx context.Context, name, beside string, r *sdk.Record) error {
	if err := s.Need(ctx, name, beside); err != nil {
		return err
	}
	return s.Move(ctx, name, r)
}

// ParkInbound writes to an inbound endpoint's fail store, which it makes if need be.
func (s *Set) ParkInbound(ctx context.Context, inbound string, r *sdk.Record) error {
	if err := s.NeedFailStore(ctx, inbound); err != nil {
		return err
	}
	return s.Move(ctx, inbound+FailedSuffix, r)
}

func (s *Set) write(caller context.Context, name string, records ...*sdk.Record) []error {
	all := func(err error) []error { return slices.Repeat([]error{err}, len(records)) }
	ctx, cancel := context.WithTimeout(caller, WriteTimeout)
	defer cancel()
	o, err := s.enter(ctx, name)
	if err != nil {
		if s.Has(name) && caller.Err() == nil {
			s.statsOf(name).away.Add(int64(len(records)))
		}
		return all(err)
	}
	defer o.gate.leave()
	if o.DeferredOf != "" {
		return all(fmt.Errorf("store %q %w", name, ErrOnlyDeferred))
	}
	results := o.Append(ctx, records)
	if len(results) != len(records) {
		return all(fmt.Errorf("store %q gave %d results for %d messages", name, len(results), len(records)))
	}
	for i, err := range results {
		_, isRepeat := errors.AsType[*sdk.RepeatError](err)
		switch {
		case err == nil:
			s.statsOf(name).countAccepted(records[i])
		case isRepeat:
			// It is an answer, however late it came.
		case ctx.Err() != nil:
			results[i] = fmt.Errorf("store %q: %w: the write was not confirmed in time", name, sdk.ErrUnavailable)
		default:
			results[i] = fmt.Errorf("store %q: %w", name, err)
		}
		// A write that its caller gave up says nothing about the store.
		if err == nil || caller.Err() == nil && !isRepeat {
			o.noteWrite(results[i])
			s.statsOf(name).countRefused(results[i])
		}
	}
	return results
}

// isRefusal reports whether a write's failure says something about the store, and not only about one message.
func isRefusal(err error) bool {
	_, tooLarge := errors.AsType[*sdk.TooLargeError](err)
	return err != nil && !tooLarge
}

func (o *Open) noteWrite(err error) {
	switch {
	case isRefusal(err):
		o.refusal.Store(new(err))
	case err == nil && o.refusal.Load() != nil:
		o.refusal.Store(nil)
	}
}

// Refusal returns why the store refused its latest write, or nil.
func (o *Open) Refusal() error {
	err := o.refusal.Load()
	if err == nil {
		return nil
	}
	return *err
}
