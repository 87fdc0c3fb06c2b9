package host

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

var deferringPlugin = sdk.Plugin{
	Description: sdk.Description{Name: "deferring", Kind: sdk.KindStore, Version: "1", Capabilities: []sdk.Capability{sdk.CanDefer}},
	OpenStore: func(ctx context.Context, config sdk.StoreConfig) (sdk.Store, error) {
		opened, err := openShelf(ctx, config)
		if s, ok := opened.(*shelf); ok {
			return deferringShelf{s}, nil
		}
		return opened, err
	},
}

// deferringShelf defers nothing. It stores an account of each call, which Find returns.
type deferringShelf struct{ *shelf }

type deferringConsumer struct{ *shelfConsumer }

func (s *shelf) note(ctx context.Context, call string, args any) error {
	return errors.Join(s.Append(ctx, []*sdk.Record{{ID: call, Body: fmt.Append(nil, args)}})...)
}

func (s deferringShelf) AppendDeferred(ctx context.Context, records []sdk.DeferredRecord) error {
	var waits []sdk.Wait
	for _, r := range records {
		if err := s.Append(ctx, []*sdk.Record{r.Record})[0]; err != nil {
			return err
		}
		waits = append(waits, r.Wait)
	}
	return s.note(ctx, "AppendDeferred", waits)
}

func (s deferringShelf) HasDeferred(_ context.Context, keys []string) (has []bool, err error) {
	for _, key := range keys {
		if key != "miscount" {
			has = append(has, key == "stuck")
		}
	}
	return has, nil
}

func (s deferringShelf) Count(context.Context) (sdk.Depth, error) {
	due, err := time.Parse(time.RFC3339, s.config.Params["due"])
	return sdk.Depth{Messages: 3, Deferred: 2, NextDue: due}, err
}

func (s deferringShelf) Consume(ctx context.Context, config sdk.ConsumerConfig) (sdk.Consumer, error) {
	c, err := s.shelf.Consume(ctx, config)
	if err != nil || config.Name == "bare" {
		return c, err
	}
	if config.Takes != sdk.TakesQueued {
		err = s.note(ctx, "Takes", config.Takes)
	}
	return deferringConsumer{c.(*shelfConsumer)}, err
}

func (c deferringConsumer) SaveAttempts(ctx context.Context, attempts []sdk.LeaseAttempts) error {
	return c.change(ctx, "SaveAttempts", attempts[0].Attempts, attempts)
}

func (c deferringConsumer) Defer(ctx context.Context, deferrals []sdk.Deferral) error {
	return c.change(ctx, "Defer", deferrals[0].Attempts, deferrals)
}

func (c deferringConsumer) change(ctx context.Context, call, attempts string, args any) error {
	switch attempts {
	case "full":
		return fmt.Errorf("no room: %w", sdk.ErrFull)
	case "linger":
		c.shelf.config.Logger.Info("blocked")
		<-ctx.Done()
		time.Sleep(50 * time.Millisecond)
	}
	return c.note(ctx, call, args)
}

func openDeferringStore(t testing.TB, params sdk.Params) (store, *transcript) {
	t.Helper()
	p, log := bundledPlugin(t, deferringPlugin.Description)
	return open(t, p, sdk.StoreConfig{Params: params}), log
}

func wantNote(t *testing.T, s store, call string, args any) {
	t.Helper()
	if got, want := find(t, s, call), fmt.Sprint(args); got != want {
		t.Errorf("%s got %q, want %q", call, got, want)
	}
}

func TestDeferralsCrossUnchanged(t *testing.T) {
	s, _ := openDeferringStore(t, nil)
	waits := []sdk.Wait{{For: math.MaxInt64, Key: "k1"}, {}}
	record := typical("a").WithAttempts("1\xff")
	must(t, s.AppendDeferred(t.Context(), []sdk.DeferredRecord{{Record: record, Wait: waits[0]}, {Record: typical("b"), Wait: waits[1]}}))
	wantNote(t, s, "AppendDeferred", waits)
	if got, err := s.Find(t.Context(), "a"); err != nil || !reflect.DeepEqual(got, record) {
		t.Errorf("the record arrived as %+v, %v", got, err)
	}

	c, err := s.Consume(t.Context(), sdk.ConsumerConfig{Takes: sdk.TakesDue})
	must(t, err)
	wantNote(t, s, "Takes", sdk.TakesDue)
	attempts := []sdk.LeaseAttempts{{Receipt: math.MaxUint64, Attempts: "2\xff"}, {Receipt: 1}}
	must(t, c.(sdk.DeferringConsumer).SaveAttempts(t.Context(), attempts))
	wantNote(t, s, "SaveAttempts", attempts)
	deferrals := []sdk.Deferral{{LeaseAttempts: attempts[0], Wait: waits[0]}, {LeaseAttempts: attempts[1], Wait: waits[1]}}
	must(t, c.(sdk.DeferringConsumer).Defer(t.Context(), deferrals))
	wantNote(t, s, "Defer", deferrals)

	if has, err := s.HasDeferred(t.Context(), []string{"free", "stuck", ""}); err != nil || !slices.Equal(has, []bool{false, true, false}) {
		t.Errorf("HasDeferred = %v, %v", has, err)
	}
	_, err = s.HasDeferred(t.Context(), []string{"stuck", "miscount"})
	wantText(t, err, "1 answers for 2 keys")
}

