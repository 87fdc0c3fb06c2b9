package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/delivery/scheduler"
	coremessage "github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// hour is a time of the day on which a bubble's clock starts.
func hour(n int) time.Time { return time.Date(2000, 1, 1, n, 0, 0, 0, time.UTC) }

func waitingProcessor(name string, status delivery.Status, depth sdk.Depth) Processor {
	return Processor{Name: name, Loop: &lever{status: status}, Deferred: func(context.Context) (sdk.Depth, error) { return depth, nil }}
}

func uncountedProcessor(name string) Processor {
	status := delivery.Status{State: delivery.Active, Retrying: 1, NextAttempt: hour(2)}
	return Processor{Name: name, Loop: &lever{status: status}, Deferred: shelf{hangs: true}.Count}
}

func TestAProcessorShowsWhatItWaitsForAndUntilWhen(t *testing.T) {
	held := delivery.Status{
		State: delivery.Active, InFlight: 2, Retrying: 2, NextAttempt: hour(2),
		Waiting: scheduler.Waiting{For: scheduler.ForKeys, Detail: "http://shop.test/?token=hunter2"},
	}
	const heldWaiting = `,"waiting":{"cause":"keys","detail":"http://shop.test/?token=********"}`
	three := func(due time.Time) sdk.Depth { return sdk.Depth{Deferred: 3, NextDue: due} }
	for name, c := range map[string]struct {
		status delivery.Status
		depth  sdk.Depth
		want   string
	}{
		"none is deferred":      {held, sdk.Depth{}, `2,"deferred":0,"nextAttempt":"2000-01-01T02:00:00Z"` + heldWaiting},
		"a deferred one first":  {held, three(hour(1)), `5,"deferred":3,"nextAttempt":"2000-01-01T01:00:00Z"` + heldWaiting},
		"a held one first":      {held, three(hour(3)), `5,"deferred":3,"nextAttempt":"2000-01-01T02:00:00Z"` + heldWaiting},
		"busy with others":      {delivery.Status{State: delivery.Active, InFlight: 1}, three(hour(1)), `3,"deferred":3,"nextAttempt":"2000-01-01T01:00:00Z"`},
		"paused":                {delivery.Status{State: delivery.Paused}, three(hour(1)), `3,"deferred":3,"nextAttempt":"2000-01-01T01:00:00Z"`},
		"a deferred one is due": {delivery.Status{State: delivery.Active}, three(hour(0)), `3,"deferred":3,"nextAttempt":"2000-01-01T00:00:00Z"`},
		"all are deferred": {
			delivery.Status{State: delivery.Active}, three(hour(1)),
			`3,"deferred":3,"nextAttempt":"2000-01-01T01:00:00Z","waiting":{"cause":"retry","detail":"3 messages are deferred","until":"2000-01-01T01:00:00Z"}`,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			answer := ask(serve(nil, waitingProcessor("p", c.status, c.depth)), "GET /processors/p").Body.String()
			answer, _, _ = strings.Cut(answer, `,"onFailure":`)
			if _, got, _ := strings.Cut(answer, `"retrying":`); got != c.want {
				t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
			}
		})
	}
}

func TestProcessorsWhoseStoresHangStillList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		list := decode[[]adminapi.Processor](t, ask(serve(nil, uncountedProcessor("a"), uncountedProcessor("b")), "GET /processors"))
		if len(list) != 2 || time.Since(start) != deferredTimeout {
			t.Fatalf("after %v: %+v", time.Since(start), list)
		}
		if p := list[1]; p.Deferred != nil || p.Retrying != 1 || !p.NextAttempt.Equal(hour(2)) {
			t.Errorf("got %+v", p)
		}
	})
}

type fixedDepth sdk.Depth

func (d fixedDepth) Count(context.Context) (sdk.Depth, error) { return sdk.Depth(d), nil }

