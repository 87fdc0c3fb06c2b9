package delivery

import (
	"context"
	"testing"
	"time"

	"github.com/esb/esb/internal/cron"
	"github.com/esb/esb/sdk"
)

const everyTenSeconds = "0/10 * * * * ?"

func TestPace(t *testing.T) {
	const ms = time.Millisecond
	// A to E are stored at the start, and F after 47 s.
	for name, c := range map[string]struct {
		plan  sdk.Plan
		times string
	}{
		"none":                      {sdk.Plan{}, "0s 0s 0s 0s 0s 47s"},
		"interval":                  {sdk.Plan{Interval: 20 * ms}, "0s 20ms 40ms 60ms 80ms 47s"},
		"interval for each worker":  {sdk.Plan{Interval: time.Second, Workers: 2}, "0s 0s 1s 1s 2s 47s"},
		"drain at an interval":      {sdk.Plan{Interval: 20 * time.Second, Drain: true}, "0s 0s 0s 0s 0s 1m0s"},
		"cron drains":               {sdk.Plan{Cron: everyTenSeconds, Drain: true, Pause: 100 * ms}, "10s 10.1s 10.2s 10.3s 10.4s 50s"},
		"cron skips during a drain": {sdk.Plan{Cron: everyTenSeconds, Drain: true, Pause: 5 * time.Second}, "10s 15s 20s 25s 30s 50s"},
		"cron takes a batch":        {sdk.Plan{Cron: everyTenSeconds, Workers: 3}, "10s 10s 10s 20s 20s 50s"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				c.plan.First = r.plan.First
				r.plan = c.plan
				r.store.add("A B C D E")
				r.start()
				for tick := range 2000 {
					if tick == 940 {
						r.store.add("F")
					}
					r.pass(50 * ms)
					if _, leased := r.store.held(); leased > 0 {
						t.Fatalf("%d leased between ticks, at %v", leased, time.Since(r.began))
					}
				}
				r.wantTimes(c.times)
			})
		})
	}
}

func TestAnIdleWorkerSavesUpNoTicks(t *testing.T) {
	bubble(t, func(r *rig) {
		r.plan.Interval = time.Second
		r.start()
		r.pass(time.Minute)
		r.store.add("A B")
		r.pass(0)
		r.store.revoke()
		r.pass(time.Minute)
		r.wantTimes("1m0s 1m1s")
	})
}

func TestALostConsumerDoesNotCancelAFiring(t *testing.T) {
	bubble(t, func(r *rig) {
		r.plan.Cron, r.plan.Drain, r.plan.Pause = "0 0 * * * ?", true, time.Second
		r.store.add("A B")
		r.start()
		hourly, err := cron.Parse(r.plan.Cron)
		r.must(err)
		r.pass(time.Until(hourly.Next(r.began)))
		r.store.revoke()
		r.pass(time.Minute)
		r.wantSent("A1 B1")
	})
}

func TestFiringsMissedWhileInactiveAreNotMadeUp(t *testing.T) {
	bubble(t, func(r *rig) {
		r.plan.Cron = everyTenSeconds
		r.store.add("A")
		r.start()
		r.must(r.Pause(""))
		r.pass(25 * time.Second)
		r.must(r.Activate())
		r.pass(time.Minute)
		r.wantTimes("30s")
	})
}

type countingStore struct{ *fakeStore }

func (s countingStore) Count(context.Context) (sdk.Depth, error) {
	ids, _ := s.held()
	return sdk.Depth{Messages: int64(len(ids))}, nil
}

func TestASlowStoreIsNotTakenForEmpty(t *testing.T) {
	bubble(t, func(r *rig) {
		r.source, r.store.before = countingStore{r.store}, delay("receive", 2*time.Second)
		r.plan.Cron, r.plan.Drain = everyTenSeconds, true
		r.store.add("A B")
		r.start()
		r.pass(15 * time.Second)
		r.store.add("C")
		r.pass(time.Minute)
		r.wantTimes("12s 14s 22s")
	})
}

func TestACronThatHasEndedKeepsItsMessagesAndSaysSo(t *testing.T) {
	bubble(t, func(r *rig) {
		r.plan.Cron, r.plan.Workers = "0 0 0 1 6 ? 2000", 2
		r.store.add("A B C")
		r.start()
		r.pass(200 * 24 * time.Hour)
		r.equal("attempts", len(r.sent()), 2)
		r.wantStore("C", 0)
		r.wantState(Active)
		r.equal("logged", r.lines("never fires again"), 1)
	})
}
