package store_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

func withOpenStore(class config.Class, open func(context.Context, sdk.StoreConfig) (sdk.Store, error)) config.Class {
	class.OpenStore = open
	return class
}

// tryDefer defers leases under the key "a", each after one failure.
func (r reader) tryDefer(wait time.Duration, leases ...sdk.Lease) error {
	var deferrals []sdk.Deferral
	for _, lease := range leases {
		attempts := sdk.LeaseAttempts{Receipt: lease.Receipt, Attempts: afterFailures(1)}
		deferrals = append(deferrals, sdk.Deferral{LeaseAttempts: attempts, Wait: sdk.Wait{For: wait, Key: "a"}})
	}
	return r.Defer(r.t.Context(), deferrals)
}

// deferOne leaves "orders0" deferred, and due.
func (s *site) deferOne() {
	s.t.Helper()
	s.fill("orders", 1)
	r := s.reader("orders", sdk.TakesQueued)
	check(s.t, r.tryDefer(0, r.take("orders0")...))
	check(s.t, r.Close())
}

func (s *site) wantDeferredKeys(name, key string, want bool) {
	s.t.Helper()
	got, err := s.Deferred(name).HasDeferred(s.t.Context(), []string{key})
	if err != nil || !slices.Equal(got, []bool{want}) {
		s.t.Fatalf("HasDeferred(%q) gave %v, %v", key, got, err)
	}
}

// wantDue fails unless "orders0" is still there for the processor of "orders".
func (s *site) wantDue() {
	s.t.Helper()
	s.lists("orders=0 orders.deferred=1")
	s.wantDeferredKeys("orders", "a", true)
	due := s.reader("orders", sdk.TakesDue)
	wantTries(s.t, due.take("orders0")[0].Record, 1)
	check(s.t, due.Close())
}

func TestABrokersDeferredMessagesWaitOnTheNode(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker")
	s.fill("orders", 2)
	due := s.reader("orders", sdk.TakesDue)
	arrived := make(chan []sdk.Lease)
	go func() {
		leases, _ := due.Receive(t.Context(), 10)
		arrived <- leases
	}()
	queued := s.reader("orders", sdk.TakesQueued)
	leases := queued.take("orders0", "orders1")
	queued.fail(leases[0], 1)
	check(t, queued.tryDefer(0, leases[0]))
	check(t, queued.tryDefer(time.Hour, leases[1]))
	s.lists("orders=0 orders.deferred=2")
	s.attemptFiles(0)
	s.wantDeferredKeys("orders", "a", true)
	s.wantDeferredKeys("orders", "b", false)

	first := <-arrived
	if len(first) != 1 || first[0].Record.ID != "orders0" {
		t.Fatalf("the due messages are %v", first)
	}
	due.fail(first[0], 2)
	check(t, due.Release(t.Context(), []sdk.Receipt{first[0].Receipt}))
	again := due.take("orders0")[0]
	wantTries(t, again.Record, 2)
	check(t, due.tryDefer(0, again))
	due.ack(due.take("orders0")[0])
	depth, err := s.Deferred("orders").Count(t.Context())
	if err != nil || depth.Deferred != 1 || time.Until(depth.NextDue) < 30*time.Minute {
		t.Errorf("got %+v, %v", depth, err)
	}
	if n := strings.Count(s.log(), "wait on this node's disk"); n != 1 {
		t.Errorf("the log says so %d times", n)
	}
	if err := s.Move(t.Context(), "orders.deferred", &sdk.Record{ID: "stray"}); !errors.Is(err, store.ErrOnlyDeferred) {
		t.Errorf("a write gave %v", err)
	}
	const entry = `"name": "orders.deferred", "class": "badger", "deferredOf": "orders"`
	if catalogue := strings.Join(strings.Fields(s.read(datadir.StoresFile)), " "); !strings.Contains(catalogue, entry) {
		t.Errorf("the catalogue is %s", catalogue)
	}
}

func TestClosingEndsTheWaitForAFirstDeferredMessage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker")
	due := s.reader("orders", sdk.TakesDue)
	go due.Close()
	if leases, err := due.Receive(t.Context(), 1); err == nil {
		t.Errorf("got %v", leases)
	}
}

func TestDeferredMessagesOutlastStartsReloadsAndUpgrades(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker")
	s.deferOne()
	s.start("orders broker")
	s.wantDue()
	s.reload("orders broker url=elsewhere")
	s.wantDue()

	upgraded := s.classes["badger"]
	upgraded.Revision += 10
	s.classes["badger"] = upgraded
	if got := s.Disturbed(s.config("orders broker url=elsewhere")); !slices.Equal(got, []string{"orders.deferred"}) {
		t.Errorf("an upgrade disturbs %q", got)
	}
	s.reload("orders broker url=elsewhere")
	s.wantDue()

	s.stop()
	check(t, os.Remove(s.file(datadir.StoresFile)))
	s.write("accept-loss", "")
	s.start("orders broker")
	s.wantDue()

	s.stop()
	check(t, os.RemoveAll(s.file("stores/badger")))
	wantError(t, s.try("orders broker"), "stores/badger is missing")
}

