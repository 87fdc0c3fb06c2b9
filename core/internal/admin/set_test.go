package admin_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

func startsWith(prefix string) func(*sdk.Record) bool {
	return func(r *sdk.Record) bool { return strings.HasPrefix(r.ID, prefix) }
}

func failedNow() *sdk.Failure { return &sdk.Failure{Store: "orders", At: time.Now()} }

// dryRun fails unless an order counts so many, and returns the order that takes those.
func (r rig) dryRun(o admin.Order, total int64) (admin.Order, adminapi.Progress) {
	r.t.Helper()
	o.DryRun = true
	counted := r.finish(o, 0, 0)
	if counted.Total != total {
		r.t.Fatalf("got %+v; want a total of %d", counted, total)
	}
	return admin.Order{Verb: o.Verb, Store: o.Store, To: o.To, SetID: counted.Set}, counted
}

// deliver takes messages from the head of a store, as another node's processor would.
func (r rig) deliver(name string, n int) {
	r.t.Helper()
	consumer, err := r.Stores.Get(name).Store.Consume(r.t.Context(), sdk.ConsumerConfig{Name: "deliver"})
	check(r.t, err)
	defer consumer.Close()
	leases, err := consumer.Receive(r.t.Context(), n)
	check(r.t, err)
	for _, lease := range leases {
		check(r.t, consumer.Ack(r.t.Context(), []sdk.Receipt{lease.Receipt}))
	}
}

// putWithoutTime stores messages as another program does, which esb does not notice.
func (r rig) putWithoutTime(name string, ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		check(r.t, errors.Join(r.Stores.Get(name).Append(r.t.Context(), []*sdk.Record{{ID: id}})...))
	}
}

// shortBrowser shows only the first two messages, as a broker shows only the start of a queue.
type shortBrowser struct{ sdk.Browser }

func (b shortBrowser) Browse(ctx context.Context, after string, _ int) (sdk.Page, error) {
	if after != "" {
		return sdk.Page{}, sdk.ErrHidden
	}
	return b.Browser.Browse(ctx, "", 2)
}

// asBroker makes a store one that other nodes share, and that shows only its start.
func (r rig) asBroker(name string) {
	o := r.Stores.Get(name)
	o.Plugin.Capabilities = append(slices.Clone(o.Plugin.Capabilities), sdk.Durable)
	o.Browser = shortBrowser{o.Browser}
	o.Deferrer = nil
}

// wantAll is holds for a store whose browser has been changed, or that holds many.
func (r rig) wantAll(name string, ids ...string) {
	r.t.Helper()
	page, err := r.Stores.Get(name).Store.(sdk.Browser).Browse(r.t.Context(), "", len(ids)+1)
	check(r.t, err)
	var got []string
	for _, record := range page.Records {
		got = append(got, record.ID)
	}
	if !slices.Equal(got, ids) {
		r.t.Fatalf("%s holds %d messages, want %d:\n%.300s\n%.300s", name, len(got), len(ids), fmt.Sprint(got), fmt.Sprint(ids))
	}
}

func TestAPurgeTakesOnlyWhatItsDryRunCounted(t *testing.T) {
	for _, name := range []string{"orders", "log"} {
		withRig(t, func(t *testing.T, r rig) {
			r.put(name, nil, "a", "b", "c")
			purge, counted := r.dryRun(admin.Order{Verb: admin.Remove, Store: name}, 3)
			r.deliver(name, 1)
			// Neither has a time that gives it away.
			r.put(name, nil, "late")
			r.putWithoutTime(name, "later")
			got := r.finish(purge, 2, 0)
			r.holds(name, "late", "later")
			if got.Gone != 1 || got.Total != 3 || counted.Partial != "" || fmt.Sprint(counted.Sample) != "[a b c]" {
				t.Errorf("the dry run gave %+v, and the purge %+v", counted, got)
			}
		})
	}
}

func TestADryRunChangesNothingAndChecksTheTarget(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		loop := r.readBy("orders")
		r.put("orders", nil, "a1", "b1", "a2")
		r.dryRun(admin.Order{Verb: admin.Move, Store: "orders", To: "orders.failed", Match: startsWith("a")}, 2)
		r.holds("orders", "a1", "b1", "a2")
		if loop.holds > 0 || r.Stores.Has("orders.failed") {
			t.Errorf("the processor was held %d times, or the target was made", loop.holds)
		}
		if _, err := r.run(admin.Order{Verb: admin.Move, Store: "orders", To: "others", DryRun: true}); !errors.Is(err, admin.ErrNoStore) {
			t.Errorf("a wrong target gave %v", err)
		}
		if _, err := r.run(admin.Order{Verb: admin.Remove, Store: "orders", IDs: []string{"a1", "z"}, DryRun: true}); !errors.Is(err, sdk.ErrNotFound) {
			t.Errorf("a wrong ID gave %v", err)
		}
	})
}

