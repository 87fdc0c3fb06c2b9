package sdktest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/memory"
)

// flaw replaces parts of a good store. Memory outlasts a Close, and so stands in for a durable one.
type flaw struct {
	params  []sdk.Param
	config  func(*sdk.StoreConfig)
	record  func(*sdk.Record)
	append  func(context.Context, sdk.Store, []*sdk.Record) []error
	receive func(context.Context, *flawedConsumer, int) ([]sdk.Lease, error)
	ack     func(context.Context, *flawedConsumer, []sdk.Receipt) error
	release func(context.Context, *flawedConsumer, []sdk.Receipt) error
	end     func(*flawedConsumer)
	count   func(*sdk.Depth)
	browse  func(*sdk.Page, *error)
	find    func(context.Context, sdk.Browser, string) (*sdk.Record, error)
	data    sdk.LocalData

	takes    func(*sdk.Takes)
	wait     func(*sdk.Wait)
	attempts func(*string)
	// deferLeased replaces Defer.
	deferLeased func(context.Context, *flawedConsumer, []sdk.Deferral) error
}

// hollowData reports the records of a store, and exports none of them.
type hollowData struct{ messages int64 }

func (d hollowData) Stores(_ context.Context, c sdk.DataConfig) ([]sdk.StoreReport, error) {
	return []sdk.StoreReport{{Name: c.Names[0], Messages: d.messages}}, nil
}

func (d hollowData) Export(ctx context.Context, c sdk.DataConfig, _ io.Writer) (sdk.DataReport, error) {
	stores, err := d.Stores(ctx, c)
	return sdk.DataReport{Stores: stores}, err
}

func (hollowData) Import(context.Context, sdk.DataConfig, io.Reader) error { return nil }

func (f flaw) plugin() sdk.Plugin {
	p := memory.Plugin()
	p.Capabilities = append(p.Capabilities, sdk.Durable)
	p.Params = append(p.Params, f.params...)
	if f.data != nil {
		p.Data = f.data
		p.Capabilities = append(p.Capabilities, sdk.KeepsData)
	}
	open := p.OpenStore
	p.OpenStore = func(ctx context.Context, c sdk.StoreConfig) (sdk.Store, error) {
		if f.config != nil {
			f.config(&c)
		}
		s, err := open(ctx, c)
		return &flawedStore{Store: s, flaw: f}, err
	}
	return p
}

type flawedStore struct {
	sdk.Store
	flaw flaw
}

func (s *flawedStore) Append(ctx context.Context, records []*sdk.Record) []error {
	if s.flaw.append != nil {
		return s.flaw.append(ctx, s.Store, records)
	}
	for _, r := range records {
		if s.flaw.record != nil {
			s.flaw.record(r)
		}
	}
	return s.Store.Append(ctx, records)
}

func (s *flawedStore) Consume(ctx context.Context, c sdk.ConsumerConfig) (sdk.Consumer, error) {
	if s.flaw.takes != nil {
		s.flaw.takes(&c.Takes)
	}
	good, err := s.Store.Consume(ctx, c)
	return &flawedConsumer{Consumer: good, flaw: s.flaw, store: s}, err
}

func (s *flawedStore) Count(ctx context.Context) (sdk.Depth, error) {
	depth, err := s.Store.(sdk.Counter).Count(ctx)
	if s.flaw.count != nil {
		s.flaw.count(&depth)
	}
	return depth, err
}

func (s *flawedStore) Browse(ctx context.Context, after string, limit int) (sdk.Page, error) {
	page, err := s.Store.(sdk.Browser).Browse(ctx, after, limit)
	if s.flaw.browse != nil {
		s.flaw.browse(&page, &err)
	}
	return page, err
}

func (s *flawedStore) Find(ctx context.Context, id string) (*sdk.Record, error) {
	if s.flaw.find != nil {
		return s.flaw.find(ctx, s.Store.(sdk.Browser), id)
	}
	return s.Store.(sdk.Browser).Find(ctx, id)
}

