package admin_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/memory"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a desk with no processors. Its stores are "orders", "other", "small", which has room for
// two messages, and "log", which like Kafka remembers only how far it is read.
type rig struct {
	*admin.Operator
	t *testing.T
}

// withRig runs a test in virtual time.
func withRig(t *testing.T, test func(t *testing.T, r rig)) {
	synctest.Test(t, func(t *testing.T) {
		plain := memory.Plugin()
		log := memory.Plugin()
		log.Capabilities = []sdk.Capability{sdk.CanCount, sdk.CanBrowse}
		define := func(name string, plugin sdk.Plugin, given map[string]string) store.Definition {
			params, _ := plugin.Resolve(given)
			return store.Definition{Name: name, Plugin: config.Class{Plugin: plugin}, Params: params}
		}
		definitions := []store.Definition{
			define("orders", plain, map[string]string{"max.bytes": "0"}),
			define("other", plain, nil),
			define("small", plain, map[string]string{"max.messages": "2"}),
			define("log", log, nil),
		}
		// Badger cannot run in virtual time.
		onNode := config.Class{Plugin: memory.Plugin()}
		onNode.Name = store.DeferredClass
		onNode.Capabilities = append(onNode.Capabilities, sdk.KeepsData)
		find := func(name string) (config.Class, bool) { return onNode, name == onNode.Name }
		dir, err := datadir.Open(t.TempDir())
		check(t, err)
		defer dir.Close()
		stores, err := openSet(t, dir, store.Config{Stores: definitions, Find: find}, nil, slog.New(slog.DiscardHandler))
		check(t, err)
		defer stores.Close()
		desk := &admin.Operator{Stores: stores, Processors: func() []admin.Processor { return nil }, Settle: func() {}, Track: track.Discard{}}
		desk.Enter = func() (*flow.Env, func()) { return &flow.Env{}, func() {} }
		test(t, rig{desk, t})
	})
}

// put stores a message for each ID, with the ID as its body.
func (r rig) put(name string, failure *sdk.Failure, ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		record := &sdk.Record{ID: id, StoredAt: time.Now(), Body: []byte(id), Failure: failure}
		check(r.t, r.Stores.Move(r.t.Context(), name, record))
	}
}

func (r rig) run(o admin.Order) (adminapi.Progress, error) {
	return r.Run(r.t.Context(), o, func(adminapi.Progress) {})
}

// finish fails unless an order ends well with these counts.
func (r rig) finish(o admin.Order, done, skipped int64) adminapi.Progress {
	r.t.Helper()
	progress, err := r.run(o)
	if err != nil || progress.Done != done || progress.Skipped != skipped {
		r.t.Fatalf("got %+v, %v; want %d done and %d skipped", progress, err, done, skipped)
	}
	return progress
}

// holds fails unless a store has just these messages, and returns them.
func (r rig) holds(name string, ids ...string) []*sdk.Record {
	r.t.Helper()
	page, err := r.Stores.Get(name).Store.(sdk.Browser).Browse(r.t.Context(), "", 100)
	check(r.t, err)
	var got []string
	for _, record := range page.Records {
		got = append(got, record.ID)
	}
	if !slices.Equal(got, ids) {
		r.t.Fatalf("%s holds %q, want %q", name, got, ids)
	}
	return page.Records
}

func TestMovedMessagesKeepTheirOrderAndAReplayBringsThemBack(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("orders", nil, "a", "b", "c")
		r.finish(admin.Order{Verb: admin.Move, Store: "orders", To: "orders.failed"}, 3, 0)
		r.holds("orders")
		parked := r.holds("orders.failed", "a", "b", "c")[0]
		if parked.Failure == nil || parked.Failure.Store != "orders" {
			t.Fatalf("the moved message does not say where it came from: %+v", parked.Failure)
		}

		r.finish(admin.Order{Verb: admin.Replay, Store: "orders.failed"}, 3, 0)
		r.holds("orders.failed")
		back := r.holds("orders", "a", "b", "c")[0]
		if back.Failure != nil || string(back.Body) != "a" {
			t.Errorf("the message came back as %+v", back)
		}
	})
}

func TestOnlyTheNamedMessagesAreTaken(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("orders", nil, "a", "b", "c", "d")
		r.finish(admin.Order{Verb: admin.Remove, Store: "orders", IDs: []string{"d", "b"}}, 2, 0)
		r.holds("orders", "a", "c")
	})
}

func TestARefusedOrderTakesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		order admin.Order
		want  error
	}{
		"no such store":   {admin.Order{Verb: admin.Remove, Store: "order"}, admin.ErrNoStore},
		"no such target":  {admin.Order{Verb: admin.Move, Store: "orders", To: "others"}, admin.ErrNoStore},
		"one ID is wrong": {admin.Order{Verb: admin.Remove, Store: "orders", IDs: []string{"a", "z"}}, sdk.ErrNotFound},
		"behind another":  {admin.Order{Verb: admin.Remove, Store: "log", IDs: []string{"b"}}, admin.ErrConflict},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r rig) {
				r.put("orders", nil, "a", "b")
				r.put("log", nil, "a", "b")
				_, err := r.run(c.order)
				if !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
				r.holds("orders", "a", "b")
				r.holds("log", "a", "b")
			})
		})
	}
}