func TestMetricsAndStoresCountTheDeferred(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		depth := sdk.Depth{Messages: 4, Deferred: 3, NextDue: hour(1)}
		orders := Store{Name: "orders"}
		orders.Counter = fixedDepth(depth)
		active := delivery.Status{State: delivery.Active}
		h := handler(Options{
			Token:   testToken,
			Stores:  func() []Store { return []Store{orders} },
			Plugins: func() []Plugin { return nil },
			Processors: func() []Processor {
				return []Processor{waitingProcessor("p", active, depth), waitingProcessor("idle", active, sdk.Depth{}), uncountedProcessor("away")}
			},
		})
		metrics := askAs(h, "", "GET /metrics").Body.String()
		for _, want := range []string{
			`esb_store_deferred{store="orders"} 3`,
			`esb_processor_retrying{processor="p"} 3`,
			fmt.Sprint(`esb_processor_next_attempt_timestamp_seconds{processor="p"} `, float64(hour(1).Unix())),
			`esb_processor_next_attempt_timestamp_seconds{processor="idle"} 0`,
			`esb_processor_waiting{cause="retry",processor="p"} 1`,
			`esb_processor_waiting{cause="endpoint",processor="p"} 0`,
			`esb_processor_waiting{cause="retry",processor="idle"} 0`,
		} {
			if !strings.Contains(metrics, "\n"+want+"\n") {
				t.Errorf("no %s in\n%s", want, metrics)
			}
		}
		if strings.Contains(metrics, `esb_processor_retrying{processor="away"}`) {
			t.Error("a count that is unknown is given")
		}
		if s := decode[adminapi.Store](t, ask(h, "GET /stores/orders")); s.Deferred != 3 {
			t.Errorf("got %+v", s)
		}
	})
}

func TestAMessageShowsItsAttemptsMaskedAndNeverTheirStoredForm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts := coremessage.Attempts{}.
			With(hour(0), sdk.Outcome{Action: sdk.ActionSend, Error: "no answer to long-hunter2"}).
			With(hour(1), sdk.Outcome{Action: sdk.ActionSend, Status: 503, Error: "busy", Reply: []byte("not long-hunter2"), Header: sdk.Headers{"X-Own": {"private"}}})
		shown := func(wait coremessage.Wait) string {
			attempts.Wait = wait
			r := &sdk.Record{Headers: []sdk.Header{{Name: "X-Api-Key", Value: "long-hunter2"}}}
			text, _ := json.Marshal(messageJSON(r.WithAttempts(attempts.Encode())))
			_, rest, _ := strings.Cut(string(text), `"properties":`)
			return rest
		}
		const want = `[],"bodySize":0,"lastReply":"not ********","attempts":[{"at":"2000-01-01T00:00:00Z","status":0,"error":"no answer to ********"},` +
			`{"at":"2000-01-01T01:00:00Z","status":503,"error":"busy"}],"nextAttempt":"2000-01-01T02:00:00Z","failure":null}`
		if got := shown(coremessage.Wait{Until: hour(2), For: 5 * time.Hour}); got != want {
			t.Errorf(" got %s\nwant %s", got, want)
		}
		if got := shown(coremessage.Wait{Until: hour(9), For: 2 * time.Hour}); got != want {
			t.Errorf("with the clock set back:\n got %s\nwant %s", got, want)
		}
	})
}

func TestAReplyThatWasCutInACredentialShowsNoHalfOfIt(t *testing.T) {
	const key = "0123456789abcdef"
	start := strings.Repeat("-", coremessage.ReplyStart-10)
	reply := []byte(start + key[:10])
	r := &sdk.Record{Headers: []sdk.Header{{Name: "X-Api-Key", Value: key}}}
	attempts := coremessage.Attempts{}.With(hour(0), sdk.Outcome{Action: sdk.ActionSend, Reply: reply})
	retried := messageJSON(r.WithAttempts(attempts.Encode())).LastReply
	r.Failure = &sdk.Failure{Reply: reply}
	for _, got := range []string{retried, messageJSON(r).Failure.Reply} {
		if got != start+"********" {
			t.Errorf("it ends in %q", strings.TrimPrefix(got, start))
		}
	}
}
