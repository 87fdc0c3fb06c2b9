package delivery

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

var errNoInstance = fmt.Errorf("%w: no instance is free", budget.ErrBusy)

func short(s flow.Shortage) *Failure {
	return &Failure{Outcome: sdk.Outcome{Error: errNoInstance.Error()}, Shortage: &s}
}

func (s *fakeStore) addWithBody(body, ids string) {
	for id := range strings.FieldsSeq(ids) {
		s.addLease(sdk.Lease{Record: &sdk.Record{ID: id, Body: []byte(body)}})
	}
}

func TestAShortageCostsNoAttempt(t *testing.T) {
	bubble(t, func(r *rig) {
		r.decide = func(context.Context, sdk.Delivery) (sdk.Decision, error) {
			t.Error("the processor was asked")
			return sdk.Deactivate("asked"), nil
		}
		r.perform = func(context.Context, Attempt) *Failure {
			if time.Since(r.began) < time.Minute {
				return short(flow.Shortage{Needed: 1000})
			}
			return nil
		}
		r.store.add("A B")
		r.start()
		r.pass(30 * time.Second)
		r.equal("the last error", r.Status().LastError, "waiting: "+errNoInstance.Error())
		r.pass(time.Minute)
		r.wantStore("", 0)
		sent := r.sent()
		if len(sent) < 60 || len(sent) > 150 {
			t.Fatalf("%d tries in a minute", len(sent))
		}
		a, b := sent[len(sent)-2], sent[len(sent)-1]
		r.equal("the last tries", fmt.Sprint(a.Record.ID, a.Number, a.Reserve, b.Record.ID, b.Number, b.Reserve), "A1 1000B1 0")
		r.equal("retried", r.Status().Retried, int64(0))
	})
}

func TestAShortageRepeatsAHandOffOnlyAFewTimes(t *testing.T) {
	bubble(t, func(r *rig) {
		r.perform = func(context.Context, Attempt) *Failure { return short(flow.Shortage{HadEffect: true}) }
		r.store.add("A")
		r.start()
		r.pass(time.Hour)
		r.wantSent("A1 A1 A1 A1 A2 A3")
		r.wantState(Deactivated, "no instance is free")
	})
}

func TestAProcessorThatIsShortOfInstancesIsNotDeactivated(t *testing.T) {
	bubble(t, func(r *rig) {
		r.plan.First = sdk.Decision{}
		r.decide = func(context.Context, sdk.Delivery) (sdk.Decision, error) {
			if time.Since(r.began) < 5*time.Minute {
				return sdk.Decision{}, errNoInstance
			}
			return sdk.Send("shop"), nil
		}
		r.store.add("A")
		r.start()
		r.pass(6 * time.Minute)
		r.wantSent("A1")
	})
}

func TestADecisionMadeWithoutMemoryToReadTheBodyIsNotCarriedOut(t *testing.T) {
	bubble(t, func(r *rig) {
		r.memory = budget.NewAccount(16<<20, 1<<20)
		others := r.memory.NewClaim()
		r.must(others.Take(r.memory.MaxClaim()))
		r.plan.First = sdk.Decision{}
		r.decide = func(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
			if _, err := d.Message.JSONPath("$[0]"); err != nil {
				return sdk.Drop("it is no JSON"), nil
			}
			return sdk.Send("shop"), nil
		}
		r.store.addWithBody("["+strings.Repeat("1,", 20_000)+"1]", "A")
		r.start()
		r.pass(time.Minute)
		r.wantStore("A", 1)
		others.Release()
		r.pass(time.Minute)
		r.wantSent("A1")
	})
}

func TestAKeyThatIsShortOfMemoryIsNotTakenForNone(t *testing.T) {
	bubble(t, func(r *rig) {
		r.plan.Workers = 2
		r.key = func(record *sdk.Record) (string, error) {
			if record.ID == "a2" && time.Since(r.began) < time.Minute {
				return "", errNoInstance
			}
			return byFirstLetter(record)
		}
		r.perform, r.decide = refuse("a1"), retry(1000, sdk.Decision{})
		r.store.add("a1 a2 b1")
		r.start()
		r.pass(2 * time.Minute)
		r.wantStore("a1 a2", 2)
	})
}

func TestMessagesThatAreReadAheadAreCounted(t *testing.T) {
	bubble(t, func(r *rig) {
		const size = 3 << 20
		r.memory = budget.NewAccount(64<<20, size)
		r.params["look.ahead"] = "100"
		r.key = byFirstLetter
		r.perform = slow(time.Hour)
		r.store.addWithBody(strings.Repeat("x", size), "a0 a1 a2 a3 a4 a5 a6 a7 a8 a9")
		r.plan.Workers = 2
		r.start()
		r.pass(time.Minute)
		// The stored pool is 16 MiB, which the sixth fills.
		r.equal("the messages in memory", r.memory.Stats().InUse/size, int64(6))
		r.pass(11 * time.Hour)
		r.wantStore("", 0)
		r.equal("the bytes in use", r.memory.Stats().InUse, int64(0))

		r.store.addWithBody("x", "b0")
		r.pass(time.Second)
		_ = r.stopWithin(0) // it cuts the attempt short
		r.equal("the bytes in use after a stop", r.memory.Stats().InUse, int64(0))
	})
}

func TestAMessageExpiresDuringAShortage(t *testing.T) {
	bubble(t, func(r *rig) {
		r.ttl, r.park = time.Minute, func(*sdk.Record) error { return nil }
		r.store.addLease(sdk.Lease{Record: &sdk.Record{ID: "A", StoredAt: time.Now()}})
		r.perform = func(context.Context, Attempt) *Failure {
			if time.Since(r.began) < 5*time.Minute {
				return short(flow.Shortage{})
			}
			return nil
		}
		r.start()
		r.pass(time.Hour)
		r.equal("delivered, parked", []any{r.Status().Delivered, r.Status().Parked}, "[0 1]")
	})
}