func TestAMoveKeepsWhatItsTargetRefuses(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("orders", nil, "a", "b", "c", "d")
		progress, err := r.run(admin.Order{Verb: admin.Move, Store: "orders", To: "small"})
		if !errors.Is(err, sdk.ErrFull) || progress.Done != 2 {
			t.Errorf("got %+v, %v; want two moved and a full store", progress, err)
		}
		r.holds("small", "a", "b")
		r.holds("orders", "c", "d")
	})
}

func TestAReplayLeavesWhatHasNowhereToGoAndSaysWhy(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("other", nil, "unparked")
		r.put("other", &sdk.Failure{Store: "gone"}, "orphan")
		r.put("other", &sdk.Failure{Store: "orders"}, "good")
		reasons := r.finish(admin.Order{Verb: admin.Replay, Store: "other"}, 1, 2).Reasons
		if len(reasons) != 2 || !strings.HasPrefix(reasons[0], "unparked: ") || !strings.Contains(reasons[1], `"gone"`) {
			t.Errorf("the reasons are %q", reasons)
		}
		r.holds("other", "unparked", "orphan")
		r.holds("orders", "good")
	})
}

func TestNothingLeavesALogFromBehindAMessageThatStays(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("log", &sdk.Failure{Store: "orders"}, "a")
		r.put("log", nil, "stays")
		r.put("log", &sdk.Failure{Store: "orders"}, "b")
		r.finish(admin.Order{Verb: admin.Replay, Store: "log"}, 1, 2)
		r.holds("log", "stays", "b")
		r.holds("orders", "a")
	})
}

func TestACorrectedBodyLosesTheOldOnesEncodingAndDigests(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		tag := sdk.Header{Name: "X-Tag", Value: "kept"}
		check(t, r.Stores.Move(t.Context(), "other", &sdk.Record{
			ID:      "a",
			Headers: []sdk.Header{{Name: "content-encoding", Value: "gzip"}, {Name: "Content-MD5", Value: "old"}, tag},
			Body:    []byte("wrong"),
			Failure: &sdk.Failure{Store: "orders"},
		}))
		r.finish(admin.Order{Verb: admin.Replay, Store: "other", IDs: []string{"a"}, Correction: &admin.Correction{Body: []byte("right")}}, 1, 0)
		r.holds("other")
		got := r.holds("orders", "a")[0]
		if string(got.Body) != "right" || !slices.Equal(got.Headers, []sdk.Header{tag}) {
			t.Errorf("got the body %q with %v", got.Body, got.Headers)
		}
	})
}

// once returns a progress function that acts when work has begun.
func once(act func()) func(adminapi.Progress) {
	begun := false
	return func(adminapi.Progress) {
		if !begun {
			begun = true
			act()
		}
	}
}

func TestAPurgeSparesWhatArrivesMeanwhile(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("orders", nil, "a", "b")
		_, err := r.Run(t.Context(), admin.Order{Verb: admin.Remove, Store: "orders"}, once(func() {
			time.Sleep(time.Second)
			r.put("orders", nil, "late")
		}))
		check(t, err)
		r.holds("orders", "late")
	})
}

func TestAStoreTakesOneOrderAtATime(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("orders", nil, "a")
		purge := admin.Order{Verb: admin.Remove, Store: "orders"}
		var second error
		var busy []bool
		_, err := r.Run(t.Context(), purge, once(func() {
			_, second = r.run(purge)
			busy = append(busy, r.Busy("orders"), r.Busy("other"))
		}))
		check(t, err)
		busy = append(busy, r.Busy("orders"))
		if !errors.Is(second, admin.ErrConflict) || !slices.Equal(busy, []bool{true, false, false}) {
			t.Errorf("the second order got %v, and busy was %v", second, busy)
		}
	})
}

func TestAnInterruptedMoveLosesAndRepeatsNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		const total = 1000
		r.put("orders", nil, slices.Repeat([]string{"a"}, total)...)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		progress, err := r.Run(ctx, admin.Order{Verb: admin.Move, Store: "orders", To: "other"}, func(p adminapi.Progress) {
			if p.Done > 0 {
				cancel()
			}
		})
		if !errors.Is(err, context.Canceled) || progress.Done == total {
			t.Fatalf("got %+v, %v; want it cut short", progress, err)
		}
		for name, want := range map[string]int64{"other": progress.Done, "orders": total - progress.Done} {
			depth, err := r.Stores.Get(name).Store.(sdk.Counter).Count(t.Context())
			if err != nil || depth.Messages != want {
				t.Errorf("%s holds %d, %v; want %d", name, depth.Messages, err, want)
			}
		}
	})
}

// openSet is what a start does.
func openSet(t *testing.T, dir *datadir.Dir, c store.Config, env store.Enter, logger *slog.Logger) (*store.Set, error) {
	set, err := store.NewSet(dir, c.Find, env, logger)
	if err != nil {
		return nil, err
	}
	if err := set.Change(t.Context(), c, func() {}); err != nil {
		return nil, err
	}
	return set, nil
}
