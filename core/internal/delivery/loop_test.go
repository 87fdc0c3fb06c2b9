package delivery

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/sdk"
)

func TestWorkersRunAheadOfAcknowledgementsByTheWindow(t *testing.T) {
	for _, c := range []struct{ window, workers int }{{0, 1}, {64, 1}, {0, 16}, {5, 16}} {
		bubble(t, func(r *rig) {
			r.params["ack.window"], r.plan.Workers = strconv.Itoa(c.window), c.workers
			r.store.before = delay("ack", time.Second)
			r.store.fill(500)
			r.start()
			r.equal("sent before the first acknowledgement", len(r.sent()), c.window+c.workers)
			r.must(r.Deactivate(""))
			left, _ := r.store.held()
			r.equal("left after the flush", len(left), 500-c.window-c.workers)
		})
	}
}

func TestAnAcknowledgementWaitsOnlyBrieflyAndOnlyIfMoreAreComing(t *testing.T) {
	for _, c := range []struct {
		messages, window string
		left             int
	}{{"A", "64", 0}, {"A B", "0", 1}, {"A B", "64", 2}} {
		bubble(t, func(r *rig) {
			r.params["ack.window"], r.perform = c.window, slow(time.Second)
			r.store.add(c.messages)
			r.start()
			r.pass(time.Second)
			left, _ := r.store.held()
			r.equal("left as the first is delivered", len(left), c.left)
			r.pass(scheduler.AckLinger)
			left, _ = r.store.held()
			r.equal("left a moment later", len(left), len(c.messages)/2)
		})
	}
}

func TestReadAheadIsCapped(t *testing.T) {
	for bodySize, want := range map[int]int{1: scheduler.ReadAhead + 1, 1 << 20: 8, 32 << 20: 2} {
		bubble(t, func(r *rig) {
			r.perform = slow(time.Hour)
			body := make([]byte, bodySize)
			for range 1000 {
				r.store.addLease(sdk.Lease{Record: &sdk.Record{Body: body}})
			}
			r.start()
			_, leased := r.store.held()
			r.equal(fmt.Sprint("leased with bodies of ", bodySize), leased, want)
		})
	}
}

func TestRevocationCancelsTheAttemptAndIsNoFailure(t *testing.T) {
	bubble(t, func(r *rig) {
		r.params["max.store.connection.attempts"] = "1"
		r.perform, r.decide = slow(time.Minute), retry(0, sdk.Drop("a cut attempt must not get here"))
		r.store.add("A B")
		r.start()
		r.store.revoke()
		r.pass(time.Hour)
		r.wantSent("A1 A1 B1")
		r.wantTimes("0s 100ms 1m0.1s")
		r.wantStore("", 0)
	})
}

func TestAStoreThatIsAwayIsWaitedFor(t *testing.T) {
	for _, failing := range []string{"consume", "receive"} {
		for limit, state := range map[string]State{"-1": Active, "4": Deactivated} {
			bubble(t, func(r *rig) {
				r.params["max.store.connection.attempts"], r.params["store.connection.retry.interval"] = limit, "5s"
				r.store.before = func(_ context.Context, call string) error {
					if call == failing && time.Since(r.began) < time.Minute {
						return errBroken
					}
					return nil
				}
				r.onDeactivated = func(record *sdk.Record, _ string) { r.equal("record", record, nil) }
				r.store.add("A")
				r.start()
				r.pass(time.Hour)
				if state == Active {
					r.wantState(Active)
					r.wantTimes("1m0s")
					return
				}
				r.wantState(Deactivated, `"orders"`, "4 attempts", "broken")
				r.equal("deactivated after", r.Status().Since.Sub(r.began), 15*time.Second)
				r.wantDeactivations(1)
			})
		}
	}
}

func TestFailingAcknowledgementsDoNotRepeatAWindowEachTime(t *testing.T) {
	bubble(t, func(r *rig) {
		r.params["ack.window"] = "2"
		r.store.before = func(_ context.Context, call string) error {
			if call == "ack" && time.Since(r.began) < 3*time.Second {
				time.Sleep(time.Millisecond)
				return errBroken
			}
			return nil
		}
		r.store.add("A B C D")
		r.start()
		r.pass(time.Minute)
		r.wantSent("A1 B1 C1 A1 A1 A1 B1 C1 D1")
		r.wantStore("", 0)
	})
}

