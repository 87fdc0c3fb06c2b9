package store_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

type openStore = func(context.Context, sdk.StoreConfig) (sdk.Store, error)

// upgrade installs another version of the class "broker".
func (s *site) upgrade(open openStore) {
	class := s.classes["broker"]
	class.Revision += 100
	class.OpenStore = open
	s.classes["broker"] = class
}

// wrapOpen has each opening of a "broker" store first call a function, which may refuse it.
func (s *site) wrapOpen(before func() error) {
	open := s.classes["broker"].OpenStore
	s.upgrade(func(ctx context.Context, c sdk.StoreConfig) (sdk.Store, error) {
		if err := before(); err != nil {
			return nil, err
		}
		return open(ctx, c)
	})
}

func hang(ctx context.Context, _ sdk.StoreConfig) (sdk.Store, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func (s *site) wantDepth(name string, want int64) {
	s.t.Helper()
	depth, err := s.Get(name).Store.(sdk.Counter).Count(s.t.Context())
	if err != nil || depth.Messages != want {
		s.t.Errorf("%s holds %d messages, want %d: %v", name, depth.Messages, want, err)
	}
}

func TestAnUpgradeThatHangsRefusesWritesInTimeAndGivesWayToTheOldVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		var events []string
		s.wrapOpen(func() error {
			events = append(events, "the old version opens")
			return nil
		})
		s.start("orders broker")
		s.fill("orders", 3)
		s.upgrade(hang)

		began := time.Now()
		changed := make(chan error)
		go func() {
			changed <- s.Change(t.Context(), s.config("orders broker"), func() { events = append(events, "the new version ends") })
		}()
		synctest.Wait()
		err := s.Move(t.Context(), "orders", &sdk.Record{ID: "refused"})
		if _, away := s.Refused("orders"); !errors.Is(err, sdk.ErrUnavailable) || time.Since(began) != store.WriteTimeout || away != 1 {
			t.Errorf("after %v, a write got %v, and %d count as refused", time.Since(began), err, away)
		}
		wantError(t, <-changed, "did not open within 30s")
		if !slices.Equal(events, []string{"the old version opens", "the new version ends", "the old version opens"}) {
			t.Errorf("got %q", events)
		}
		s.fill("orders", 1)
		s.wantDepth("orders", 4)
	})
}

func TestAStoreThatDoesNotOpenAgainIsAwayUntilItDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		var locked atomic.Bool
		s.wrapOpen(func() error {
			if locked.Load() {
				return errors.New("its files are locked")
			}
			return nil
		})
		s.start("orders broker")
		s.fill("orders", 3)
		locked.Store(true)
		s.upgrade(failToOpen)
		if s.Change(t.Context(), s.config("orders broker"), func() {}) == nil {
			t.Fatal("the change was accepted")
		}
		time.Sleep(time.Minute)
		err := s.Move(t.Context(), "orders", &sdk.Record{ID: "refused"})
		if !errors.Is(err, sdk.ErrUnavailable) || !strings.Contains(err.Error(), "its files are locked") {
			t.Errorf("a write got %v", err)
		}

		locked.Store(false)
		time.Sleep(time.Minute)
		s.fill("orders", 1)
		s.wantDepth("orders", 4)
	})
}

func TestAnInboundEndpointsFailStoreIsKeptApartFromAStoreWithItsName(t *testing.T) {
	s := newSite(t)
	s.start()
	c := s.config("in broker url=store")
	c.Inbounds = []store.Definition{{Name: "in", Plugin: s.classes["broker"], Params: sdk.Params{"url": "inbound"}, Inbound: true}}
	check(t, s.Change(t.Context(), c, func() {}))
	check(t, s.ParkInbound(t.Context(), "in", &sdk.Record{ID: "parked"}))
	if !strings.Contains(s.read("stores.json"), `"in (inbound)"`) {
		t.Errorf("the stored form has changed: %s", s.read("stores.json"))
	}

	check(t, s.Close())
	var err error
	s.Set, err = openSet(t, s.dir, c, nil, s.logger())
	check(t, err)
	s.lists("in=0 in.failed=1")
	if url := s.Get("in.failed").Params["url"]; url != "inbound" {
		t.Errorf("the fail store is on %q", url)
	}
}

// warningStore is empty, and has more to say than its count.
type warningStore struct{ sdk.Store }

func (warningStore) Count(context.Context) (sdk.Depth, error) {
	return sdk.Depth{Warning: "it can lose messages", BrowsingDisturbs: true}, nil
}

func TestAnEmptyStoreGoesOnceUnconfiguredWhateverElseItsDepthSays(t *testing.T) {
	s := newSite(t)
	open := s.classes["broker"].OpenStore
	s.upgrade(func(ctx context.Context, c sdk.StoreConfig) (sdk.Store, error) {
		opened, err := open(ctx, c)
		return warningStore{opened}, err
	})
	s.start("orders broker")
	s.reload()
	s.lists("")
}
