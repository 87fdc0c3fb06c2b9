package delivery

import (
	"context"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/logging"
	"github.com/esb/esb/sdk"
)

func TestAPanicInAnAttemptIsAFailureAndTheMessageStays(t *testing.T) {
	panics := func(*sdk.Record) error { panic("a bug") }
	for name, plant := range map[string]func(*rig){
		"in an action": func(r *rig) {
			r.store.add("A")
			r.perform = func(context.Context, Attempt) *Failure { panic("a bug") }
		},
		"in a decision": func(r *rig) {
			r.store.add("A")
			r.plan.First = sdk.Decision{}
			r.decide = func(context.Context, sdk.Delivery) (sdk.Decision, error) { panic("a bug") }
		},
		"in parking an unreadable record": func(r *rig) {
			r.store.addLease(sdk.Lease{Record: &sdk.Record{ID: "A"}, Unreadable: errBroken})
			r.park = panics
		},
		"in parking an expired message": func(r *rig) {
			r.store.addLease(sdk.Lease{Record: &sdk.Record{ID: "A", StoredAt: time.Now().Add(-time.Hour)}})
			r.ttl = time.Minute
			r.park = panics
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				plant(r)
				r.onDeactivated = func(*sdk.Record, string) { panic("another bug") }
				r.start()
				r.pass(time.Hour)
				r.wantState(Deactivated, "panic: a bug")
				r.wantStore("A", 0)
				r.equal("the deactivate sequence's panic logged", r.lines("panic: another bug"), 1)
			})
		})
	}
}

func TestAnOrderingKeyThatFailsIsLoggedWithALimitAndEachMessageIsDelivered(t *testing.T) {
	for name, key := range map[string]func(*sdk.Record) (string, error){
		"an error": func(*sdk.Record) (string, error) { return "", errBroken },
		"a panic":  func(*sdk.Record) (string, error) { panic("a bug") },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.key = key
				r.store.fill(100)
				r.start()
				r.pass(time.Second)
				r.equal("delivered", r.Status().Delivered, 100)
				r.equal("logged", r.lines("ordering.key cannot be evaluated"), logging.Burst)
			})
		})
	}
}

func TestADamagedMessageThatReachesAProcessorIsParkedAgain(t *testing.T) {
	bubble(t, func(r *rig) {
		for _, code := range []sdk.FailureCode{sdk.CutOffReply, sdk.Expired, sdk.UnreadableRecord} {
			r.store.addLease(sdk.Lease{Record: message.WithFailure(&sdk.Record{ID: string(code)}, code, &sdk.Failure{Store: "origin"})})
		}
		var parked []string
		r.park = func(record *sdk.Record) error {
			parked = append(parked, string(message.FailureCode(record)), record.Failure.Store)
			return nil
		}
		r.start()
		r.pass(time.Second)
		r.wantSent("expired1")
		r.equal("parked", parked, "[cut-off-reply origin unreadable origin]")
		r.equal("logged", r.lines("damaged message parked"), 2)
	})
}

func TestAFailuresCodeReachesTheProcessorAndTheParkedMessage(t *testing.T) {
	for given, want := range map[sdk.FailureCode]sdk.FailureCode{"": sdk.FailedAttempt, sdk.RolledBack: sdk.RolledBack} {
		bubble(t, func(r *rig) {
			r.store.add("A")
			r.perform = func(_ context.Context, a Attempt) *Failure {
				if a.Decision.Action == sdk.ActionMove {
					return nil
				}
				return &Failure{Outcome: sdk.Outcome{Code: given, Error: "expired: only by its text"}}
			}
			r.decide = func(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
				r.equal("the outcome's code", d.Last.Code, want)
				return sdk.MoveTo("failed"), nil
			}
			r.start()
			r.equal("the parked message's code", message.FailureCode(r.sent()[1].Record), want)
		})
	}
}

// dropping is a flow that drops every message.
type dropping struct{ Actions }

func (dropping) Perform(context.Context, Attempt) Result {
	return Result{Dropped: true, Reason: "a test order"}
}

func TestAFlowsDropIsLoggedAndCountedAsOne(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start()
		r.config.Actions = dropping{r}
		r.store.add("A")
		r.pass(time.Second)
		r.wantStore("", 0)
		r.equal("dropped and delivered", []int64{r.Status().Dropped, r.Status().Delivered}, "[1 0]")
		r.equal("logged", r.lines(`"message dropped" processor=deliver id=A reason="a test order"`), 1)
	})
}
