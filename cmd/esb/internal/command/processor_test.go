package command

import (
	"testing"
	"time"

	"github.com/esb/esb/internal/adminapi"
)

func TestAProcessorsRowSaysWhatItWaitsFor(t *testing.T) {
	until := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	counted := new(int64(0))
	for _, c := range []struct {
		processor      adminapi.Processor
		retrying, note string
	}{
		{adminapi.Processor{Deferred: counted}, "", ""},
		{adminapi.Processor{LastError: "slow"}, "unknown", ""},
		{adminapi.Processor{Retrying: 2, Reason: "paused", LastError: "slow"}, "at least 2", "paused"},
		{
			adminapi.Processor{Retrying: 1, Deferred: counted, LastError: "busy", Waiting: &adminapi.Waiting{Cause: "retry", Detail: "a failed: busy", Until: until}},
			"1", "waiting (retry) until " + when(until) + ": a failed: busy",
		},
		{
			adminapi.Processor{
				Deferred: counted, Waiting: &adminapi.Waiting{Cause: "keys", Detail: "9 messages wait"},
				Health: adminapi.Health{Label: "Held up by failing keys", Detail: "It waits: 9 messages wait."},
			},
			"", "It waits: 9 messages wait; waiting (keys)",
		},
		{
			adminapi.Processor{
				Deferred: counted, State: "paused", Reason: "by an operator",
				Health: adminapi.Health{Label: "Paused, still retrying", Detail: "It has failed once: busy."},
			},
			"", "by an operator; It has failed once: busy",
		},
	} {
		if retrying, note := retryingOf(c.processor), noteOnProcessor(c.processor); retrying != c.retrying || note != c.note {
			t.Errorf("got %q and %q, want %q and %q", retrying, note, c.retrying, c.note)
		}
	}
}
