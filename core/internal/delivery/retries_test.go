package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/memory"
)

// useMemoryStore gives the rig a store that keeps attempts and defers, with some messages in it.
func (r *rig) useMemoryStore(ids ...string) {
	r.t.Helper()
	store, err := memory.Plugin().OpenStore(r.t.Context(), sdk.StoreConfig{Name: "orders"})
	r.must(err)
	r.source = store
	r.append(ids...)
}

func (r *rig) append(ids ...string) {
	r.t.Helper()
	var records []*sdk.Record
	for _, id := range ids {
		records = append(records, &sdk.Record{ID: id})
	}
	r.must(errors.Join(r.source.(sdk.Store).Append(r.t.Context(), records)...))
}

func (r *rig) depth() sdk.Depth {
	r.t.Helper()
	depth, err := r.source.(sdk.Counter).Count(r.t.Context())
	r.must(err)
	return depth
}

// numbered returns IDs such as a0 and a1.
func numbered(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint(prefix, i))
	}
	return ids
}

// inBothModes runs a test on a memory store with each retry.mode.
func inBothModes(t *testing.T, test func(*rig)) {
	for _, mode := range []string{modeInOrder, modeDeferred} {
		t.Run(mode, func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.params[ParamRetryMode] = mode
				r.useMemoryStore()
				test(r)
			})
		})
	}
}

// schedule is a processor that waits so long after each failure, and then parks.
func schedule(waits ...time.Duration) func(context.Context, sdk.Delivery) (sdk.Decision, error) {
	return func(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
		if d.FailedSends <= len(waits) {
			return sdk.Send("shop").After(waits[d.FailedSends-1]), nil
		}
		return sdk.MoveTo("failed"), nil
	}
}

func TestARestartKeepsTheCountTheWaitAndTheHistory(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.decide = schedule(time.Second, time.Hour)
		r.perform = func(_ context.Context, a Attempt) *Failure {
			if a.Decision.Action == sdk.ActionMove {
				return nil
			}
			return &Failure{Outcome: sdk.Outcome{Status: 500 + a.Number}}
		}
		r.append("A")
		r.start()
		r.pass(20 * time.Minute)
		r.restart()
		r.pass(time.Hour)
		r.wantSent("A1 A2 A3 A1")
		r.wantTimes("0s 1s 1h0m1s 1h0m1s")

		parked := r.sent()[3].Record
		var history []string
		for _, h := range message.AttemptsOf(parked).History {
			history = append(history, fmt.Sprint(h.At.Sub(r.began), " ", h.Status))
		}
		r.equal("history", history, "[0s 501 1s 502 1h0m1s 503]")
		r.equal("attempts", parked.Failure.Attempts, 3)
		r.equal("the count that it takes along", message.AttemptsOf(parked).Failures(), 0)
		r.equal("attempts that a send is given", r.sent()[2].Record.Attempts(), "")
	})
}

func TestADecisionOutlastsARestartWithoutItsLongReply(t *testing.T) {
	inBothModes(t, func(r *rig) {
		reply := strings.Repeat("x", 5000) + "period locked"
		r.perform = func(_ context.Context, a Attempt) *Failure {
			if a.Number > 1 {
				return nil
			}
			return &Failure{Outcome: sdk.Outcome{Status: 422, Reply: []byte(reply), Header: sdk.Headers{"Period": {"May"}}}}
		}
		r.decide = func(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
			if string(d.Last.Reply) == reply && d.Last.Header.Get("period") == "May" {
				return sdk.Send("shop").After(time.Hour), nil
			}
			return sdk.Drop("another reply"), nil
		}
		r.append("A")
		r.start()
		r.restart()
		stored, err := r.source.(sdk.Browser).Find(r.t.Context(), "A")
		r.must(err)
		r.equal("stored of the reply", len(message.AttemptsOf(stored).Last().Reply), message.ReplyStart)
		r.pass(2 * time.Hour)
		r.wantTimes("0s 1h0m0s")
	})
}

func TestOperatorsCommandsKeepTheCountAndTheWait(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.perform, r.decide = refuse("A"), schedule(2*time.Minute)
		r.append("A")
		r.start()
		for range 3 {
			r.pass(time.Second)
			r.hold()()
			r.must(r.Deactivate(""))
			r.must(r.Activate())
		}
		r.pass(time.Hour)
		r.wantSent("A1 A2 A1")
		r.wantTimes("0s 2m0s 2m0s")
	})
}

func TestOtherParametersChooseAWaitInMemoryAgain(t *testing.T) {
	bubble(t, func(r *rig) {
		r.useMemoryStore("A")
		r.perform, r.decide = refuse("A"), schedule(time.Hour)
		r.start()
		r.pass(time.Second)
		r.settings, r.decide = "changed", schedule(time.Minute)
		r.restart()
		r.pass(time.Hour)
		r.wantTimes("0s 1m0s 1m0s")
	})
}

