package delivery

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/internal/logging"
	"github.com/esb/esb/sdk"
)

func TestSuccessNeedsNoDecision(t *testing.T) {
	bubble(t, func(r *rig) {
		r.decide = nil
		r.store.add("A B C")
		r.start()
		r.wantSent("A1 B1 C1")
		r.wantStore("", 0)
	})
}

func TestRunningOutOfAttemptsDeactivatesAndSaysWhy(t *testing.T) {
	bubble(t, func(r *rig) {
		const reason = `message "B", after 3 attempts: attempts ran out; last error: shop is closed`
		r.perform = refuse("B")
		r.onDeactivated = func(record *sdk.Record, given string) {
			states, err := OpenStates(r.dir)
			r.must(err)
			saved, _ := states.get("deliver")
			r.equal("saved before the sequence", []any{saved.State, saved.Reason}, []any{Deactivated, reason})
			r.equal("given to the sequence", []string{record.ID, given}, []string{"B", reason})
			r.wantStore("B C", 0)
		}
		r.store.add("A B C")
		r.start()
		r.pass(time.Hour)
		r.wantTimes("0s 0s 1s 2s")
		r.must(r.Deactivate("by hand"))
		r.wantState(Deactivated, reason)

		r.perform = nil
		r.must(r.Activate())
		r.pass(0)
		r.wantSent("A1 B1 B2 B3 B1 C1")
		r.wantDeactivations(1)
	})
}

func TestTheDeactivateSequenceMayActivate(t *testing.T) {
	bubble(t, func(r *rig) {
		r.perform = refuse("A")
		r.onDeactivated = func(*sdk.Record, string) {
			r.perform = nil
			r.must(r.Activate())
			time.Sleep(time.Minute)
		}
		r.start()
		r.store.add("A")
		r.pass(3 * time.Second)
		r.wantStore("", 0)
		r.equal("Stop waits for the sequence", r.took(func() error { return r.stopWithin(time.Hour) }), 59*time.Second)
	})
}

func TestAParkedMessageCarriesItsLastFailedSend(t *testing.T) {
	bubble(t, func(r *rig) {
		r.decide = retry(3, sdk.MoveTo("failed").After(time.Second))
		r.perform = func(ctx context.Context, a Attempt) *Failure {
			if a.Decision.Action == sdk.ActionMove && a.Number == 1 {
				return &Failure{Outcome: sdk.Outcome{Error: "full"}}
			}
			return refuse("B")(ctx, a)
		}
		r.store.add("A B C")
		r.start()
		r.pass(time.Minute)
		r.wantSent("A1 B1 B2 B3 B1 B2 C1")
		r.wantStore("", 0)
		r.equal("failure", *r.sent()[5].Record.Failure, sdk.Failure{
			Store: "orders", Processor: "deliver", At: r.began.Add(2 * time.Second),
			Attempts: 3, Status: 503, Error: "shop is closed", Reply: []byte("sorry"),
		})
		r.equal("the stored record's failure", r.sent()[1].Record.Failure, nil)
		s := r.Status()
		r.equal("status", []any{s.State, s.Delivered, s.Retried, s.Parked, s.InFlight, s.LastError}, "[active 2 3 1 0 full]")
	})
}

func TestAPlainMoveIsADeliveryAndAddsNoFailure(t *testing.T) {
	bubble(t, func(r *rig) {
		r.plan.First = sdk.MoveTo("main")
		r.decide = retry(0, r.plan.First)
		r.perform = func(_ context.Context, a Attempt) *Failure {
			if a.Number == 1 {
				return refusal()
			}
			return nil
		}
		r.store.add("A")
		r.start()
		r.equal("failure", r.sent()[1].Record.Failure, nil)
		r.equal("delivered", r.Status().Delivered, 1)
	})
}

func TestDecideSeesEveryFailure(t *testing.T) {
	bubble(t, func(r *rig) {
		var seen []string
		r.plan.First = sdk.Decision{}
		r.decide = func(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
			seen = append(seen, fmt.Sprintf("%s %d %s %d", d.Message.ID(), d.Failures, d.Last.Action, d.Last.Status))
			return []sdk.Decision{sdk.Send(""), sdk.MoveTo("x"), sdk.Inject("y"), sdk.Drop("hopeless")}[d.Failures], nil
		}
		r.perform = func(context.Context, Attempt) *Failure { return refusal() }
		r.store.add("A")
		r.start()
		r.equal("deliveries", seen, []string{"A 0  0", "A 1 send 503", "A 2 move 503", "A 3 inject 503"})
		r.wantSent("A1 A1 A2")
		r.wantStore("", 0)
		r.equal("logged drops", r.lines(`msg="message dropped" processor=deliver id=A reason=hopeless`), 1)
		r.equal("dropped", r.Status().Dropped, 1)
	})
}

