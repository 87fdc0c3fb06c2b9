package delivery

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/sdk"
)

func TestPauseReleasesTheUntriedAndKeepsRetrying(t *testing.T) {
	bubble(t, func(r *rig) {
		r.store.before = delay("ack", 100*time.Millisecond)
		r.perform = func(_ context.Context, a Attempt) *Failure {
			if a.Record.ID == "B" && a.Number < 3 {
				return refusal()
			}
			return nil
		}
		r.store.add("A B C D")
		r.start()
		r.equal("Pause took", r.took(func() error { return r.Pause("maintenance") }), 100*time.Millisecond)
		r.wantStore("B C D", 1)
		r.pass(time.Hour)
		r.wantState(Paused, "maintenance")
		r.wantStore("C D", 0)
		r.equal("the consumer is closed", r.store.consumer == nil, true)
		r.must(r.Activate())
		r.pass(0)
		r.wantSent("A1 B1 B2 B3 C1 D1")
	})
}

func TestPauseReleasesAMessageThatWaitsForItsFirstAttempt(t *testing.T) {
	bubble(t, func(r *rig) {
		r.plan.First = sdk.Send("").After(time.Minute)
		r.store.add("A B")
		r.start()
		r.must(r.Pause(""))
		r.wantStore("A B", 0)
		r.pass(time.Hour)
		r.wantSent("")
	})
}

func TestActivationDuringARetryKeepsTheCount(t *testing.T) {
	bubble(t, func(r *rig) {
		r.perform, r.decide = refuse("A"), retry(3, sdk.Drop(""))
		r.store.add("A B")
		r.start()
		r.must(r.Pause(""))
		r.must(r.Activate())
		r.pass(time.Minute)
		r.wantSent("A1 A2 A3 B1")
	})
}

func TestOrdersInterruptARetryAtOnce(t *testing.T) {
	for state, order := range map[State]func(*rig) error{
		Deactivated: func(r *rig) error { return r.Deactivate("") },
		Active:      func(r *rig) error { return r.stopWithin(time.Hour) },
	} {
		bubble(t, func(r *rig) {
			r.perform, r.decide = refuse("A"), retry(0, sdk.Send("").After(30*time.Second))
			r.store.add("A B")
			r.start()
			r.equal("the order took", r.took(func() error { return order(r) }), "0s")
			r.wantStore("A B", 0)
			r.pass(time.Hour)
			r.wantSent("A1")
			r.wantState(state)
			r.wantDeactivations(0)
		})
	}
}

func TestAttemptsInFlightGetAGrace(t *testing.T) {
	deactivate := func(r *rig) error { return r.Deactivate("") }
	stop := func(r *rig) error { return r.stopWithin(10 * time.Second) }
	succeedsAsItIsCut := func(ctx context.Context, _ Attempt) *Failure {
		<-ctx.Done()
		return nil
	}
	for name, c := range map[string]struct {
		order   func(*rig) error
		backend func(context.Context, Attempt) *Failure
		took    time.Duration
		left    string
	}{
		"deactivate drains": {deactivate, slow(time.Second), time.Second, "B"},
		"deactivate cuts":   {deactivate, slow(time.Hour), attemptGrace, "A B"},
		"stop drains":       {stop, slow(5 * time.Second), 5 * time.Second, "B"},
		"stop cuts":         {stop, slow(time.Hour), 10 * time.Second, "A B"},
		"late success":      {stop, succeedsAsItIsCut, 10 * time.Second, "B"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.store.before = delay("ack", time.Millisecond)
				r.perform, r.decide = c.backend, retry(0, sdk.Drop("a cut attempt must not get here"))
				r.store.add("A B")
				r.start()
				r.equal("the order took", r.took(func() error { return c.order(r) }).Round(time.Second), c.took)
				r.wantSent("A1")
				r.wantStore(c.left, 0)
				r.equal("last error", r.Status().LastError, "")
			})
		})
	}
}

func TestDeactivateDoesNotWaitForAnAttemptThatIgnoresIt(t *testing.T) {
	bubble(t, func(r *rig) {
		r.perform = func(context.Context, Attempt) *Failure {
			time.Sleep(time.Minute)
			return nil
		}
		r.store.add("A B")
		r.start()
		r.equal("Deactivate took", r.took(func() error { return r.Deactivate("") }), attemptGrace+flushGrace)
		r.wantStore("A B", 0)
		r.must(r.Activate())
		r.pass(time.Hour)
		r.wantTimes("0s 1m0s 2m0s")
	})
}

func TestStopSaysWhatItCouldNotAcknowledge(t *testing.T) {
	bubble(t, func(r *rig) {
		r.store.before = delay("ack", time.Hour)
		r.store.add("A B")
		r.start()
		if err := r.stopWithin(time.Second); err == nil || !strings.Contains(err.Error(), "2 messages") {
			t.Errorf("got %v", err)
		}
		r.wantStore("A B", 0)
		r.equal("Activate", r.Activate(), ErrStopped)
	})
}

