package processors_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

func wait(t *testing.T, p sdk.Processor, failures int, last sdk.Outcome) time.Duration {
	t.Helper()
	last.Action = sdk.ActionSend
	d, err := p.Decide(t.Context(), sdk.Delivery{Failures: failures, Last: last})
	if err != nil || d.Action != sdk.ActionSend {
		t.Fatalf("got %+v, %v", d, err)
	}
	return d.Delay
}

func TestWaitsGrowWithJitterUpToTheMaximum(t *testing.T) {
	const ms = time.Millisecond
	p := mustLoad(t, "forwarding max.delivery.attempts=-1 retry.backoff.multiplier=2.5")
	for failures, bounds := range map[int][2]time.Duration{
		1: {1000 * ms, 1200 * ms}, 2: {2000 * ms, 3000 * ms}, 3: {5000 * ms, 7500 * ms},
		64: {4 * time.Minute, 5 * time.Minute}, math.MaxInt: {4 * time.Minute, 5 * time.Minute},
	} {
		seen := map[time.Duration]bool{}
		for range 200 {
			got := wait(t, p, failures, sdk.Outcome{})
			if seen[got] = true; got < bounds[0] || got > bounds[1] {
				t.Fatalf("after %d failures: %v, want within %v", failures, got, bounds)
			}
		}
		if len(seen) < 100 {
			t.Errorf("after %d failures: only %d different waits", failures, len(seen))
		}
	}
	huge := mustLoad(t, "forwarding max.delivery.attempts=-1 retry.backoff.multiplier=1e300 retry.backoff.max=2500000h")
	if got := wait(t, huge, 1000, sdk.Outcome{}); got < 2000000*time.Hour {
		t.Errorf("a huge wait became %v", got)
	}
}

func TestRetryAfterLengthensAWaitUpToTheMaximum(t *testing.T) {
	for _, c := range []struct {
		params      string
		status      int
		asked, want time.Duration
	}{
		{"", 429, time.Minute, time.Minute},
		{"", 503, time.Hour, 5 * time.Minute},
		{"", 500, time.Minute, time.Second},
		{"retry.backoff.multiplier=1", 503, 0, time.Second},
		{"retry.backoff.multiplier=2", 503, time.Minute, time.Minute},
		{"retry.backoff.max=0", 503, time.Minute, time.Second},
		{"retry.schedule=1s,2h,3h", 503, time.Minute, 2 * time.Hour},
		{"retry.schedule=1s,2s,3h", 503, time.Hour, time.Hour},
		{"retry.schedule=1s,2s,3h", 503, 9 * time.Hour, 3 * time.Hour},
		{"retry.schedule=1s,2s,3h retry.backoff.max=8h", 429, 9 * time.Hour, 8 * time.Hour},
		{"retry.schedule=1s,2s", 429, time.Minute, time.Minute},
		{"client.retry.interval=30s", 429, time.Second, 30 * time.Second},
		{"client.retry.interval=1h retry.backoff.multiplier=2", 429, 2 * time.Hour, time.Hour},
	} {
		if got := wait(t, mustLoad(t, "forwarding "+c.params), 2, sdk.Outcome{Status: c.status, RetryAfter: c.asked}); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestARejectedMessageIsParkedAndNeverSentAgainOrDropped(t *testing.T) {
	for config, attempt := range map[string]sdk.Action{
		"forwarding max.delivery.attempts=2":                        sdk.ActionSend,
		"forwarding max.delivery.attempts=2 max.delivery.drop=true": sdk.ActionSend,
		"forwarding max.delivery.attempts=4":                        sdk.ActionSend,
		"forwarding max.delivery.attempts=-1":                       sdk.ActionSend,
		"sampling sequence=s":                                       sdk.ActionInject,
	} {
		p := mustLoad(t, config+" fail.status.codes=400,422"+failStore)
		var got []string
		for delivery := (sdk.Delivery{}); delivery.Failures < 12 && delivery.Last.Action != sdk.ActionDeactivate; {
			d, err := p.Decide(t.Context(), delivery)
			if err != nil || d.Exhausted != (d.Action != attempt) || d.Action == sdk.ActionMove && (d.Delay == 0) != (delivery.Failures == 2) {
				t.Errorf("%s, after %d failures: %+v, %v", config, delivery.Failures, d, err)
			}
			got = append(got, string(d.Action))
			delivery = failed(delivery, sdk.Outcome{Action: d.Action, Status: map[int]int{0: 500, 1: 422}[delivery.Failures]})
		}
		want := strings.Repeat(string(attempt)+" ", 2) + "move move move move move deactivate"
		if strings.HasSuffix(config, "=-1") {
			want = "send send" + strings.Repeat(" move", 10)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s:\n got %s\nwant %s", config, got, want)
		}
	}
}

func TestAMessageIsParkedAfterItsLimitIsLowered(t *testing.T) {
	p := mustLoad(t, "forwarding max.delivery.attempts=3"+failStore)
	delivery := sdk.Delivery{Failures: 50, FailedSends: 50, Last: sdk.Outcome{Action: sdk.ActionSend}}
	for _, want := range []sdk.Action{"move", "move", "move", "move", "move", "deactivate"} {
		d, err := p.Decide(t.Context(), delivery)
		if err != nil || d.Action != want || d.Delay > 4*time.Second {
			t.Fatalf("after %d failed moves: got %+v, %v, want %s", delivery.FailedMoves, d, err, want)
		}
		delivery = failed(delivery, sdk.Outcome{Action: d.Action})
	}
}