func TestDeferredMessagesThatNoProcessorWouldGetAreListedAsLeftOver(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker")
	s.deferOne()
	for i, c := range [][2]string{{"renamed broker", "renamed=0"}, {"orders badger", "orders=0"}} {
		s.reload(c[0])
		s.lists(c[1] + " [orders.deferred=1]")
		s.start(c[0])
		s.lists(c[1] + " [orders.deferred=1]")
		const warning = "and holds messages; `esb store move` takes them\" store=orders.deferred"
		if n := strings.Count(s.log(), warning); n != 2*(i+1) {
			t.Errorf("%d warnings:\n%s", n, s.log())
		}
		s.reload("orders broker")
		s.wantDue()
	}
}

func TestAStoreThatOnceHadTheNameIsNotTakenOverSilently(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker", "orders.deferred badger")
	if s.config("orders broker", "orders.deferred badger").DefersOnNode()["orders"] {
		t.Error("messages would be deferred to a configured store")
	}
	s.fill("orders.deferred", 1)
	s.reload("orders broker")
	if !strings.Contains(s.log(), "which no processor delivers") {
		t.Errorf("the log is %s", s.log())
	}
}

func TestNoMessageOvertakesDeferredOnesThatAreOutOfReach(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start("orders broker")
	s.deferOne()
	open := s.classes["badger"].OpenStore
	broken := true
	s.classes["badger"] = withOpenStore(s.classes["badger"], func(ctx context.Context, c sdk.StoreConfig) (sdk.Store, error) {
		if broken {
			return failToOpen(ctx, c)
		}
		return open(ctx, c)
	})
	s.start("orders broker")
	_, err := s.Deferred("orders").HasDeferred(t.Context(), []string{"a"})
	wantError(t, err, "broken")
	_, err = s.Deferred("orders").Count(t.Context())
	wantError(t, err, "broken")
	_, err = s.Get("orders").Consume(t.Context(), sdk.ConsumerConfig{Takes: sdk.TakesDue})
	wantError(t, err, "broken")
	broken = false
	s.wantDeferredKeys("orders", "a", true)
	s.wantDue()
}

func TestAMessageThatCannotBeDeferredStaysOnItsBrokerWithItsCount(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.classes["badger"] = withOpenStore(s.classes["badger"], failToOpen)
	s.start("orders broker")
	s.fill("orders", 1)
	r := s.reader("orders", sdk.TakesQueued)
	wantError(t, r.tryDefer(0, r.take("orders0")...), "broken")
	check(t, r.Close())
	wantTries(t, s.reader("orders", sdk.TakesQueued).take("orders0")[0].Record, 1)
}

// filling is a Badger store whose second write finds no room.
type filling struct {
	sdk.Store
	sdk.Counter
	sdk.Deferrer
	writes int
}

func (f *filling) AppendDeferred(ctx context.Context, records []sdk.DeferredRecord) error {
	if f.writes++; f.writes == 2 {
		return sdk.ErrFull
	}
	return f.Deferrer.AppendDeferred(ctx, records)
}

func TestLargeMessagesAreDeferredOnceThoughTheDiskFillsBetweenThem(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	open := s.classes["badger"].OpenStore
	s.classes["badger"] = withOpenStore(s.classes["badger"], func(ctx context.Context, c sdk.StoreConfig) (sdk.Store, error) {
		o, err := open(ctx, c)
		check(t, err)
		return &filling{Store: o, Counter: o.(sdk.Counter), Deferrer: o.(sdk.Deferrer)}, nil
	})
	s.start("orders broker")
	check(t, s.Move(t.Context(), "orders", &sdk.Record{ID: "large", Body: make([]byte, sdk.MaxBatchBytes)}))
	s.fill("orders", 1)
	r := s.reader("orders", sdk.TakesQueued)
	leases := r.take("large", "orders0")
	if err := r.tryDefer(0, leases...); !errors.Is(err, sdk.ErrFull) {
		t.Fatalf("got %v, want a full store", err)
	}
	s.lists("orders=2 orders.deferred=1")
	check(t, r.tryDefer(0, leases...))
	s.lists("orders=0 orders.deferred=2")
}

func TestALeasesExpiryAndDamageAreDeferredWithIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	expires := time.Now().Add(time.Hour)
	open := s.classes["broker"].OpenStore
	s.classes["broker"] = withOpenStore(s.classes["broker"], func(ctx context.Context, c sdk.StoreConfig) (sdk.Store, error) {
		o, err := open(ctx, c)
		return altered{o, func(l *sdk.Lease) {
			l.Expires = expires
			l.Unreadable = errors.New("garbled")
		}}, err
	})
	s.start("orders broker")
	s.deferOne()
	s.start("orders broker")
	lease := s.reader("orders", sdk.TakesDue).take("orders0")[0]
	if !lease.Expires.Equal(expires) || !message.IsDamaged(lease.Record) || lease.Record.Failure.Store != "orders" {
		t.Errorf("got %+v with %+v", lease, lease.Record)
	}
	stored, err := s.Get("orders.deferred").Browser.Find(t.Context(), "orders0")
	check(t, err)
	kept := sdk.Property{Scope: "esb", Name: "expires", Value: expires.UTC().Format(time.RFC3339Nano)}
	if !slices.Contains(stored.Properties, kept) || slices.Contains(lease.Record.Properties, kept) {
		t.Errorf("the store has %v, and the lease %v", stored.Properties, lease.Record.Properties)
	}
}