func TestASavedStateBeatsIsActiveUntilItIsForgotten(t *testing.T) {
	bubble(t, func(r *rig) {
		r.params["is.active"] = "FALSE"
		r.store.add("A")
		r.start()
		r.wantState(Deactivated, "is.active")
		r.wantSent("")
		r.params["is.active"] = "true"
		r.restart()
		r.wantSent("A1")

		r.params["is.active"] = "false"
		for state, order := range map[State]func(*Loop, string) error{Paused: (*Loop).Pause, Deactivated: (*Loop).Deactivate} {
			r.must(order(r.Loop, "audit"))
			since := r.Status().Since
			r.pass(time.Hour)
			r.restart()
			r.wantState(state, "audit")
			r.equal("since is kept", r.Status().Since.Equal(since), true)
		}
		r.must(r.Activate())
		r.restart()
		r.wantState(Active)

		r.must(r.states.Forget("deliver"))
		r.restart()
		r.wantState(Deactivated, "is.active")
	})
}

func TestAStateThatCannotBeSavedIsObeyed(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start()
		r.must(os.Remove(r.dir))
		if err := r.Deactivate("audit"); !errors.Is(err, ErrNotSaved) {
			t.Errorf("got %v", err)
		}
		r.store.add("A")
		r.pass(time.Hour)
		r.wantSent("")
		r.equal("the status says so", strings.Contains(r.Status().LastError, "could not be saved"), true)

		r.must(r.stopWithin(time.Minute))
		r.start()
		r.wantState(Deactivated, "audit")

		r.must(os.Mkdir(r.dir, 0o700))
		r.restart()
		r.wantState(Deactivated, "audit")
	})
}

func TestStateFiles(t *testing.T) {
	for content, want := range map[string]string{
		`{"version":1,"processors":{"p":{"state":"paused","since":"2025-01-01T00:00:00Z"}}}`: "",
		`{"processors":[1],"version":3}`:                   "run the release that wrote it",
		`{"version":1,"processors":{"p":{"state":"off"}}}`: `damaged: processor "p" has the unknown state "off"`,
		`{"version":1,"proc`:                               "damaged",
		`{}`:                                               "no version",
		``:                                                 "damaged",
	} {
		dir := t.TempDir()
		if err := datadir.WriteFile(dir, datadir.StatesFile, []byte(content)); err != nil {
			t.Fatal(err)
		}
		states, err := OpenStates(dir)
		if want == "" {
			if err != nil || states.byName["p"].State != Paused {
				t.Errorf("%s: got %v, %v", content, states, err)
			}
		} else if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), datadir.StatesFile) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		params sdk.Params
		plan   sdk.Plan
		want   []string
	}{
		{},
		{params: sdk.Params{"ack.window": "0", "max.store.connection.attempts": "1"}, plan: sdk.Plan{Workers: MaxWorkers, First: sdk.Send("")}},
		{params: sdk.Params{"ack.window": "-1", "max.store.connection.attempts": "0"}, want: []string{"invalid ack.window", "invalid max.store.connection.attempts"}},
		{params: sdk.Params{"rate.limit": "0.5", "ordering.key": "k", "look.ahead": "5", "reactivate.after": "1m"}},
		{params: sdk.Params{"rate.limit": "NaN", "look.ahead": "0", "reactivate.after": "0"}, want: []string{"invalid rate.limit", "invalid look.ahead", "invalid reactivate.after"}},
		{params: sdk.Params{"retry.mode": "Deferred", "breaker.failures": "5"}, plan: sdk.Plan{Batch: sdk.MaxBatch, BatchWait: 1}},
		{params: sdk.Params{"breaker.failures": "0"}},
		{params: sdk.Params{"retry.mode": "later", "breaker.failures": "-1"}, want: []string{"invalid retry.mode", "invalid breaker.failures"}},
		{params: sdk.Params{"breaker.failures": "20"}, want: []string{"invalid breaker.failures"}},
		{params: sdk.Params{"ordering.key": "k", "look.ahead": "5"}, plan: sdk.Plan{Batch: 6}, want: []string{"invalid look.ahead"}},
		{plan: sdk.Plan{Batch: sdk.MaxBatch + 1}, want: []string{"invalid "}},
		{plan: sdk.Plan{BatchWait: time.Second}, want: []string{"invalid "}},
		{plan: sdk.Plan{Workers: MaxWorkers + 1}, want: []string{"invalid "}},
		{plan: sdk.Plan{Interval: -1}, want: []string{"invalid "}},
		{plan: sdk.Plan{Pause: 1}, want: []string{"ignored "}},
		{plan: sdk.Plan{Cron: "* * * * *"}, want: []string{"invalid cronExpression"}},
		{plan: sdk.Plan{Cron: "0 0 0 * * ? 1999"}, want: []string{"risk cronExpression"}},
		{plan: sdk.Plan{First: sdk.Inject("")}, want: []string{"invalid "}},
		{plan: sdk.Plan{First: sdk.Decision{Target: "shop"}}, want: []string{"invalid "}},
		{plan: sdk.Plan{First: sdk.Drop("")}, want: []string{"risk "}},
	} {
		findings := Check(c.params, c.plan)
		if !slices.EqualFunc(findings, c.want, func(f sdk.Finding, want string) bool { return string(f.Code)+" "+f.Param == want }) {
			t.Errorf("%v, %+v: got %q, want %q", c.params, c.plan, findings, c.want)
		}
	}
}

func TestStartRefusesWhatCheckRefuses(t *testing.T) {
	r := &rig{plan: sdk.Plan{Workers: MaxWorkers + 1}}
	if _, err := Start(Config{Source: &fakeStore{}, Processor: r, Actions: r, States: &States{}}); err == nil || !strings.Contains(err.Error(), "10000") {
		t.Errorf("got %v", err)
	}
}
