package delivery

import (
	"context"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/sdk"
)

func TestAnOldFailureIsNotHeldAgainstASlowAttempt(t *testing.T) {
	bubble(t, func(r *rig) {
		r.perform = func(ctx context.Context, a Attempt) *Failure {
			switch {
			case a.Record.ID == "B":
				return slow(time.Minute)(ctx, a)
			case a.Number == 1:
				return refusal()
			}
			return nil
		}
		r.store.add("A B")
		r.start()
		r.equal("failing", r.Status().Failing, scheduler.Failing{ID: "A", Failures: 1, Error: "shop is closed"})
		r.equal("sending during the wait", r.Status().Sending.ID, "")

		r.pass(30 * time.Second)
		s := r.Status()
		r.equal("failing", s.Failing, scheduler.Failing{})
		r.equal("retrying", s.Retrying, 0)
		r.equal("sending", s.Sending.ID, "B")
		r.equal("the attempt's age", time.Since(s.Sending.Since), 29*time.Second)

		r.pass(time.Minute)
		r.equal("sending at the end", r.Status().Sending.ID, "")
	})
}

func TestAPausedProcessorStillShowsTheErrorOfItsMessage(t *testing.T) {
	bubble(t, func(r *rig) {
		r.perform = refuse("A")
		r.store.add("A B")
		r.start()
		r.must(r.Pause(""))
		r.pass(time.Second)
		r.equal("in flight", r.Status().InFlight, 1)
		r.equal("failing", r.Status().Failing, scheduler.Failing{ID: "A", Failures: 2, Error: "shop is closed"})
	})
}

func TestARunOfDropsEndsWithADelivery(t *testing.T) {
	bubble(t, func(r *rig) {
		r.perform = refuse("A", "B", "D")
		r.decide = retry(1, sdk.Drop("attempts ran out"))
		r.store.add("A B")
		r.start()
		drops := r.Status().Drops
		r.equal("drops", []any{drops.Count, drops.Ongoing, drops.Reason, drops.Error}, []any{2, true, "attempts ran out", "shop is closed"})
		r.store.add("C")
		r.pass(0)
		r.equal("ongoing", r.Status().Drops.Ongoing, false)
		r.store.add("D")
		r.pass(0)
		r.equal("the next run", r.Status().Drops.Count, 1)
	})
}

func TestADecisionThatIsOwedShowsWithItsErrorUntilItComes(t *testing.T) {
	bubble(t, func(r *rig) {
		r.plan.First = sdk.Decision{}
		r.decide = func(context.Context, sdk.Delivery) (sdk.Decision, error) {
			if time.Since(r.began) < 10*time.Second {
				return sdk.Decision{}, sdk.ErrUnavailable
			}
			return sdk.Send("shop"), nil
		}
		r.store.add("A")
		r.start()
		r.pass(5 * time.Second)
		r.equal("owed for", time.Since(r.Status().DecidingSince), 5*time.Second)
		r.equal("error", r.Status().DecidingError, "unavailable")
		r.pass(time.Minute)
		r.equal("nothing is owed", r.Status().DecidingSince.IsZero(), true)
		r.equal("error", r.Status().DecidingError, "")
	})
}

func TestAReasonNamesNoBlockerThatHasLeft(t *testing.T) {
	bubble(t, func(r *rig) {
		r.perform = refuse("A")
		r.store.add("A")
		r.start()
		r.pass(time.Minute)
		r.wantState(Deactivated, `message "A"`)
		r.Unblock()
		r.restart()
		s := r.Status()
		r.equal("status", []any{s.State, s.Reason, s.Blocker}, []any{Deactivated, BlockerLeft, ""})
	})
}
