package admin_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// heldLoop is an active processor that does nothing, and counts its holds.
type heldLoop struct {
	admin.Loop
	holds int
}

func (l *heldLoop) Status() delivery.Status { return delivery.Status{State: delivery.Active} }

func (l *heldLoop) Hold(context.Context) (func(), error) {
	l.holds++
	return func() {}, nil
}

// readBy gives a store the only processor, "deliver".
func (r rig) readBy(name string) *heldLoop {
	loop := &heldLoop{}
	r.Processors = func() []admin.Processor { return []admin.Processor{{Name: "deliver", Store: name, Loop: loop}} }
	return loop
}

// failHead gives the first message in a store's queue two failed attempts and a wait.
func (r rig) failHead(name string, deferred bool) {
	r.t.Helper()
	ctx := r.t.Context()
	var attempts message.Attempts
	for _, status := range []int{502, 503} {
		reply := make([]byte, 2*flow.ReplyStart)
		attempts = attempts.With(time.Now(), sdk.Outcome{Action: sdk.ActionSend, Status: status, Error: fmt.Sprint("HTTP ", status), Reply: reply})
	}
	attempts.Wait = message.Wait{Until: time.Now().Add(time.Hour), For: time.Hour, Deferred: deferred}
	consumer, err := r.Stores.Get(name).Consume(ctx, sdk.ConsumerConfig{Name: "deliver"})
	check(r.t, err)
	defer consumer.Close()
	leases, err := consumer.Receive(ctx, 1)
	check(r.t, err)
	saved := sdk.LeaseAttempts{Receipt: leases[0].Receipt, Attempts: attempts.Encode()}
	if deferred {
		check(r.t, consumer.(sdk.DeferringConsumer).Defer(ctx, []sdk.Deferral{{LeaseAttempts: saved, Wait: sdk.Wait{For: time.Hour, Key: "k"}}}))
	} else {
		check(r.t, consumer.(sdk.DeferringConsumer).SaveAttempts(ctx, []sdk.LeaseAttempts{saved}))
	}
}

// wantSetAside fails unless a record tells of failHead's attempts, and has no count or wait left.
func wantSetAside(t *testing.T, r *sdk.Record, store string) {
	t.Helper()
	f := r.Failure
	if f.Store != store || f.Processor != "deliver" || f.Attempts != 2 || f.Status != 503 || f.Error != "HTTP 503" || len(f.Reply) != flow.ReplyStart {
		t.Errorf("the failure is %.200v", f)
	}
	attempts := message.AttemptsOf(r)
	if len(attempts.History) != 2 || attempts.Failures() > 0 || attempts.Wait != (message.Wait{}) || message.FailureCode(r) != sdk.FailedAttempt {
		t.Errorf("the properties are %.500v", r.Properties)
	}
}

func TestAMoveTakesDeferredMessagesFirstAndAReplayStartsTheirCountAgain(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.readBy("orders")
		r.put("orders", nil, "a", "b", "c", "d")
		r.failHead("orders", true)
		r.failHead("orders", true)
		r.failHead("orders", false)
		r.finish(admin.Order{Verb: admin.Move, Store: "orders", To: "other"}, 4, 0)
		r.holds("orders")
		for _, record := range r.holds("other", "a", "b", "c", "d")[:3] {
			wantSetAside(t, record, "orders")
		}
		r.finish(admin.Order{Verb: admin.Replay, Store: "other"}, 4, 0)
		if got := r.holds("orders", "a", "b", "c", "d")[0].Attempts(); got != "" {
			t.Errorf("the attempts are %s", got)
		}
	})
}

func TestAParkedMessageThatFailsAgainLeavesWithoutItsCount(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.readBy("orders")
		r.put("orders", &sdk.Failure{Store: "earlier"}, "a")
		r.failHead("orders", true)
		r.finish(admin.Order{Verb: admin.Move, Store: "orders", To: "other"}, 1, 0)
		wantSetAside(t, r.holds("other", "a")[0], "orders")
	})
}

func TestNamedMessagesAreTakenFromTheDeferredAndTheQueueOrNotAtAll(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("orders", nil, "a", "b", "c", "d")
		r.failHead("orders", true)
		r.failHead("orders", true)
		if _, err := r.run(admin.Order{Verb: admin.Remove, Store: "orders", IDs: []string{"b", "z"}}); !errors.Is(err, sdk.ErrNotFound) {
			t.Errorf("got %v", err)
		}
		r.finish(admin.Order{Verb: admin.Remove, Store: "orders", IDs: []string{"d", "b"}}, 2, 0)
		if got := message.AttemptsOf(r.holds("orders", "a", "c")[0]); got.Tries() != 2 || !got.Wait.Deferred {
			t.Errorf("the message that stays has %.200v", got)
		}
	})
}

func TestTheHeadOfTheQueueIsInReachBehindAnyAmountOfDeferredMessages(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		check(t, r.Stores.Move(t.Context(), "orders", &sdk.Record{ID: "large", Body: make([]byte, 257<<20)}))
		r.put("orders", nil, "behind", "head")
		r.failHead("orders", true)
		r.failHead("orders", true)
		r.finish(admin.Order{Verb: admin.Remove, Store: "orders", IDs: []string{"head"}}, 1, 0)
		if _, err := r.run(admin.Order{Verb: admin.Remove, Store: "orders", IDs: []string{"behind"}}); !errors.Is(err, admin.ErrConflict) {
			t.Errorf("got %v, want it out of reach", err)
		}
	})
}