func TestAStuckActionDeactivatesAtOnce(t *testing.T) {
	bubble(t, func(r *rig) {
		r.decide = retry(0, sdk.Drop("never asked"))
		r.perform = func(context.Context, Attempt) *Failure {
			return &Failure{Outcome: sdk.Outcome{Error: `no endpoint "shop"` + strings.Repeat("é", 1<<20)}, Stuck: true}
		}
		r.store.add("A B")
		r.start()
		r.wantState(Deactivated, `"A"`, `no endpoint "shop"`)
		r.equal("the reason is short", len(r.Status().Reason) < 2*maxText, true)
		r.wantStore("A B", 0)
	})
}

func TestAPolicyThatGivesNoDecisionLosesNothing(t *testing.T) {
	answer := func(d sdk.Decision, err error) func(context.Context, sdk.Delivery) (sdk.Decision, error) {
		return func(context.Context, sdk.Delivery) (sdk.Decision, error) { return d, err }
	}
	for reason, c := range map[string]struct {
		decide func(context.Context, sdk.Delivery) (sdk.Decision, error)
		after  time.Duration
	}{
		"broken":          {answer(sdk.Drop("beside an error"), errBroken), 3750 * time.Millisecond},
		"is empty":        {answer(sdk.Decision{}, nil), 3750 * time.Millisecond},
		`no action "ack"`: {answer(sdk.Decision{Action: "ack"}, nil), 3750 * time.Millisecond},
		"names no target": {answer(sdk.MoveTo(""), nil), 3750 * time.Millisecond},
		"kept dying":      {answer(sdk.Decision{}, fmt.Errorf("plugin: %w", sdk.ErrUnavailable)), time.Minute},
		"no decision within 30s": {func(ctx context.Context, _ sdk.Delivery) (sdk.Decision, error) {
			<-ctx.Done()
			return sdk.Decision{}, ctx.Err()
		}, 153750 * time.Millisecond},
	} {
		bubble(t, func(r *rig) {
			r.plan.First, r.decide = sdk.Decision{}, c.decide
			r.store.add("A B")
			r.start()
			r.pass(time.Hour)
			r.wantState(Deactivated, `"A"`, reason)
			r.equal(reason+": deactivated after", r.Status().Since.Sub(r.began), c.after)
			r.wantSent("")
			r.wantStore("A B", 0)
		})
	}
}

func TestARestartingPluginOnlyDelays(t *testing.T) {
	bubble(t, func(r *rig) {
		r.perform = refuse("A")
		r.decide = func(context.Context, sdk.Delivery) (sdk.Decision, error) {
			if time.Since(r.began)%time.Minute < 45*time.Second {
				return sdk.Decision{}, sdk.ErrUnavailable
			}
			return sdk.Send("").After(15 * time.Second), nil
		}
		r.store.add("A")
		r.start()
		r.pass(3 * time.Minute)
		r.wantSent("A1 A2 A3 A4")
		r.wantState(Active)
	})
}

func TestEndlessRetriesNeitherSpinNorFloodTheLog(t *testing.T) {
	bubble(t, func(r *rig) {
		r.perform, r.decide = refuse("A"), retry(0, sdk.Send(""))
		r.store.add("A")
		r.start()
		r.pass(90 * time.Second)
		r.equal("attempts", len(r.sent()), scheduler.SpinFailures+90*20)
		r.equal("logged", r.lines("attempt failed"), 2*logging.Burst+1)
		r.equal("lines that count the rest", r.lines("unlogged="), 1)
	})
}

func TestAnUnreadableRecordIsSetAsideOrStays(t *testing.T) {
	bubble(t, func(r *rig) {
		r.store.addLease(sdk.Lease{Record: &sdk.Record{ID: "X", Body: []byte("junk")}, Unreadable: errBroken})
		r.store.add("A")
		r.park = func(*sdk.Record) error { return sdk.ErrFull }
		r.start()
		r.pass(time.Hour)
		r.wantState(Deactivated, "unreadable", "broken", "store is full")
		r.wantStore("X A", 0)

		var parked []string
		r.park = func(record *sdk.Record) error {
			parked = append(parked, string(record.Body), record.Failure.Error)
			return nil
		}
		r.must(r.Activate())
		r.pass(0)
		r.equal("parked", parked, []string{"junk", "unreadable record: broken"})
		r.equal("logged", r.lines("unreadable record parked"), 1)
		r.wantSent("A1")
		r.wantStore("", 0)
	})
}