func TestASetSparesAMessageThatWasReplayedAndParkedAgain(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("other", failedNow(), "a")
		remove, _ := r.dryRun(admin.Order{Verb: admin.Remove, Store: "other", IDs: []string{"a"}}, 1)
		time.Sleep(time.Second)
		r.finish(admin.Order{Verb: admin.Replay, Store: "other"}, 1, 0)
		r.finish(admin.Order{Verb: admin.Move, Store: "orders", To: "other"}, 1, 0)
		if got := r.finish(remove, 0, 0); got.Gone != 1 {
			t.Errorf("got %+v", got)
		}
		r.holds("other", "a")
	})
}

func TestASetTellsMessagesWithNoTimeOrIDByTheirPlace(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.asBroker("orders")
		const alike = sdk.Unnamed + "abc#"
		r.putWithoutTime("orders", alike+"1", alike+"2")
		purge, _ := r.dryRun(admin.Order{Verb: admin.Remove, Store: "orders"}, 2)
		r.finish(admin.Order{Verb: admin.Remove, Store: "orders", IDs: []string{alike + "1"}}, 1, 0)
		r.putWithoutTime("orders", alike+"3")
		r.finish(purge, 1, 0)
		r.holds("orders", alike+"3")
	})
}

func TestAPurgeOfAStoreThatCannotBeBrowsedGoesByWhatHasComeAndGone(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.Stores.Get("orders").Browser = nil
		r.put("orders", nil, "a", "b", "c")
		purge, _ := r.dryRun(admin.Order{Verb: admin.Remove, Store: "orders"}, 3)
		r.deliver("orders", 2)
		r.put("orders", nil, "d", "e", "f")
		r.finish(purge, 1, 0)
		r.holds("orders", "d", "e", "f")

		_, err := r.run(admin.Order{Verb: admin.Remove, Store: "orders", Match: startsWith("d")})
		r.Stores.Get("orders").Counter = nil
		_, uncounted := r.run(admin.Order{Verb: admin.Remove, Store: "orders", DryRun: true})
		if !errors.Is(err, admin.ErrCannotCount) || !errors.Is(uncounted, admin.ErrCannotCount) {
			t.Errorf("a filter gave %v, and a dry run with no depth %v", err, uncounted)
		}
	})
}

func TestAPurgeOfABrokerReachesPastItsBrowserButNoLaterMessage(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.asBroker("orders")
		r.putWithoutTime("orders", "a", "b", "c", "d", "e")
		purge, _ := r.dryRun(admin.Order{Verb: admin.Remove, Store: "orders"}, 5)
		r.deliver("orders", 1)
		r.putWithoutTime("orders", "f", "g", "h", "i")
		r.finish(purge, 4, 0)
		r.holds("orders", "f", "g", "h", "i")

		purge, _ = r.dryRun(admin.Order{Verb: admin.Remove, Store: "orders"}, 4)
		r.deliver("orders", 3)
		r.putWithoutTime("orders", "j")
		if _, err := r.run(purge); !errors.Is(err, admin.ErrConflict) {
			t.Errorf("with all that were seen gone, got %v", err)
		}
		r.holds("orders", "i", "j")
	})
}

func TestAFilterOnABrokerCountsWhatItShowsAndTakesBeyondThatWithoutASet(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.asBroker("orders")
		r.putWithoutTime("orders", "a1", "b1", "a2", "b2", "a3")
		remove := admin.Order{Verb: admin.Remove, Store: "orders", Match: startsWith("a")}
		set, counted := r.dryRun(remove, 1)
		if counted.Partial == "" || r.finish(set, 1, 0).Partial == "" {
			t.Errorf("the count does not say that it is a floor: %+v", counted)
		}
		got, err := r.Run(t.Context(), remove, once(func() { r.putWithoutTime("orders", "a4") }))
		if err != nil || got.Total != 2 || got.Partial != "" {
			t.Errorf("got %+v, %v", got, err)
		}
		r.holds("orders", "b1", "b2", "a4")
	})
}

// stutteringBrowser starts its second page at the head again.
type stutteringBrowser struct{ sdk.Browser }

func (b stutteringBrowser) Browse(ctx context.Context, after string, limit int) (sdk.Page, error) {
	if after != "" {
		return b.Browser.Browse(ctx, "", limit)
	}
	return b.Browser.Browse(ctx, "", 2)
}

