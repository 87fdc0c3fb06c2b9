package admin_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// forEachDamaged runs a test with a damaged record "a" in the store "other". It failed in "orders".
func forEachDamaged(t *testing.T, test func(t *testing.T, r rig)) {
	parked := func(text string) *sdk.Record {
		return &sdk.Record{ID: "a", Body: []byte("half"), Failure: &sdk.Failure{Store: "orders", Error: text}}
	}
	coded := func(code sdk.FailureCode) *sdk.Record {
		r := parked("in other words")
		return message.WithFailure(r, code, r.Failure)
	}
	for name, record := range map[string]*sdk.Record{
		"a cut-off reply":               coded(sdk.CutOffReply),
		"an unreadable record":          coded(sdk.UnreadableRecord),
		"a cut-off reply, no code":      parked("the reply is not whole: unexpected EOF"),
		"an unreadable record, no code": parked("unreadable record: no bytes"),
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r rig) {
				check(t, r.Stores.Move(t.Context(), "other", record))
				test(t, r)
			})
		})
	}
}

func TestADamagedMessageIsReplayedOnlyOnceCorrectedWhereverItWasMoved(t *testing.T) {
	forEachDamaged(t, func(t *testing.T, r rig) {
		r.finish(admin.Order{Verb: admin.Replay, Store: "other"}, 0, 1)
		r.finish(admin.Order{Verb: admin.Move, Store: "other", To: "small"}, 1, 0)
		reasons := r.finish(admin.Order{Verb: admin.Replay, Store: "small"}, 0, 1).Reasons
		if !strings.Contains(reasons[0], "corrected body") {
			t.Errorf("the reason is %q", reasons[0])
		}
		r.finish(admin.Order{Verb: admin.Replay, Store: "small", IDs: []string{"a"}, Correction: &admin.Correction{Body: []byte("whole")}}, 1, 0)
		back := r.holds("orders", "a")[0]
		if string(back.Body) != "whole" || back.Failure != nil || len(slices.DeleteFunc(slices.Clone(back.Properties), message.IsCorrectionMark)) > 0 {
			t.Errorf("it came back as %+v", back)
		}
	})
}

// idle is a processor that is never asked, since it does not start active.
type idle struct {
	sdk.Processor
	delivery.Actions
}

func (idle) Plan() sdk.Plan { return sdk.Plan{} }

func TestAMoveDoesNotMakeADamagedMessageDeliverable(t *testing.T) {
	forEachDamaged(t, func(t *testing.T, r rig) {
		states, err := delivery.OpenStates(t.TempDir())
		check(t, err)
		loop, err := delivery.Start(delivery.Config{
			Name: "deliver", Store: "small", Source: r.Stores.Get("small"), Params: sdk.Params{"is.active": "false"},
			Processor: idle{}, Actions: idle{}, States: states, Logger: slog.New(slog.DiscardHandler),
		})
		check(t, err)
		defer func() { check(t, loop.Stop(context.Background())) }()
		r.Processors = func() []admin.Processor {
			return []admin.Processor{{Name: "deliver", Store: "small", Loop: loop}}
		}

		for _, to := range []string{"orders", "small"} {
			r.finish(admin.Order{Verb: admin.Move, Store: "other", To: to}, 0, 1)
			r.holds(to)
		}
		r.holds("other", "a")
	})
}

func TestAPanicInAReplayLeavesTheMessageAndGoesOn(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.Logger = slog.New(slog.DiscardHandler)
		r.Enter = func() (*flow.Env, func()) { panic("a bug") }
		check(t, r.Stores.Move(t.Context(), "other", &sdk.Record{
			ID:         "reply",
			Properties: []sdk.Property{{Scope: "esb", Name: "reply-sequence", Value: "answer"}},
			Failure:    &sdk.Failure{Store: "orders"},
		}))
		r.put("other", &sdk.Failure{Store: "orders"}, "good")
		reasons := r.finish(admin.Order{Verb: admin.Replay, Store: "other"}, 1, 1).Reasons
		if reasons[0] != "reply: panic: a bug" {
			t.Errorf("the reason is %q", reasons[0])
		}
		r.holds("other", "reply")
	})
}
