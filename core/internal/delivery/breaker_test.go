package delivery

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

var noConnection = &Failure{Outcome: sdk.Outcome{Error: "connection refused"}, Down: true}

func TestAnOutageParksFewAndEndsByItself(t *testing.T) {
	const outage = 10 * time.Minute
	for _, c := range []struct {
		workers, parked int
		waits           []time.Duration
	}{{1, 0, []time.Duration{time.Second, time.Second, time.Second}}, {16, 20, nil}} {
		t.Run(fmt.Sprint(c.workers, " workers and ", len(c.waits)+1, " attempts"), func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.useMemoryStore(numbered("m", 10_000)...)
				r.params[ParamRetryMode], r.plan.Workers, r.decide = modeDeferred, c.workers, schedule(c.waits...)
				r.perform = func(_ context.Context, a Attempt) *Failure {
					time.Sleep(5 * time.Millisecond)
					if a.Decision.Action == sdk.ActionSend && time.Since(r.began) < outage {
						return noConnection
					}
					return nil
				}
				r.start()
				r.pass(outage - time.Second)
				r.equal("waiting for", r.Status().Waiting.For, scheduler.ForEndpoint)
				if sent := len(r.sent()); sent > 660 {
					t.Errorf("%d requests in an outage of 600 s", sent)
				}
				r.pass(2 * time.Minute)
				status := r.Status()
				r.equal("parked and delivered", []any{status.Parked, status.Delivered}, []any{c.parked, 10_000 - c.parked})
				r.equal("waiting", status.Waiting, scheduler.Waiting{})
				r.equal("logged", []int{r.lines("breaker open"), r.lines("breaker closed")}, "[1 1]")
			})
		})
	}
}

func TestOnlyAnEndpointThatIsDownOpensABreakerThatIsOn(t *testing.T) {
	for name, c := range map[string]struct {
		failures string
		failure  *Failure
	}{"a refusal": {"", refusal()}, "off": {"0", noConnection}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.useMemoryStore(numbered("m", 100)...)
				r.params[ParamRetryMode], r.params["breaker.failures"], r.decide = modeDeferred, c.failures, schedule(time.Second)
				r.perform = func(_ context.Context, a Attempt) *Failure {
					if a.Decision.Action == sdk.ActionSend {
						return c.failure
					}
					return nil
				}
				r.start()
				r.pass(2 * time.Second)
				r.equal("parked", r.Status().Parked, 100)
			})
		})
	}
}

func TestEachEndpointHasItsOwnBreaker(t *testing.T) {
	bubble(t, func(r *rig) {
		r.useMemoryStore()
		var records []*sdk.Record
		for _, endpoint := range []string{"down", "up"} {
			for _, id := range numbered(endpoint, 500) {
				records = append(records, &sdk.Record{ID: id, Properties: []sdk.Property{{Name: message.TargetEndpoint, Value: endpoint}}})
			}
		}
		r.must(errors.Join(r.source.(sdk.Store).Append(r.t.Context(), records)...))
		r.params[ParamRetryMode], r.plan.First = modeDeferred, sdk.Send("")
		r.decide = retry(0, sdk.Send("").After(time.Second))
		r.perform = func(_ context.Context, a Attempt) *Failure {
			if strings.HasPrefix(a.Record.ID, "down") && time.Since(r.began) < 10*time.Second {
				return noConnection
			}
			return nil
		}
		r.start()
		r.pass(500 * time.Millisecond)
		r.equal("requests and deliveries", []any{len(r.sent()), r.Status().Delivered}, "[520 500]")
		r.pass(time.Minute)
		r.equal("delivered", r.Status().Delivered, 1000)
	})
}

func TestFailuresThatAreHoursApartOpenNoBreaker(t *testing.T) {
	bubble(t, func(r *rig) {
		r.deferIn(numbered("m", 7)...)
		r.decide = schedule(time.Minute, time.Hour, 2*time.Hour)
		r.perform = func(_ context.Context, a Attempt) *Failure {
			if a.Decision.Action == sdk.ActionSend {
				return noConnection
			}
			return nil
		}
		r.start()
		r.pass(6 * time.Hour)
		r.equal("parked, requests", []any{r.Status().Parked, len(r.sent())}, "[7 35]")
	})
}

func TestMessagesThatMeetAnOpenBreakerAreDeferredForLongerEachTime(t *testing.T) {
	bubble(t, func(r *rig) {
		store := r.deferIn(numbered("m", 100)...)
		r.plan.First, r.decide = sdk.Decision{}, retry(0, sdk.Send("shop"))
		r.perform = func(context.Context, Attempt) *Failure { return noConnection }
		r.start()
		r.pass(time.Hour)
		before := store.deferred.Load()
		r.pass(10 * time.Minute)
		if n := store.deferred.Load() - before; n > 400 {
			t.Errorf("%d deferrals of 100 messages in ten minutes", n)
		}
	})
}
