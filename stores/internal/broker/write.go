package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/esb/esb/sdk"
)

const (
	maxBatchMessages = 1024
	// writeLimit ends a write whose callers would wait for ever. esb itself gives up sooner.
	writeLimit = time.Minute
)

// write is one Append.
type write struct {
	ctx      context.Context
	messages []*Message
	results  chan []error
}

// Append returns nil for each record that the broker has confirmed.
func (s *Store) Append(ctx context.Context, records []*sdk.Record) []error {
	ctx, done := s.bound(ctx)
	defer done()
	w := &write{ctx: ctx, messages: make([]*Message, len(records)), results: make(chan []error, 1)}
	for i, r := range records {
		w.messages[i] = s.Encode(r)
	}
	select {
	case s.writes <- w:
	case <-ctx.Done():
	}
	select {
	case results := <-w.results:
		return results
	case <-ctx.Done():
	}
	if s.life.Err() != nil {
		return All(errClosed, len(records))
	}
	return All(ctx.Err(), len(records))
}

// All is one result for each of n messages.
func All(err error, n int) []error { return slices.Repeat([]error{err}, n) }

// write sends whatever is queued, so that concurrent writers share a confirmation.
func (s *Store) write() {
	for {
		var batch []*write
		var messages []*Message
		for size := 0; batch == nil || len(s.writes) > 0 && len(messages) < maxBatchMessages && size < sdk.MaxBatchBytes; {
			select {
			case <-s.life.Done():
				return
			case w := <-s.writes:
				if w.ctx.Err() != nil {
					continue
				}
				batch, messages = append(batch, w), append(messages, w.messages...)
				for _, m := range w.messages {
					size += len(m.Body)
				}
			}
		}
		ctx, cancel := whileWanted(s.life, batch)
		results := s.send(ctx, messages)
		cancel()
		for _, w := range batch {
			w.results <- slices.Clip(results[:len(w.messages)])
			results = results[len(w.messages):]
		}
	}
}

// whileWanted returns a context that ends once all the callers have given up.
func whileWanted(life context.Context, batch []*write) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(life, writeLimit)
	var gone atomic.Int64
	stops := make([]func() bool, len(batch))
	for i, w := range batch {
		stops[i] = context.AfterFunc(w.ctx, func() {
			if gone.Add(1) == int64(len(batch)) {
				cancel()
			}
		})
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel()
	}
}

// send tries again on a new link, so that no request pays for finding an old one dead. That can
// store a message twice.
func (s *Store) send(ctx context.Context, messages []*Message) []error {
	if len(messages) == 0 {
		return nil
	}
	link, fresh, err := s.writing.get(ctx)
	if err != nil {
		return All(err, len(messages))
	}
	results := link.Send(ctx, messages)
	var failed []int
	var again []*Message
	for i, err := range results {
		if err != nil {
			failed, again = append(failed, i), append(again, messages[i])
		}
	}
	first := cmp.Or(results...)
	switch away := errors.Is(first, sdk.ErrUnavailable); {
	case first == nil, errors.Is(first, sdk.ErrFull):
	case ctx.Err() != nil, away && fresh:
		s.writing.drop()
	case away:
		s.writing.drop()
		for i, err := range s.send(ctx, again) {
			results[failed[i]] = err
		}
	case len(failed) > 1:
		// A broker that refuses one message may take all those beside it down too.
		for _, i := range failed {
			results[i] = s.send(ctx, messages[i:i+1])[0]
		}
	}
	return results
}
