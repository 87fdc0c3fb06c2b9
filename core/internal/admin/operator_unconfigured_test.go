package admin_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/memory"
)

// withRenamed puts "a" and "b" in the queue "first" of a broker's store "orders". It then replaces
// that store by "sales", which reads the given queue.
func withRenamed(t *testing.T, queue string, test func(t *testing.T, r rig)) {
	synctest.Test(t, func(t *testing.T) {
		broker := config.Class{Plugin: memory.Plugin()}
		broker.Capabilities = append(broker.Capabilities, sdk.Durable)
		open := broker.OpenStore
		broker.OpenStore = func(ctx context.Context, c sdk.StoreConfig) (sdk.Store, error) {
			if !c.Derived {
				c.Name = c.Params["queue"]
			}
			return open(ctx, c)
		}
		config := func(name, queue string) store.Config {
			return store.Config{
				Stores: []store.Definition{{Name: name, Plugin: broker, Params: sdk.Params{"queue": queue}}},
				Find:   func(string) (config.Class, bool) { return broker, true },
			}
		}
		dir, err := datadir.Open(t.TempDir())
		check(t, err)
		defer dir.Close()
		stores, err := openSet(t, dir, config("orders", "first"), nil, slog.New(slog.DiscardHandler))
		check(t, err)
		defer stores.Close()
		r := rig{&admin.Operator{Stores: stores, Processors: func() []admin.Processor { return nil }, Settle: func() {}, Track: track.Discard{}}, t}
		r.put("orders", nil, "a", "b")
		time.Sleep(time.Second)
		check(t, stores.Change(t.Context(), config("sales", queue), func() {}))
		stores.Prune(t.Context())
		test(t, r)
	})
}

func TestAnOldNameOfAQueueThatIsStillInUseGivesUpNoMessage(t *testing.T) {
	withRenamed(t, "first", func(t *testing.T, r rig) {
		for _, order := range []admin.Order{{Verb: admin.Remove, Store: "orders"}, {Verb: admin.Move, Store: "orders", To: "sales"}} {
			_, err := r.run(order)
			if !errors.Is(err, admin.ErrConflict) {
				t.Errorf("%s gave %v", order.Verb, err)
			}
		}
		r.holds("sales", "a", "b")
	})
}

func TestAMoveFromAnOldQueueGoesOnAfterOneThatLeftACopy(t *testing.T) {
	withRenamed(t, "second", func(t *testing.T, r rig) {
		r.put("sales", nil, "a")
		r.finish(admin.Order{Verb: admin.Move, Store: "orders", To: "sales"}, 2, 0)
		if moved := r.holds("sales", "a", "a", "b")[2]; moved.Failure != nil {
			t.Errorf("the message is parked: %+v", moved.Failure)
		}
		if left := r.Stores.Unconfigured(); len(left) > 0 {
			t.Errorf("%s is still listed", left[0].ShownName)
		}
	})
}

func TestAMessageOfAnOldStoreIsParkedIfItIsMovedToAFailStore(t *testing.T) {
	withRenamed(t, "second", func(t *testing.T, r rig) {
		check(t, r.Stores.Need(t.Context(), "sales.failed", "sales"))
		r.finish(admin.Order{Verb: admin.Move, Store: "orders", To: "sales.failed", IDs: []string{"b"}}, 1, 0)
		if moved := r.holds("sales.failed", "b")[0]; moved.Failure == nil || moved.Failure.Store != "orders" {
			t.Errorf("the message has the failure %+v", moved.Failure)
		}
	})
}