func TestAPurgeSparesWhatArrivesAndIsDeferredMeanwhile(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.put("orders", nil, "a")
		r.failHead("orders", true)
		r.put("orders", nil, "b")
		_, err := r.Run(t.Context(), admin.Order{Verb: admin.Remove, Store: "orders"}, once(func() {
			time.Sleep(time.Second)
			late := sdk.DeferredRecord{Record: &sdk.Record{ID: "late", StoredAt: time.Now()}}
			check(t, r.Stores.Get("orders").Deferrer.AppendDeferred(t.Context(), []sdk.DeferredRecord{late}))
		}))
		check(t, err)
		r.holds("orders", "late")
	})
}

func TestABrokersMessagesAreMovedWithTheAttemptsThatTheNodeKept(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.readBy("log")
		r.put("log", nil, "a")
		r.failHead("log", false)
		r.finish(admin.Order{Verb: admin.Move, Store: "log", To: "other"}, 1, 0)
		wantSetAside(t, r.holds("other", "a")[0], "log")
		r.finish(admin.Order{Verb: admin.Replay, Store: "other"}, 1, 0)
		back, err := r.Stores.Get("log").Browser.Find(t.Context(), "a")
		if err != nil || back.Attempts() != "" {
			t.Errorf("got %.200v, %v", back, err)
		}
	})
}

func TestWhatABrokerHasDeferredOnTheNodeStillBelongsToIt(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		loop := r.readBy("log")
		const unnamed = sdk.Unnamed + "abc"
		r.put("log", nil, "a", unnamed+"#1", "c", "d")
		for range 4 {
			r.failHead("log", true)
		}
		r.finish(admin.Order{Verb: admin.Move, Store: "log.deferred", To: "log.failed", IDs: []string{"a"}}, 1, 0)
		wantSetAside(t, r.holds("log.failed", "a")[0], "log")
		if loop.holds != 1 || r.Stores.Get("log.failed").Beside != "log" {
			t.Errorf("the processor was held %d times, and the fail store is beside %q", loop.holds, r.Stores.Get("log.failed").Beside)
		}
		if _, err := r.run(admin.Order{Verb: admin.Move, Store: "log.failed", To: "log.deferred"}); !errors.Is(err, admin.ErrConflict) {
			t.Errorf("a move into it gave %v", err)
		}
		if _, err := r.run(admin.Order{Verb: admin.Remove, Store: "log", IDs: []string{"c"}}); err == nil || !strings.Contains(err.Error(), `"log.deferred"`) {
			t.Errorf("a removal from the broker gave %v", err)
		}

		r.finish(admin.Order{Verb: admin.Remove, Store: "log.deferred", IDs: []string{unnamed}}, 1, 0)
		r.finish(admin.Order{Verb: admin.Replay, Store: "log.failed"}, 1, 0)
		r.finish(admin.Order{Verb: admin.Replay, Store: "log.deferred", IDs: []string{"d"}, Correction: &admin.Correction{Body: []byte("corrected")}}, 1, 0)
		r.finish(admin.Order{Verb: admin.Move, Store: "log.deferred", To: "log"}, 1, 0)
		r.holds("log.deferred")
		for _, record := range r.holds("log", "a", "d", "c") {
			if record.Failure != nil || len(slices.DeleteFunc(slices.Clone(record.Properties), message.IsCorrectionMark)) > 0 {
				t.Errorf("a message came back as %.500v", record)
			}
		}
	})
}

func TestAReplayWaitsForRoomInAStoreThatIsBeingDrained(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.readBy("small")
		ids := strings.Split("a b c d e f g h i j k l", " ")
		r.put("other", &sdk.Failure{Store: "small"}, ids...)
		delivered := make(chan []string)
		go func() {
			var got []string
			consumer, _ := r.Stores.Get("small").Consume(t.Context(), sdk.ConsumerConfig{Name: "deliver"})
			defer consumer.Close()
			for range ids {
				leases, _ := consumer.Receive(t.Context(), 1)
				time.Sleep(50 * time.Second)
				got = append(got, leases[0].Record.ID)
				_ = consumer.Ack(t.Context(), []sdk.Receipt{leases[0].Receipt})
			}
			delivered <- got
		}()
		r.finish(admin.Order{Verb: admin.Replay, Store: "other"}, 12, 0)
		if got := <-delivered; !slices.Equal(got, ids) {
			t.Errorf("got %q", got)
		}
	})
}

func TestAWaitForRoomEndsWhenNoneComesOrItIsInterrupted(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.readBy("small")
		r.put("other", &sdk.Failure{Store: "small"}, "a", "b", "c")
		replay := admin.Order{Verb: admin.Replay, Store: "other"}
		progress, err := r.run(replay)
		if !errors.Is(err, sdk.ErrFull) || !strings.Contains(err.Error(), "no room has come for 1m0s") || progress.Done != 2 {
			t.Errorf("got %+v, %v", progress, err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := r.Run(ctx, replay, func(adminapi.Progress) {}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		r.holds("other", "c")
	})
}

func TestAReplayMakesAWaitingMessageDueInItsPlace(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.readBy("orders")
		r.put("orders", nil, "a", "b", "c", "d")
		r.failHead("orders", true)
		r.failHead("orders", true)
		r.failHead("orders", false)
		r.finish(admin.Order{Verb: admin.Replay, Store: "orders", IDs: []string{"a", "c", "d"}}, 2, 1)
		var waiting []bool
		for _, record := range r.holds("orders", "a", "b", "c", "d") {
			waiting = append(waiting, record.Attempts() != "")
		}
		depth, err := r.Stores.Get("orders").Counter.Count(t.Context())
		check(t, err)
		if fmt.Sprint(waiting) != "[false true false false]" || depth.NextDue.After(time.Now()) {
			t.Errorf("with attempts: %v; the first is due at %v", waiting, depth.NextDue)
		}
	})
}
