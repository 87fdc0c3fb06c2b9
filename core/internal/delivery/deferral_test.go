package delivery

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/sdk"
)

// watchedStore is a memory store that can be full, or slow to lend from its queue, as a broker is.
type watchedStore struct {
	sdk.Store
	sdk.Deferrer
	sdk.Counter
	full               atomic.Bool
	queueTakes         time.Duration
	releases, deferred atomic.Int64
}

type watchedConsumer struct {
	sdk.Consumer
	w     *watchedStore
	takes sdk.Takes
}

// deferIn gives the rig such a store with some messages, and retry.mode deferred.
func (r *rig) deferIn(ids ...string) *watchedStore {
	r.useMemoryStore(ids...)
	w := &watchedStore{Store: r.source.(sdk.Store), Deferrer: r.source.(sdk.Deferrer), Counter: r.source.(sdk.Counter)}
	r.source = w
	r.params[ParamRetryMode] = modeDeferred
	return w
}

func (w *watchedStore) Consume(ctx context.Context, c sdk.ConsumerConfig) (sdk.Consumer, error) {
	inner, err := w.Store.Consume(ctx, c)
	return &watchedConsumer{inner, w, c.Takes}, err
}

func (c *watchedConsumer) Receive(ctx context.Context, n int) ([]sdk.Lease, error) {
	if c.takes == sdk.TakesQueued && !sleep(ctx, c.w.queueTakes) {
		return nil, ctx.Err()
	}
	return c.Consumer.Receive(ctx, n)
}

func (c *watchedConsumer) Release(ctx context.Context, r []sdk.Receipt) error {
	c.w.releases.Add(int64(len(r)))
	return c.Consumer.Release(ctx, r)
}

func (c *watchedConsumer) SaveAttempts(ctx context.Context, a []sdk.LeaseAttempts) error {
	if c.w.full.Load() {
		return sdk.ErrFull
	}
	return c.Consumer.(sdk.DeferringConsumer).SaveAttempts(ctx, a)
}

func (c *watchedConsumer) Defer(ctx context.Context, d []sdk.Deferral) error {
	if c.w.full.Load() {
		return sdk.ErrFull
	}
	c.w.deferred.Add(int64(len(d)))
	return c.Consumer.(sdk.DeferringConsumer).Defer(ctx, d)
}

func (w *watchedStore) addDue(r *rig, ids []string) {
	for _, id := range ids {
		r.must(w.AppendDeferred(r.t.Context(), []sdk.DeferredRecord{{Record: &sdk.Record{ID: id}}}))
	}
}

func (r *rig) sentWith(prefix string) (n int) {
	for _, a := range r.sent() {
		if strings.HasPrefix(a.Record.ID, prefix) {
			n++
		}
	}
	return n
}

func TestOnAFullDiskAMessageKeepsItsWaitAndTheRestGoOn(t *testing.T) {
	for _, key := range []func(*sdk.Record) (string, error){nil, byFirstLetter} {
		bubble(t, func(r *rig) {
			store := r.deferIn("A", "B")
			store.full.Store(true)
			r.key, r.plan.Interval, r.perform, r.decide = key, time.Second, refuse("A"), schedule(time.Minute, time.Hour)
			r.start()
			r.pass(2 * time.Minute)
			r.wantSent("A1 B1 A2")
			r.equal("waiting for", r.Status().Waiting.For, scheduler.ForStore)

			store.full.Store(false)
			r.pass(5 * time.Second)
			r.equal("deferred, and waiting for", []any{r.depth().Deferred, r.Status().Waiting.For}, []any{1, ""})
		})
	}
}

func TestAtAPaceNewMessagesAndRetriesTakeTurns(t *testing.T) {
	bubble(t, func(r *rig) {
		w := r.deferIn(numbered("new", 100)...)
		w.queueTakes = 2 * time.Millisecond
		w.addDue(r, numbered("due", 100))
		r.plan.Interval = time.Second
		r.start()
		r.pass(59500 * time.Millisecond)
		r.equal("new, due, released", []any{r.sentWith("new"), r.sentWith("due"), w.releases.Load()}, "[30 30 0]")
	})
}

func TestDueMessagesDoNotUseUpTheLookAhead(t *testing.T) {
	bubble(t, func(r *rig) {
		r.deferIn(numbered("bad", 600)...)
		r.params["look.ahead"], r.plan.Workers = "100", 4
		r.key = func(record *sdk.Record) (string, error) { return record.ID, nil }
		r.decide = retry(1000, sdk.Decision{})
		r.perform = func(_ context.Context, a Attempt) *Failure {
			if a.Record.ID[0] == 'b' {
				if a.Number > 1 {
					time.Sleep(100 * time.Millisecond)
				}
				return refusal()
			}
			return nil
		}
		r.start()
		r.pass(5 * time.Second)
		r.append("good1")
		r.pass(time.Second)
		r.append("good2")
		r.pass(5 * time.Second)
		r.equal("good ones sent", r.sentWith("good"), 2)
	})
}

func TestABusyKeyCatchesUpInBatchesAfterAFailure(t *testing.T) {
	bubble(t, func(r *rig) {
		r.deferIn()
		r.key, r.plan.Batch, r.decide = byFirstLetter, 100, schedule(time.Second, time.Second)
		var stored, delivered []string
		requests := 0
		r.sendBatch = func(attempts []Attempt) *Failure {
			time.Sleep(20 * time.Millisecond)
			if requests++; requests <= 2 {
				return refusal()
			}
			for _, a := range attempts {
				delivered = append(delivered, a.Record.ID)
			}
			return nil
		}
		r.start()
		for i := range 100 {
			ids := numbered(fmt.Sprint("a", i, "-"), 10)
			stored = append(stored, ids...)
			r.append(ids...)
			r.pass(100 * time.Millisecond)
		}
		r.equal("all are delivered, in order", slices.Equal(delivered, stored), true)
	})
}