type flawedConsumer struct {
	sdk.Consumer
	flaw  flaw
	store *flawedStore

	mu       sync.Mutex
	leased   []sdk.Receipt // ever, and not yet committed; memory's receipts ascend
	finished []sdk.Receipt
}

func (c *flawedConsumer) Receive(ctx context.Context, limit int) (leases []sdk.Lease, err error) {
	if c.flaw.receive != nil {
		leases, err = c.flaw.receive(ctx, c, limit)
	} else {
		leases, err = c.Consumer.Receive(ctx, limit)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leased = slices.Compact(slices.Sorted(slices.Values(append(c.leased, receiptsOf(leases)...))))
	return leases, err
}

func (c *flawedConsumer) Ack(ctx context.Context, receipts []sdk.Receipt) error {
	if c.flaw.ack != nil {
		return c.flaw.ack(ctx, c, receipts)
	}
	return c.Consumer.Ack(ctx, receipts)
}

func (c *flawedConsumer) Release(ctx context.Context, receipts []sdk.Receipt) error {
	if c.flaw.release != nil {
		return c.flaw.release(ctx, c, receipts)
	}
	return c.Consumer.Release(ctx, receipts)
}

func (c *flawedConsumer) Close() error {
	if c.flaw.end != nil {
		c.flaw.end(c)
		return nil
	}
	return c.Consumer.Close()
}

// commitPrefix acknowledges only up to the oldest record that is not finished.
func commitPrefix(ctx context.Context, c *flawedConsumer, receipts []sdk.Receipt) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finished = append(c.finished, receipts...)
	n := 0
	for n < len(c.leased) && slices.Contains(c.finished, c.leased[n]) {
		n++
	}
	prefix := c.leased[:n]
	c.leased = c.leased[n:]
	return c.Consumer.Ack(ctx, prefix)
}

func lendTwice(ctx context.Context, c *flawedConsumer, limit int) ([]sdk.Lease, error) {
	leases, err := c.Consumer.Receive(ctx, limit)
	if err == nil {
		err = c.Consumer.Release(ctx, receiptsOf(leases))
	}
	return leases, err
}

func doNothing(context.Context, *flawedConsumer, []sdk.Receipt) error { return nil }

// verdict stands in for a test, and keeps its first failure.
type verdict struct {
	testing.TB
	failure string
}

func (v *verdict) Errorf(format string, args ...any) {
	if v.failure == "" {
		v.failure = fmt.Sprintf(format, args...)
	}
}

func (v *verdict) Fatalf(format string, args ...any) {
	v.Errorf(format, args...)
	runtime.Goexit()
}

// brokenStore is a flaw, the case that must find it, and what that must say.
type brokenStore struct {
	name, failsCase, says string
	flaw
}

