package delivery

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

func byFirstLetter(r *sdk.Record) (string, error) { return r.ID[:1], nil }

func TestAKeyThatFailsHoldsUpOnlyItselfUntilTheLookAheadIsUsedUp(t *testing.T) {
	bubble(t, func(r *rig) {
		r.key, r.params["look.ahead"], r.perform, r.decide = byFirstLetter, "4", refuse("aa"), retry(1000, sdk.Decision{})
		r.params[ParamOrderingKey] = "k"
		r.store.add("aa ab ba bb ac ca ad cb")
		r.start()
		r.wantSent("aa1 ba1 bb1 ca1")
		r.pass(scheduler.AckLinger)
		r.wantStore("aa ab ac ad cb", 4)
		r.must(r.Pause(""))
		r.wantStore("aa ab ac ad cb", 1)
		r.perform = nil
		r.must(r.Activate())
		r.pass(time.Second)
		r.wantStore("", 0)
	})
}

func TestKeysKeepTheirOrderAndTheBoundOnAttemptsWhateverFails(t *testing.T) {
	for seed := range uint64(25) {
		bubble(t, func(r *rig) {
			var mu sync.Mutex
			random, last, busy := rand.New(rand.NewPCG(seed, 0)), map[string]string{}, 0
			r.key, r.plan.Workers, r.decide = byFirstLetter, 1+random.IntN(4), retry(1000, sdk.Decision{})
			r.params["look.ahead"], r.params["ack.window"] = fmt.Sprint(1+random.IntN(40)), fmt.Sprint(random.IntN(3))
			r.plan.Interval = time.Duration(random.IntN(2)) * 10 * time.Millisecond
			for i := range 200 {
				r.store.add(fmt.Sprintf("%c%03d", 'a'+random.IntN(8), i))
			}
			orders := rand.New(rand.NewPCG(seed, 1))
			r.perform = func(_ context.Context, a Attempt) *Failure {
				mu.Lock()
				if busy++; busy > r.plan.Workers {
					t.Errorf("seed %d: %d attempts at once", seed, busy)
				}
				took, fails := time.Duration(random.IntN(30))*time.Millisecond, random.IntN(5) == 0
				mu.Unlock()
				time.Sleep(took)
				mu.Lock()
				defer mu.Unlock()
				if busy--; fails {
					return refusal()
				}
				if id := a.Record.ID; id <= last[id[:1]] {
					t.Errorf("seed %d: %s came after %s", seed, id, last[id[:1]])
				}
				last[a.Record.ID[:1]] = a.Record.ID
				return nil
			}
			r.start()
			for range 20 {
				time.Sleep(time.Duration(orders.IntN(500)) * time.Millisecond)
				if orders.IntN(3) == 0 {
					r.hold()()
					continue
				}
				r.must(r.Pause(""))
				time.Sleep(time.Duration(orders.IntN(3)) * 400 * time.Millisecond)
				r.must(r.Activate())
			}
			r.pass(10 * time.Minute)
			r.wantStore("", 0)
			r.equal("delivered", r.Status().Delivered, 200)
		})
	}
}

func TestTheRateLimitHoldsOverAllWorkersAndRetries(t *testing.T) {
	bubble(t, func(r *rig) {
		r.params["rate.limit"], r.plan.Workers, r.perform = "0.5", 4, refuse("A")
		r.decide = retry(2, sdk.Drop("enough"))
		r.store.add("A B C")
		r.start()
		r.pass(time.Minute)
		for i := 1; i < len(r.times); i++ {
			if gap := r.times[i] - r.times[i-1]; gap < 1999*time.Millisecond || gap > 2*time.Second {
				t.Errorf("the attempts came at %v", r.times)
			}
		}
		r.equal("attempts", len(r.times), 4)
	})
}

func TestAMessageExpiresWhileItWaitsAndWhileItIsRetried(t *testing.T) {
	bubble(t, func(r *rig) {
		var parked []string
		r.ttl, r.perform, r.decide = 2500*time.Millisecond, refuse("A"), retry(1000, sdk.Decision{})
		r.park = func(record *sdk.Record) error {
			parked = append(parked, fmt.Sprint(record.ID, record.Failure.Attempts, strings.HasPrefix(record.Failure.Error, "expired")))
			return nil
		}
		for _, id := range []string{"A", "B"} {
			r.store.addLease(sdk.Lease{Record: &sdk.Record{ID: id, StoredAt: time.Now()}})
		}
		r.store.add("undated")
		r.start()
		r.pass(time.Minute)
		r.wantSent("A1 A2 A3 undated1")
		r.equal("parked", parked, "[A3 true B0 true]")
	})
}

func TestAMessagesOwnTimeToLiveEndsItsRetriesAndItsWaits(t *testing.T) {
	for name, c := range map[string]struct {
		refused, rate, sent, parked string
	}{
		"between retries and read ahead": {refused: "A", sent: "A1 A2 A3 C1", parked: "[A3 B0]"},
		"waiting for the rate":           {rate: "0.1", sent: "A1 C1", parked: "[B0]"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				var parked []string
				r.perform = refuse(c.refused)
				r.decide = retry(1000, sdk.Decision{})
				if c.rate != "" {
					r.params["rate.limit"] = c.rate
				}
				r.park = func(record *sdk.Record) error {
					r.equal("the code", message.FailureCode(record), sdk.Expired)
					parked = append(parked, fmt.Sprint(record.ID, record.Failure.Attempts))
					return nil
				}
				for _, id := range []string{"A", "B"} {
					r.store.addLease(sdk.Lease{Record: &sdk.Record{ID: id}, Expires: time.Now().Add(2500 * time.Millisecond)})
				}
				r.store.addLease(sdk.Lease{Record: &sdk.Record{ID: "C"}, Expires: time.Now().Add(time.Hour)})
				r.start()
				r.pass(time.Minute)
				r.wantSent(c.sent)
				r.equal("parked", parked, c.parked)
				r.equal("counted", r.Status().Parked, len(parked))
			})
		})
	}
}

func TestAPausedProcessorThatRunsOutOfAttemptsDoesNotReactivateItself(t *testing.T) {
	bubble(t, func(r *rig) {
		r.params["reactivate.after"] = "1m"
		r.perform = refuse("A")
		r.store.add("A")
		r.start()
		r.pass(time.Millisecond)
		r.must(r.Pause("by an operator"))
		r.pass(time.Hour)
		r.wantSent("A1 A2 A3")
		r.wantState(Deactivated, "attempts ran out")
	})
}

func TestAProcessorReactivatesItselfAcrossARestartUnlessAnOperatorStoppedIt(t *testing.T) {
	bubble(t, func(r *rig) {
		r.params["reactivate.after"], r.perform = "1m", refuse("A")
		r.store.add("A")
		r.start()
		r.pass(30 * time.Second)
		r.restart()
		r.equal("blocked by", fmt.Sprint(r.Status().Blocker, r.Status().Failure.Status), "A503")
		r.pass(time.Minute)
		r.wantSent("A1 A2 A3 A1 A2 A3")
		r.must(r.Deactivate("by an operator"))
		r.pass(time.Hour)
		r.wantState(Deactivated, "attempts ran out")
		r.equal("attempts", len(r.sent()), 6)
	})
}
