// Package stores_test holds the bundled stores to all that they have in common.
package stores_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/sdktest"
	"github.com/esb/esb/stores/badger"
	"github.com/esb/esb/stores/memory"
)

var plugins = []sdk.Plugin{badger.Plugin(), memory.Plugin()}

// TestMain makes the test binary a plugin when it runs under a plugin's name.
func TestMain(m *testing.M) {
	for _, p := range plugins {
		if filepath.Base(os.Args[0]) == "esb-store-"+p.Name {
			sdk.Serve(p)
		}
	}
	os.Exit(m.Run())
}

func forEach(t *testing.T, test func(*testing.T, sdk.Plugin)) {
	t.Parallel()
	for _, p := range plugins {
		t.Run(p.Name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestConformance(t *testing.T) {
	forEach(t, func(t *testing.T, p sdk.Plugin) { sdktest.TestStore(t, p, sdktest.StoreOptions{}) })
}

func TestConformanceAcrossTheProcessBoundary(t *testing.T) {
	forEach(t, func(t *testing.T, p sdk.Plugin) {
		self, err := os.Executable()
		path := filepath.Join(t.TempDir(), "esb-store-"+p.Name)
		check(t, errors.Join(err, os.Symlink(self, path)))
		sdktest.TestStoreBinary(t, path, sdktest.StoreOptions{Seed: 1})
	})
}

func open(t *testing.T, p sdk.Plugin, c sdk.StoreConfig) (sdk.Store, sdk.Consumer) {
	t.Helper()
	s, err := p.OpenStore(t.Context(), c)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	consumer, err := s.Consume(t.Context(), sdk.ConsumerConfig{})
	check(t, err)
	return s, consumer
}

// wantResults appends records of some sizes, and expects + for each that is taken and - for ErrFull.
func wantResults(t *testing.T, s sdk.Store, want string, sizes ...int) {
	t.Helper()
	var records []*sdk.Record
	for _, size := range sizes {
		records = append(records, &sdk.Record{ID: "1", Body: make([]byte, size-1)})
	}
	got := ""
	for _, err := range s.Append(t.Context(), records) {
		if errors.Is(err, sdk.ErrFull) {
			got += "-"
		} else {
			check(t, err)
			got += "+"
		}
	}
	if got != want {
		t.Fatalf("appending sizes %v: %s; want %s", sizes, got, want)
	}
}

func leaseOne(t *testing.T, c sdk.Consumer) []sdk.Receipt {
	t.Helper()
	leases, err := c.Receive(t.Context(), 1)
	check(t, err)
	return []sdk.Receipt{leases[0].Receipt}
}

func TestLimitsAreExactAlsoAfterAReopen(t *testing.T) {
	forEach(t, func(t *testing.T, p sdk.Plugin) {
		config := sdk.StoreConfig{Name: "orders", Dir: t.TempDir(), Params: sdk.Params{"max.messages": "3", "max.bytes": "1KiB"}}
		s, c := open(t, p, config)
		wantResults(t, s, "-++-", 1025, 500, 400, 125)
		first := leaseOne(t, c)
		wantResults(t, s, "-", 125)
		check(t, errors.Join(c.Ack(t.Context(), first), s.Close()))

		s, c = open(t, p, config)
		wantResults(t, s, "-+-", 625, 624, 1)
		check(t, c.Ack(t.Context(), leaseOne(t, c)))
		wantResults(t, s, "++-", 1, 1, 1)
		check(t, s.Close())

		s, _ = open(t, p, config)
		wantResults(t, s, "-", 1)
		config.Name, config.Derived = "orders.failed", true
		s, _ = open(t, p, config)
		wantResults(t, s, "++++", 2000, 1, 1, 1)
	})
}

func TestANegativeLimitIsInvalid(t *testing.T) {
	forEach(t, func(t *testing.T, p sdk.Plugin) {
		if f := p.Check(sdk.Params{"max.messages": "-1"}); len(f) != 1 || f[0].Code != sdk.Invalid || !strings.Contains(f[0].Message, "0 for no limit") {
			t.Errorf("findings: %+v", f)
		}
	})
}

func TestMemoryIsBoundedByDefaultAndClaimsNoDurability(t *testing.T) {
	p := memory.Plugin()
	params, _ := p.Resolve(nil)
	s, _ := open(t, p, sdk.StoreConfig{Params: params})
	results := s.Append(t.Context(), slices.Repeat([]*sdk.Record{{Body: make([]byte, 1<<20)}}, 257))
	if err := errors.Join(results[:256]...); err != nil || !errors.Is(results[256], sdk.ErrFull) || slices.Contains(p.Capabilities, sdk.Durable) {
		t.Errorf("256 MiB: %v; one more: %v; capabilities: %v", err, results[256], p.Capabilities)
	}
}

func TestAStoreOpenedTwiceIsOneQueue(t *testing.T) {
	forEach(t, func(t *testing.T, p sdk.Plugin) {
		config := sdk.StoreConfig{Dir: t.TempDir()}
		old, oldConsumer := open(t, p, config)
		wantResults(t, old, "++", 1, 2)
		first := leaseOne(t, oldConsumer)
		config.Params = sdk.Params{"max.messages": "3"}
		s, c := open(t, p, config)
		wantResults(t, s, "+-", 3, 4)
		second := leaseOne(t, c)
		if err := c.Ack(t.Context(), slices.Concat(second, first)); err == nil {
			t.Error("a consumer acknowledged another's lease")
		}
		check(t, old.Close())
		if err := oldConsumer.Ack(t.Context(), first); err == nil {
			t.Error("a closed consumer acknowledged")
		}
		if err := old.Append(t.Context(), []*sdk.Record{{}})[0]; !errors.Is(err, sdk.ErrUnavailable) {
			t.Errorf("Append after Close: %v", err)
		}
		if again := leaseOne(t, c); !slices.Equal(again, first) {
			t.Errorf("leased %v; want %v, which the Close released", again, first)
		}
		check(t, c.Ack(t.Context(), slices.Concat(second, first)))
	})
}

func TestAttemptsCountAgainstMaxBytesAndAreNeverRefusedForIt(t *testing.T) {
	forEach(t, func(t *testing.T, p sdk.Plugin) {
		s, c := open(t, p, sdk.StoreConfig{Dir: t.TempDir(), Params: sdk.Params{"max.bytes": "1000"}})
		wantResults(t, s, "++", 500, 100)
		first := leaseOne(t, c)
		long := sdk.LeaseAttempts{Receipt: first[0], Attempts: strings.Repeat("a", 2000)}
		check(t, c.(sdk.DeferringConsumer).SaveAttempts(t.Context(), []sdk.LeaseAttempts{long}))
		wantResults(t, s, "-", 1)
		check(t, c.(sdk.DeferringConsumer).Defer(t.Context(), []sdk.Deferral{{LeaseAttempts: long}}))
		wantResults(t, s, "-", 1)
		due, err := s.Consume(t.Context(), sdk.ConsumerConfig{Takes: sdk.TakesDue})
		check(t, err)
		check(t, due.Ack(t.Context(), leaseOne(t, due)))
		wantResults(t, s, "-+", 901, 900)
	})
}

func TestAWrongDeferralIsRefusedAndChangesNothing(t *testing.T) {
	forEach(t, func(t *testing.T, p sdk.Plugin) {
		s, c := open(t, p, sdk.StoreConfig{Dir: t.TempDir()})
		wantResults(t, s, "+", 1)
		lease := leaseOne(t, c)[0]
		deferLeases := func(c sdk.Consumer, receipts ...sdk.Receipt) error {
			deferrals := make([]sdk.Deferral, len(receipts))
			for i, r := range receipts {
				deferrals[i].Receipt = r
			}
			return c.(sdk.DeferringConsumer).Defer(t.Context(), deferrals)
		}
		_, unknownTakes := s.Consume(t.Context(), sdk.ConsumerConfig{Takes: "newest"})
		long := sdk.LeaseAttempts{Receipt: lease, Attempts: strings.Repeat("a", sdk.MaxAttemptsBytes+1)}
		for says, err := range map[string]error{
			"save attempts: a record's attempts": c.(sdk.DeferringConsumer).SaveAttempts(t.Context(), []sdk.LeaseAttempts{long}),
			"defer: a record's attempts":         c.(sdk.DeferringConsumer).Defer(t.Context(), []sdk.Deferral{{LeaseAttempts: long}}),
			"twice":                              deferLeases(c, lease, lease),
			"not a lease":                        deferLeases(c, lease, lease+1),
			"at most 256":                        s.(sdk.Deferrer).AppendDeferred(t.Context(), make([]sdk.DeferredRecord, sdk.MaxDeferrals+1)),
			`"newest"`:                           unknownTakes,
		} {
			if err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("got %v; want an error that says %s", err, says)
			}
		}
		check(t, c.Ack(t.Context(), []sdk.Receipt{lease}))
	})
}

// appendDue adds deferred records with no wait, whose IDs count from 0.
func appendDue(t *testing.T, s sdk.Store, n int, key func(int) string) {
	t.Helper()
	records := make([]sdk.DeferredRecord, n)
	for i := range records {
		records[i] = sdk.DeferredRecord{Record: &sdk.Record{ID: strconv.Itoa(i)}, Wait: sdk.Wait{Key: key(i)}}
	}
	check(t, s.(sdk.Deferrer).AppendDeferred(t.Context(), records))
}

// The conformance suite also passes a store that lends them one by one.
func TestTheDueRecordsOfAKeyAreLentAsOneRun(t *testing.T) {
	forEach(t, func(t *testing.T, p sdk.Plugin) {
		s, _ := open(t, p, sdk.StoreConfig{Dir: t.TempDir()})
		appendDue(t, s, 20, func(int) string { return "k" })
		c, err := s.Consume(t.Context(), sdk.ConsumerConfig{Takes: sdk.TakesDueRuns})
		check(t, err)
		if leases, err := c.Receive(t.Context(), 12); len(leases) != 12 {
			t.Errorf("%d records were lent: %v", len(leases), err)
		}
	})
}

func TestAnOperatorAndAProcessorAtOnceTakeEachDeferredRecordOnce(t *testing.T) {
	forEach(t, func(t *testing.T, p sdk.Plugin) {
		const records = 60
		s, _ := open(t, p, sdk.StoreConfig{Dir: t.TempDir()})
		appendDue(t, s, records, func(i int) string { return strconv.Itoa(i % 7) })
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var mu sync.Mutex
		taken := map[string]int{}
		var consumers sync.WaitGroup
		for _, takes := range []sdk.Takes{sdk.TakesDueRuns, sdk.TakesDeferred} {
			c, err := s.Consume(ctx, sdk.ConsumerConfig{Takes: takes})
			check(t, err)
			// Each round acknowledges one record, and gives the others back.
			round := func() error {
				leases, err := c.Receive(ctx, 3)
				if err != nil {
					return err
				}
				var receipts []sdk.Receipt
				for _, l := range leases {
					receipts = append(receipts, l.Receipt)
				}
				err = errors.Join(c.Ack(t.Context(), receipts[:1]), c.Release(t.Context(), receipts[1:]))
				mu.Lock()
				defer mu.Unlock()
				taken[leases[0].Record.ID]++
				if taken[leases[0].Record.ID] > 1 {
					t.Errorf("record %s was taken twice", leases[0].Record.ID)
				}
				if len(taken) == records {
					cancel()
				}
				return err
			}
			consumers.Go(func() {
				defer cancel()
				for ctx.Err() == nil {
					if err := round(); err != nil && !errors.Is(err, context.Canceled) {
						t.Error(err)
						return
					}
				}
			})
		}
		consumers.Wait()
		if depth, err := s.(sdk.Counter).Count(t.Context()); err != nil || depth != (sdk.Depth{TellsFull: true}) {
			t.Errorf("the depth is %+v: %v", depth, err)
		}
	})
}

func TestAStoreSaysThatItIsFullUntilItHasRoom(t *testing.T) {
	forEach(t, func(t *testing.T, p sdk.Plugin) {
		s, c := open(t, p, sdk.StoreConfig{Name: "orders", Dir: t.TempDir(), Params: sdk.Params{"max.messages": "3", "max.bytes": "1KiB"}})
		wantFull := func(limit string) {
			t.Helper()
			depth, err := s.(sdk.Counter).Count(t.Context())
			if err != nil || !depth.TellsFull || (depth.Full == "") != (limit == "") || !strings.Contains(depth.Full, limit) {
				t.Errorf("got %+v, %v; want it full by %q", depth, err, limit)
			}
		}
		wantResults(t, s, "+++", 100, 100, 100)
		wantFull("max.messages")
		check(t, c.Ack(t.Context(), leaseOne(t, c)))
		wantFull("")

		// No room would be enough for the first of these.
		wantResults(t, s, "-", 2000)
		wantFull("")
		wantResults(t, s, "-", 900)
		wantFull("max.bytes")
		check(t, c.Ack(t.Context(), leaseOne(t, c)))
		wantFull("")

		wantResults(t, s, "+", 900)
		wantFull("max.bytes")
	})
}