// chaos plays one seed: a backend and a store that are slow and fail, under orders and revocations.
func chaos(r *rig, seed uint64) {
	const messages = 150
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	roll := func(n int) int {
		mu.Lock()
		defer mu.Unlock()
		return random.IntN(n)
	}
	jitter := func() time.Duration { return time.Duration(roll(3)*roll(20)) * time.Millisecond }
	workers, window, faulty := []int{1, 1, 4}[roll(3)], []int{0, 3, 64}[roll(3)], roll(2) == 0
	r.plan.Workers, r.params["ack.window"] = workers, strconv.Itoa(window)
	switch roll(6) {
	case 0:
		r.plan.Interval = 10 * time.Millisecond
	case 1:
		r.plan.Cron, r.plan.Drain = "* * * * * ?", true
	case 2:
		r.plan.First = r.plan.First.After(5 * time.Millisecond)
	}
	r.decide = retry(2, sdk.Deactivate("attempts ran out"))

	var calm, off atomic.Bool
	r.store.before = func(ctx context.Context, call string) error {
		// A Receive that is being cancelled may still return leases.
		if !sleep(ctx, jitter()) && call != "receive" {
			return ctx.Err()
		}
		if faulty && !calm.Load() && roll(30) == 0 {
			return errBroken
		}
		return nil
	}

	var ledger sync.Mutex
	delivered := map[string]int{}
	r.perform = func(ctx context.Context, a Attempt) *Failure {
		if off.Load() {
			r.t.Errorf("message %s was tried after Deactivate returned", a.Record.ID)
		}
		if !sleep(ctx, jitter()) || !calm.Load() && roll(12) == 0 {
			return refusal()
		}
		ledger.Lock()
		defer ledger.Unlock()
		if workers == 1 && delivered[a.Record.ID] == 0 && a.Record.ID != strconv.Itoa(len(delivered)) {
			r.t.Errorf("message %s was delivered before %d", a.Record.ID, len(delivered))
		}
		if delivered[a.Record.ID]++; !faulty && delivered[a.Record.ID] > 1 {
			r.t.Errorf("message %s was repeated, though the store never failed", a.Record.ID)
		}
		return nil
	}
	// What a crash now would lose, and what it would repeat.
	audit := func() {
		ledger.Lock()
		defer ledger.Unlock()
		ids, _ := r.store.held()
		repeats := 0
		for _, id := range ids {
			repeats += min(1, delivered[id])
		}
		r.equal("delivered or stored", len(delivered)+len(ids)-repeats, messages)
		if repeats > window+workers && (!faulty || workers == 1) {
			r.t.Errorf("a crash would repeat %d with %d workers and a window of %d", repeats, workers, window)
		}
	}

	r.store.fill(messages)
	r.start()
	for range 60 {
		time.Sleep(jitter() * time.Duration(roll(10)))
		audit()
		switch n := roll(12); {
		case n < 2:
			r.must(r.Pause(""))
		case n == 2:
			r.must(r.Deactivate(""))
			off.Store(true)
			_, leased := r.store.held()
			r.equal("leased after Deactivate", leased, 0)
		case n == 3 && faulty:
			r.store.revoke()
		case n == 4:
			if err := r.stopWithin(jitter()); !faulty {
				r.must(err)
			}
			r.start()
		case n > 6 && r.Status().State != Active:
			off.Store(false)
			r.must(r.Activate())
		}
	}
	calm.Store(true)
	r.pass(time.Minute)
	off.Store(false)
	r.must(r.Activate())
	r.pass(time.Minute)
	audit()
	r.wantStore("", 0)
	r.equal("in flight", r.Status().InFlight, 0)
}

func TestOrderLossAndRepeatsUnderRandomFaults(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			bubble(t, func(r *rig) { chaos(r, seed) })
		})
	}
}

// instant is a policy and a backend that cost nothing.
type instant struct {
	Actions
	sdk.Processor
	workers int
	left    atomic.Int64
	done    chan struct{}
}

func (i *instant) Plan() sdk.Plan { return sdk.Plan{Workers: i.workers, First: sdk.Send("shop")} }

func (i *instant) Perform(context.Context, Attempt) Result {
	if i.left.Add(-1) == 0 {
		close(i.done)
	}
	return Result{}
}

func BenchmarkLoop(b *testing.B) {
	for _, workers := range []int{1, 16} {
		b.Run(fmt.Sprint("workers=", workers), func(b *testing.B) {
			store, backend := &fakeStore{t: b}, &instant{workers: workers, done: make(chan struct{})}
			store.fill(b.N)
			backend.left.Store(int64(b.N))
			b.ReportAllocs()
			b.ResetTimer()
			loop, err := Start(Config{Source: store, Processor: backend, Actions: backend, States: &States{}})
			if err != nil {
				b.Fatal(err)
			}
			<-backend.done
			if err := loop.Stop(b.Context()); err != nil {
				b.Fatal(err)
			}
		})
	}
}