func TestEveryCaseFailsABrokenStore(t *testing.T) {
	var stuck atomic.Pointer[chan struct{}] // closed when a run ends
	flaws := []brokenStore{
		{"forces headers into UTF-8", "EveryFieldSurvives", "Headers", flaw{record: func(r *sdk.Record) {
			for i, h := range r.Headers {
				r.Headers[i].Value = strings.ToValidUTF8(h.Value, "?")
			}
		}}},
		{"keeps milliseconds", "EveryFieldSurvives", "StoredAt", flaw{record: func(r *sdk.Record) { r.StoredAt = r.StoredAt.Truncate(time.Millisecond) }}},
		{"drops the failure", "EveryFieldSurvives", "Failure", flaw{record: func(r *sdk.Record) { r.Failure = nil }}},
		{"trims bodies", "EveryFieldSurvives", "Body", flaw{record: func(r *sdk.Record) { r.Body = bytes.TrimSpace(r.Body) }}},
		{"cuts big bodies", "BigBodiesSurvive", "Body", flaw{record: func(r *sdk.Record) { r.Body = r.Body[:min(len(r.Body), 4<<20)] }}},
		{"ignores the limit", "OldestFirstWithinLimit", "limit", flaw{receive: func(ctx context.Context, c *flawedConsumer, limit int) ([]sdk.Lease, error) {
			return c.Consumer.Receive(ctx, limit+1)
		}}},
		{"ignores MaxBatchBytes", "BatchesEndAtMaxBatchBytes", "MaxBatchBytes", flaw{receive: func(ctx context.Context, c *flawedConsumer, limit int) ([]sdk.Lease, error) {
			first, _ := c.Consumer.Receive(ctx, limit)
			rest, err := c.Consumer.Receive(ctx, limit-len(first))
			return append(first, rest...), err
		}}},
		{"polls", "ReceiveWaitsForARecord", "did not wait", flaw{receive: func(context.Context, *flawedConsumer, int) ([]sdk.Lease, error) { return nil, nil }}},
		{"ignores its context", "CancelledReceiveLeasesNothing", "still waits", flaw{receive: func(_ context.Context, c *flawedConsumer, limit int) ([]sdk.Lease, error) {
			return c.Consumer.Receive(context.Background(), limit)
		}}},
		{"keeps what a cancelled call leased", "CancelledReceiveLeasesNothing", "records queued", flaw{receive: func(ctx context.Context, c *flawedConsumer, limit int) ([]sdk.Lease, error) {
			leases, err := c.Consumer.Receive(ctx, limit)
			if time.Sleep(time.Millisecond); ctx.Err() != nil {
				return nil, ctx.Err()
			}
			return leases, err
		}, append: func(ctx context.Context, s sdk.Store, records []*sdk.Record) []error {
			defer time.Sleep(time.Microsecond)
			return s.Append(ctx, records)
		}}},
		{"never closes a consumer", "CloseEndsAWaitingReceive", "still waits", flaw{end: func(*flawedConsumer) {}}},
		{"forgets a release", "ReleasedRecordsReturnToTheirPlaces", "the oldest", flaw{release: doNothing}},
		{"acknowledges on Close", "CloseReleasesLeases", "the oldest", flaw{end: func(c *flawedConsumer) {
			for _, r := range c.leased {
				_ = c.Consumer.Ack(context.Background(), []sdk.Receipt{r})
			}
		}}},
		{"commits a prefix without saying so", "AcksOutOfOrderSurviveAReopen", "Count", flaw{ack: commitPrefix}},
		{"forgets all when closed", "AcksOutOfOrderSurviveAReopen", "Count", flaw{config: func(c *sdk.StoreConfig) { c.Name = newName() }}},
		{"stores twice", "CompetingConsumersGetEachRecordOnce", "leased twice", flaw{append: func(ctx context.Context, s sdk.Store, records []*sdk.Record) []error {
			s.Append(ctx, records)
			return s.Append(ctx, records)
		}}},
		{"lends what is leased", "ARecordIsLeasedToOneConsumer", "two consumers", flaw{receive: lendTwice}},
		{"reverses a batch", "ConcurrentAppendsKeepTheirOrder", "arrived after", flaw{append: func(ctx context.Context, s sdk.Store, records []*sdk.Record) []error {
			slices.Reverse(records)
			return s.Append(ctx, records)
		}}},
		{"loses a record", "ConcurrentAppendsKeepTheirOrder", "479 of 480", flaw{append: func(ctx context.Context, s sdk.Store, records []*sdk.Record) []error {
			if records[0].ID == "00/0007" {
				return []error{nil}
			}
			return s.Append(ctx, records)
		}}},
		{"folds the case of names", "StoresDoNotMix", "Count", flaw{config: func(c *sdk.StoreConfig) { c.Name = strings.ToLower(c.Name) }}},
		{"gives a derived store its parent's queue", "StoresDoNotMix", "Count", flaw{config: func(c *sdk.StoreConfig) { c.Name = strings.TrimSuffix(c.Name, ".failed") }}},
		{"miscounts", "CountIncludesLeases", "Count", flaw{count: func(d *sdk.Depth) { d.Messages = min(d.Messages, 8) }}},
		{"shows one page", "BrowsePagesAndConsumesNothing", "does not show", flaw{browse: func(p *sdk.Page, _ *error) { p.Next = "" }}},
		{"takes any cursor", "BrowsePagesAndConsumesNothing", "ErrNotFound", flaw{browse: func(_ *sdk.Page, err *error) { *err = nil }}},
		{"has its own error for not found", "FindReturnsTheOldest", "ErrNotFound", flaw{find: func(ctx context.Context, b sdk.Browser, id string) (*sdk.Record, error) {
			if r, err := b.Find(ctx, id); err == nil {
				return r, nil
			}
			return nil, errors.New("not here")
		}}},
		{"stores a repeat", "ARepeatIsNotStoredAndGetsTheFirstNote", "the store holds", flaw{params: []sdk.Param{{Name: sdk.ParamIdempotencyKey}}}},
		{"answers a repeat with its own note", "ARepeatIsNotStoredAndGetsTheFirstNote", "a later note", flaw{
			params: []sdk.Param{{Name: sdk.ParamIdempotencyKey}},
			append: func(ctx context.Context, s sdk.Store, records []*sdk.Record) []error {
				last := len(records) - 1
				_, _, note := records[last].CutIdempotency()
				return append(s.Append(ctx, records[:last]), &sdk.RepeatError{Note: note})
			},
		}},
		{"miscounts its folder", "AnExportIsOfOneMomentAndImportsWhole", "Stores reports", flaw{data: hollowData{}}},
		{"exports no record", "AnExportIsOfOneMomentAndImportsWhole", "Count", flaw{data: hollowData{int64(len(awkwardRecords()) + 4)}}},
		{"leaks a goroutine", "CloseLeavesNoGoroutine", "goroutines outlive", flaw{config: func(*sdk.StoreConfig) {
			go func(end chan struct{}) { <-end }(*stuck.Load())
		}}},
		{"acknowledges only the first", "RandomOperationsMatchAModel", "", flaw{ack: func(ctx context.Context, c *flawedConsumer, receipts []sdk.Receipt) error {
			return c.Consumer.Ack(ctx, receipts[:1])
		}}},
	}
	for _, c := range storeCases {
		tried := false
		for _, f := range slices.Concat(flaws, brokenDeferrers) {
			if f.failsCase != c.name {
				continue
			}
			tried = true
			t.Run(f.name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					end := make(chan struct{})
					stuck.Store(&end)
					defer close(end)
					v := &verdict{TB: t}
					var run sync.WaitGroup
					run.Go(func() { c.run(newRig(v, f.plugin(), StoreOptions{Timeout: 3 * time.Second})) })
					run.Wait()
					if v.failure == "" || !strings.Contains(v.failure, f.says) {
						t.Errorf("%s failed with %q; want a failure that says %q", c.name, v.failure, f.says)
					}
				})
			})
		}
		if !tried {
			t.Errorf("no broken store shows that %s can fail", c.name)
		}
	}
}

func TestAStoreThatCommitsAPrefixPassesIfItSaysSo(t *testing.T) {
	p := flaw{ack: commitPrefix}.plugin()
	p.Capabilities = slices.DeleteFunc(p.Capabilities, func(c sdk.Capability) bool { return c == sdk.CanDefer })
	TestStore(t, p, StoreOptions{CommitsPrefix: true, MaxBody: 64 << 10, Quiet: time.Millisecond})
}

// bare has none of the optional methods.
type bare struct{ sdk.Store }

func TestAStoreWithoutCapabilitiesPasses(t *testing.T) {
	good := memory.Plugin()
	TestStore(t, sdk.Plugin{
		Description: sdk.Description{Name: "bare", Kind: sdk.KindStore, Params: []sdk.Param{{Name: "queue", Required: true}}},
		OpenStore: func(ctx context.Context, c sdk.StoreConfig) (sdk.Store, error) {
			if !c.Derived {
				c.Name = c.Params["queue"]
			}
			s, err := good.OpenStore(ctx, c)
			return bare{s}, err
		},
	}, StoreOptions{
		Params:  func(name string) map[string]string { return map[string]string{"queue": name} },
		MaxBody: 64 << 10, Quiet: time.Millisecond,
	})
}