func TestAMessageThatABrokerShowsTwiceCountsOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		stuttering := stutteringBrowser{r.Stores.Get("orders").Browser}
		r.asBroker("orders")
		r.Stores.Get("orders").Browser = stuttering
		r.put("orders", nil, "a1", "a2", "b1", "a3")
		remove, _ := r.dryRun(admin.Order{Verb: admin.Remove, Store: "orders", Match: startsWith("a")}, 3)
		r.finish(remove, 3, 0)
		r.holds("orders", "b1")
	})
}

func TestAFilterTakesDeferredMessagesAndSparesWhatArrivesMeanwhile(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("orders", nil, "a1", "b1", "a2", "b2")
		r.failHead("orders", true)
		r.failHead("orders", true)
		remove := admin.Order{Verb: admin.Remove, Store: "orders", Match: startsWith("a")}
		_, err := r.Run(t.Context(), remove, once(func() { r.put("orders", nil, "a3") }))
		check(t, err)
		r.holds("orders", "b1", "b2", "a3")
	})
}

func TestASetIsForItsStoreOnceAndForAWhile(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("orders", nil, "a")
		r.put("other", nil, "a")
		wantRefused := func(o admin.Order, want error) {
			t.Helper()
			if _, err := r.run(o); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
			r.holds("orders", "a")
			r.holds("other", "a")
		}
		all := admin.Order{Verb: admin.Remove, Store: "orders"}
		purge, counted := r.dryRun(all, 1)
		wantRefused(admin.Order{Verb: admin.Remove, Store: "other", SetID: purge.SetID}, admin.ErrNoSet)
		wantRefused(admin.Order{Verb: admin.Remove, Store: "orders", SetID: "unknown"}, admin.ErrNoSet)
		time.Sleep(time.Until(counted.ExpiresAt))
		wantRefused(purge, admin.ErrNoSet)

		oldest, _ := r.dryRun(all, 1)
		for range 1000 {
			purge, _ = r.dryRun(all, 1)
		}
		wantRefused(oldest, admin.ErrNoSet)
		r.finish(purge, 1, 0)
		r.put("orders", nil, "a")
		wantRefused(purge, admin.ErrConflict)
	})
}

// parkMany parks n messages in turn for the causes a, b and c, and returns the IDs of a's and of the others.
func (r rig) parkMany(name string, n int) (a, others []string) {
	r.t.Helper()
	for i := range n {
		id := fmt.Sprintf("%c%d", "bac"[i%3], i)
		r.put(name, failedNow(), id)
		if i%3 == 1 {
			a = append(a, id)
		} else {
			others = append(others, id)
		}
	}
	return a, others
}

// cutOnceBegun returns a context that ends once its progress function is told of a message.
func cutOnceBegun(t *testing.T) (context.Context, func(adminapi.Progress)) {
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	return ctx, func(p adminapi.Progress) {
		if p.Done > 0 {
			cancel()
		}
	}
}

func TestACutRequestKeepsTheOrderTellsItsRealCountAndCanBeFinished(t *testing.T) {
	for _, name := range []string{"other", "log"} {
		withRig(t, func(t *testing.T, r rig) {
			a, others := r.parkMany(name, 900)
			replay, _ := r.dryRun(admin.Order{Verb: admin.Replay, Store: name, Match: startsWith("a")}, 300)
			ctx, cut := cutOnceBegun(t)
			var second error
			var during adminapi.Progress
			_, err := r.Run(ctx, replay, func(p adminapi.Progress) {
				_, second = r.run(replay)
				during, _ = r.SetProgress(name, replay.SetID)
				cut(p)
			})
			if !errors.Is(err, context.Canceled) || !errors.Is(second, admin.ErrConflict) || during.Finished {
				t.Fatalf("got %v; meanwhile a second request got %v, and the set was %+v", err, second, during)
			}
			after, err := r.SetProgress(name, replay.SetID)
			if err != nil || !after.Finished || after.Done == 300 || !strings.Contains(after.Error, "connection was cut") {
				t.Fatalf("got %+v, %v", after, err)
			}
			r.wantAll("orders", a[:after.Done]...)

			if got := r.finish(replay, 300, 0); got.Gone != 0 {
				t.Errorf("got %+v", got)
			}
			r.wantAll("orders", a...)
			r.wantAll(name, others...)
		})
	}
}

func TestAStopOfEsbIsToldInPlainWords(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.readBy("small")
		r.put("other", &sdk.Failure{Store: "small"}, "a", "b", "c")
		running, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		r.Running = running
		got, err := r.run(admin.Order{Verb: admin.Replay, Store: "other", Followed: true})
		after, _ := r.SetProgress("other", got.Set)
		if fmt.Sprint(err) != "esb was stopped before the work was finished" || after.Done != 2 || after.Error != err.Error() {
			t.Errorf("got %v, and afterwards %+v", err, after)
		}
	})
}