func TestAClockThatWasSetBackMakesNoWaitLonger(t *testing.T) {
	bubble(t, func(r *rig) {
		r.useMemoryStore()
		nextYear := time.Now().AddDate(1, 0, 0)
		attempts := message.Attempts{}.With(nextYear, sdk.Outcome{Action: sdk.ActionSend})
		attempts.Wait = message.Wait{Until: nextYear.Add(time.Minute), For: time.Minute}
		record := (&sdk.Record{ID: "A"}).WithAttempts(attempts.Encode())
		r.must(r.source.(sdk.Store).Append(r.t.Context(), []*sdk.Record{record})[0])
		r.start()
		r.pass(time.Hour)
		r.wantSent("A2")
		r.wantTimes("1m0s")
	})
}

func TestActivationGivesNewAttemptsToAllThatHadRunOut(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.plan.Workers, r.perform = 3, refuse("A", "B", "C")
		r.append("A", "B", "C")
		r.start()
		r.pass(time.Minute)
		r.wantState(Deactivated)
		r.perform = nil
		r.must(r.Activate())
		r.pass(time.Minute)
		r.equal("delivered", r.Status().Delivered, 3)
	})
}

func TestAHoldWaitsForTheAttemptInFlight(t *testing.T) {
	bubble(t, func(r *rig) {
		r.perform = slow(100 * time.Second)
		r.store.add("A B")
		r.start()

		impatient, cancel := context.WithTimeout(r.t.Context(), 30*time.Second)
		defer cancel()
		if _, err := r.Hold(impatient); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		release := r.hold()
		r.equal("held after", time.Since(r.began), 100*time.Second)
		r.equal("waiting for", r.Status().Waiting.For, scheduler.ForOperator)
		r.wantStore("B", 0)
		release()
		r.pass(time.Hour)
		r.wantSent("A1 B1")
	})
}

func TestTheStatusAndTheLogShowAWait(t *testing.T) {
	bubble(t, func(r *rig) {
		r.perform, r.decide = refuse("A"), schedule(time.Hour)
		r.store.add("A B")
		r.start()
		status, until := r.Status(), r.began.Add(time.Hour)
		r.equal("retrying", []any{status.Retrying, status.NextAttempt}, []any{1, until})
		r.equal("waiting", status.Waiting, scheduler.Waiting{For: scheduler.ForRetry, Detail: `message "A" has failed once`, Until: until})
		r.equal("logged", r.lines("id=A wait=1h0m0s"), 1)
	})
}

func TestTheStatusShowsAStoreThatIsAwayAndACron(t *testing.T) {
	bubble(t, func(r *rig) {
		r.plan.Cron = "0 0 * * * ?"
		r.store.before = func(context.Context, string) error {
			if time.Since(r.began) < time.Minute {
				return errBroken
			}
			return nil
		}
		r.start()
		r.equal("waiting for", r.Status().Waiting.For, scheduler.ForStore)
		r.pass(2 * time.Minute)
		r.equal("waiting for", r.Status().Waiting.For, scheduler.ForPace)
		r.equal("until", r.Status().Waiting.Until.Minute(), r.began.Minute())
	})
}

func TestKeysThatTimeOutLeaveTheWorkersToTheRest(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.plan.Workers, r.decide = 16, retry(1000, sdk.Decision{})
		r.key = func(record *sdk.Record) (string, error) { return record.ID, nil }
		r.perform = func(_ context.Context, a Attempt) *Failure {
			if strings.HasPrefix(a.Record.ID, "good") {
				time.Sleep(10 * time.Millisecond)
				return nil
			}
			time.Sleep(time.Second)
			return &Failure{Outcome: sdk.Outcome{Error: "timed out"}, Down: true}
		}
		r.append(slices.Concat(numbered("bad", 64), numbered("good", 1000))...)
		r.start()
		// The first attempts of the bad keys take 10 s at most, with the probes of the breaker that they open.
		// After that, the good ones are sure of only a quarter of the workers.
		r.pass(10*time.Second + 1000*10*time.Millisecond/4)
		r.equal("delivered", r.Status().Delivered, 1000)

		// The breaker may be open by now, and then the message is the next probe but one at the latest.
		r.append("good")
		r.pass(map[string]time.Duration{modeInOrder: 10 * time.Millisecond, modeDeferred: 5 * time.Second}[r.params[ParamRetryMode]])
		r.equal("delivered, with a late one", r.Status().Delivered, 1001)
	})
}

func TestAFullLookAheadIsShownAndLogged(t *testing.T) {
	bubble(t, func(r *rig) {
		r.key, r.params["look.ahead"], r.perform, r.decide = byFirstLetter, "3", refuse("a0"), retry(1000, sdk.Decision{})
		r.store.add("a0 a1 a2 b0")
		r.start()
		r.pass(time.Minute)
		r.equal("waiting for", r.Status().Waiting.For, scheduler.ForKeys)
		r.equal("logged", r.lines("every key waits"), 1)
	})
}