func TestDeferredDepthCrossesHoweverFarOffItIsDue(t *testing.T) {
	p, _ := bundledPlugin(t, deferringPlugin.Description)
	for due, want := range map[string]string{
		"0001-01-01T00:00:00Z": "0001-01-01T00:00:00Z",
		"2030-01-02T03:04:05Z": "2030-01-02T03:04:05Z",
		"2300-01-01T00:00:00Z": "2262-04-11T23:47:16Z",
	} {
		depth, err := open(t, p, sdk.StoreConfig{Params: sdk.Params{"due": due}}).Count(t.Context())
		if err != nil || depth.Deferred != 2 || depth.NextDue.UTC().Format(time.RFC3339) != want {
			t.Errorf("due at %s: got %+v, %v", due, depth, err)
		}
	}
}

func TestFullStoreLeavesItsConsumerAndLeases(t *testing.T) {
	s, _ := openDeferringStore(t, nil)
	wantIs(t, s.AppendDeferred(t.Context(), []sdk.DeferredRecord{{Record: typical("full")}}), sdk.ErrFull)
	must(t, put(t.Context(), s, "a", "b"))
	c := consume(t, s, "").(*consumer)
	receipts := take(t, c, "a")
	full := sdk.LeaseAttempts{Receipt: receipts[0], Attempts: "full"}
	wantIs(t, c.SaveAttempts(t.Context(), []sdk.LeaseAttempts{full}), sdk.ErrFull)
	wantIs(t, c.Defer(t.Context(), []sdk.Deferral{{LeaseAttempts: full}}), sdk.ErrFull)

	take(t, consume(t, s, "other"), "b")
	must(t, c.Ack(t.Context(), receipts))
	must(t, c.leased.Err())
}

func TestAckWaitsForADeferWhoseCallerHasLeft(t *testing.T) {
	s, log := openDeferringStore(t, nil)
	c := consume(t, s, "").(*consumer)
	deferrals := []sdk.Deferral{{LeaseAttempts: sdk.LeaseAttempts{Attempts: "linger"}}}
	ctx, cancel := context.WithCancel(t.Context())
	wait := inBackground(t, func() error { return c.Defer(ctx, deferrals) })
	log.await(t, "msg=blocked")
	cancel()
	wantIs(t, wait(), context.Canceled)
	must(t, c.Ack(t.Context(), nil))
	wantNote(t, s, "Defer", deferrals)
}

func TestPluginThatDeclaresDeferringAndLacksItIsRefused(t *testing.T) {
	p, _ := bundledPlugin(t, deferringPlugin.Description)
	_, err := p.OpenStore(t.Context(), sdk.StoreConfig{Params: sdk.Params{"bare": "true"}})
	wantText(t, err, `declares the capability "defer", but its store is no sdk.Deferrer`)
	_, err = open(t, p, sdk.StoreConfig{}).Consume(t.Context(), sdk.ConsumerConfig{Name: "bare"})
	wantText(t, err, `declares the capability "defer", but its consumer is no sdk.DeferringConsumer`)
}

func TestStoreThatCannotDeferNeverLendsItsQueueAsDue(t *testing.T) {
	s, _ := openShelfStore(t, nil)
	must(t, put(t.Context(), s, "a"))
	_, err := s.Consume(t.Context(), sdk.ConsumerConfig{Takes: sdk.TakesDue})
	wantIs(t, err, errors.ErrUnsupported)
	_, err = s.HasDeferred(t.Context(), []string{"k"})
	wantText(t, err, "does not have that capability")

	c := consume(t, s, "").(*consumer)
	receipts := take(t, c, "a")
	wantIs(t, c.SaveAttempts(t.Context(), []sdk.LeaseAttempts{{Receipt: receipts[0]}}), errors.ErrUnsupported)
	must(t, c.Ack(t.Context(), receipts))
}

func BenchmarkHasDeferred(b *testing.B) {
	s, _ := openDeferringStore(b, nil)
	keys := slices.Repeat([]string{"0123456789abcdef0123456789abcdef"}, 64)
	for b.Loop() {
		_, err := s.HasDeferred(b.Context(), keys)
		must(b, err)
	}
}