func TestParkedMessagesGoRoundInALogAndKeepTheirOrder(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("log", failedNow(), "b1", "a1")
		r.put("log", &sdk.Failure{Store: "gone", At: time.Now()}, "a2")
		r.put("log", failedNow(), "b2", "a3", "b3", "b4")
		r.finish(admin.Order{Verb: admin.Replay, Store: "log", Match: startsWith("a")}, 2, 1)
		r.holds("log", "b1", "a2", "b2", "b3", "b4")
		r.finish(admin.Order{Verb: admin.Replay, Store: "log", IDs: []string{"b3"}}, 1, 0)
		r.holds("log", "b1", "a2", "b2", "b4")
		r.holds("orders", "a1", "a3", "b3")
	})
}

func TestALiveLogRefusesAFilterBehindItsHeadAtTheDryRun(t *testing.T) {
	for want, prepare := range map[string]func(r rig){
		`processor "deliver"`: func(r rig) {
			r.readBy("log")
			r.put("log", failedNow(), "a1", "b1", "c1")
		},
		"is not parked": func(r rig) { r.put("log", nil, "a1", "b1", "c1") },
	} {
		withRig(t, func(t *testing.T, r rig) {
			prepare(r)
			for _, dryRun := range []bool{true, false} {
				_, err := r.run(admin.Order{Verb: admin.Remove, Store: "log", Match: startsWith("b"), DryRun: dryRun})
				if !errors.Is(err, admin.ErrConflict) || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want %s", err, want)
				}
			}
			r.finish(admin.Order{Verb: admin.Remove, Store: "log", Match: startsWith("a")}, 1, 0)
			r.holds("log", "b1", "c1")
		})
	}
}

// busyBrowser lets something happen before its first page.
type busyBrowser struct {
	sdk.Browser
	first func()
}

func (b busyBrowser) Browse(ctx context.Context, after string, limit int) (sdk.Page, error) {
	b.first()
	return b.Browser.Browse(ctx, after, limit)
}

func TestAFilterSparesAnOldMessageThatIsMovedInWhileItLooks(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("orders", nil, "a1", "a2", "b1")
		orders := r.Stores.Get("orders")
		orders.Browser = busyBrowser{orders.Browser, sync.OnceFunc(func() {
			r.deliver("orders", 1)
			// No time has passed, so its own does not give it away.
			r.put("orders", nil, "a3")
		})}
		got := r.finish(admin.Order{Verb: admin.Remove, Store: "orders", Match: startsWith("a")}, 1, 0)
		r.holds("orders", "b1", "a3")
		if !strings.Contains(got.Partial, "after the request began") || got.Gone > 0 {
			t.Errorf("got %+v", got)
		}
	})
}

// shortCounter tells of two messages at most, as ActiveMQ tells only of those that it shows.
type shortCounter struct{}

func (shortCounter) Count(context.Context) (sdk.Depth, error) {
	return sdk.Depth{Messages: 2, AtLeast: true}, nil
}

func TestABrokerWithNoDepthKeepsWhatArrivesFromAClockThatIsAhead(t *testing.T) {
	for _, match := range []func(*sdk.Record) bool{nil, startsWith("a")} {
		withRig(t, func(t *testing.T, r rig) {
			r.asBroker("orders")
			r.Stores.Get("orders").Counter = shortCounter{}
			putAhead := func(id string) {
				check(t, errors.Join(r.Stores.Get("orders").Append(t.Context(), []*sdk.Record{{ID: id, StoredAt: time.Now().Add(time.Minute)}})...))
			}
			putAhead("a1")
			r.put("orders", nil, "a2", "a3")
			got, err := r.Run(t.Context(), admin.Order{Verb: admin.Remove, Store: "orders", Match: match}, once(func() { putAhead("a4") }))
			r.holds("orders", "a4")
			if err != nil || !strings.Contains(got.Partial, "check the clocks") {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}

func TestACountOfABrokerSaysThatItsDeferredMessagesAreElsewhere(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("log", nil, "a1", "a2")
		r.failHead("log", true)
		filter := admin.Order{Verb: admin.Remove, Store: "log", Match: startsWith("a")}
		_, all := r.dryRun(admin.Order{Verb: admin.Remove, Store: "log"}, 1)
		_, matches := r.dryRun(filter, 1)
		for _, got := range []adminapi.Progress{all, matches, r.finish(filter, 1, 0)} {
			if !strings.Contains(got.Partial, `"log.deferred"`) {
				t.Errorf("got %+v", got)
			}
		}
		there := r.finish(admin.Order{Verb: admin.Remove, Store: "log.deferred", Match: startsWith("a")}, 1, 0)
		if _, afterwards := r.dryRun(filter, 0); there.Partial != "" || afterwards.Partial != "" {
			t.Errorf("got %+v, and afterwards %+v", there, afterwards)
		}
	})
}