func TestADeferredKeyHoldsUpOnlyItselfAtAnyDepth(t *testing.T) {
	bubble(t, func(r *rig) {
		stuck := numbered("a", 3000)
		r.useMemoryStore(slices.Concat(stuck, []string{"b0", "b1"})...)
		r.params[ParamRetryMode], r.params["look.ahead"] = modeDeferred, "10"
		r.key, r.perform, r.decide = byFirstLetter, refuse("a0"), schedule(time.Hour)
		r.start()
		r.pass(time.Second)
		r.wantSent("a01 b01 b11")
		r.equal("deferred, and in memory", []any{r.depth().Deferred, r.Status().InFlight}, "[3000 0]")

		r.perform = nil
		r.restart()
		r.append("a-last")
		r.pass(2 * time.Hour)
		var order []string
		for _, a := range r.sent()[3:] {
			order = append(order, a.Record.ID)
		}
		r.equal("the key's order", slices.Equal(order, append(stuck, "a-last")), true)
		r.equal("left", r.depth().Messages, 0)
	})
}

func TestAProcessorMayDeferInAnyMode(t *testing.T) {
	bubble(t, func(r *rig) {
		r.useMemoryStore("A", "B")
		r.plan.First = sdk.Decision{}
		r.decide = func(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
			if d.Message.ID() == "A" {
				return sdk.Send("shop").Defer(time.Hour), nil
			}
			return sdk.Send("shop"), nil
		}
		r.start()
		r.pass(3 * time.Hour)
		r.wantSent("B1 A1")
		r.wantTimes("0s 1h0m0s")
	})
}

func TestARetryNeedsNoSecondTickAfterAHold(t *testing.T) {
	bubble(t, func(r *rig) {
		r.useMemoryStore("A")
		r.plan.Interval, r.perform, r.decide = time.Hour, refuse("A"), schedule(time.Minute)
		r.start()
		r.pass(time.Second)
		r.hold()()
		r.pass(2 * time.Hour)
		r.wantTimes("0s 1m0s 1m0s")
	})
}

func TestAHoldThatGivesUpHoldsNothing(t *testing.T) {
	bubble(t, func(r *rig) {
		r.plan.Workers = 16
		r.perform = func(ctx context.Context, a Attempt) *Failure {
			if a.Record.ID == "A" {
				sleep(ctx, 10*time.Minute)
			}
			return nil
		}
		r.store.add("A")
		r.start()
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
		defer cancel()
		_, err := r.Hold(ctx)
		r.equal("it gave up", errors.Is(err, context.DeadlineExceeded), true)
		r.store.add("B")
		r.pass(5 * time.Minute)
		r.wantSent("A1 B1")
	})
}

func TestKeysThatFillTheMemoryAreShownAndLogged(t *testing.T) {
	bubble(t, func(r *rig) {
		r.memory = budget.NewAccount(64<<20, 1<<20)
		body := make([]byte, 100<<10)
		for _, id := range append(numbered("a", 1000), "b0") {
			r.store.addLease(sdk.Lease{Record: &sdk.Record{ID: id, Body: body}})
		}
		r.key, r.perform, r.decide = byFirstLetter, refuse("a0"), schedule(time.Hour)
		r.start()
		r.pass(time.Minute)
		r.equal("b sent, waiting for, logged", []any{r.sentWith("b"), r.Status().Waiting.For, r.lines("every key waits")}, "[0 keys 1]")
	})
}

func TestASavedDecisionThatNamesNothingIsMadeAgain(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.decide = retry(0, sdk.Send("gone").After(time.Minute))
		r.perform = func(_ context.Context, a Attempt) *Failure {
			return map[string]*Failure{"shop": refusal(), "gone": {Stuck: true}}[a.Decision.Target]
		}
		r.append("A")
		r.start()
		r.pass(time.Hour)
		r.wantState(Deactivated, "no retry can help")
		r.decide = retry(0, sdk.Send("mended"))
		r.must(r.Activate())
		r.pass(time.Second)
		r.equal("delivered", r.Status().Delivered, 1)
	})
}

func TestAWaitEndsWhenItsMessageExpires(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.ttl, r.perform, r.decide = time.Minute, refuse("A"), schedule(time.Hour)
		r.park = func(*sdk.Record) error { return nil }
		r.must(r.source.(sdk.Store).Append(r.t.Context(), []*sdk.Record{{ID: "A", StoredAt: time.Now()}})[0])
		r.start()
		r.pass(time.Minute + time.Second)
		r.wantSent("A1")
		r.equal("parked", r.Status().Parked, 1)
	})
}
