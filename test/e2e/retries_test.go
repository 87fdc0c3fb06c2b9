package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

func inEachRetryMode(t *testing.T, test func(t *testing.T, mode string)) {
	t.Parallel()
	for _, mode := range []string{"in-order", "deferred"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			test(t, "retry.mode="+mode)
		})
	}
}

// awaitWait returns the first message of "orders" once its failures, and the wait after them, are stored.
func (b *bus) awaitWait(failures int) harness.Stored {
	b.t.Helper()
	var stored []harness.Stored
	await(b.t, fmt.Sprint("the wait after failure ", failures), func() bool {
		stored, _ = b.List("orders") // A failure counts as not yet.
		return len(stored) > 0 && len(stored[0].Attempts) == failures && !stored[0].NextAttempt.IsZero()
	})
	return stored[0]
}

func TestAKillBetweenAttemptsKeepsTheirCountAndTheTimeOfTheNext(t *testing.T) {
	inEachRetryMode(t, func(t *testing.T, mode string) {
		const wait = 4 * time.Second
		shop := upBackend(t, statuses(501, 502, 503))
		b := startBus(t, badgerStore, failedStore, intake, endpoint("shop", shop.URL()),
			processor("deliver", "forwarding", "orders", "target.endpoint=shop", "interval=0", mode, toFailed, fmt.Sprint("retry.schedule=20ms, ", wait)))
		b.post("A")
		due := b.awaitWait(2).NextAttempt
		b.kill()
		// So a wait that began again would end much later.
		time.Sleep(wait / 2)
		b.start()
		var p harness.Processor
		await(t, "the time of the third attempt, unless a slow start has outlasted it", func() bool {
			p, _ = b.Processor("deliver") // A failure counts as not yet.
			return !p.NextAttempt.IsZero() || len(shop.Requests()) > 2
		})
		if p.NextAttempt.Sub(due) >= wait/2 {
			t.Errorf("the third attempt was due at %v, and after the restart at %v", due, p.NextAttempt)
		}

		parked := b.awaitStored("failed", "A")[0]
		requests := shop.awaitBodies("A", "A", "A")
		if waited := requests[2].At.Sub(requests[1].At); waited < wait-10*time.Millisecond {
			t.Errorf("the third attempt came after %v", waited)
		}
		var got []string
		for _, attempt := range parked.Attempts {
			got = append(got, fmt.Sprint(attempt.Status))
		}
		same(t, "the parked message", got, []string{"501", "502", "503"})
		if parked.Failure.Attempts != 3 || parked.Property("attempts") != "" {
			t.Errorf("the parked message is %+v, with the failure %+v", parked, parked.Failure)
		}
		contains(t, b.ask("store", "show", "failed", parked.ID), "Failed attempts:", "  501  ", "  502  ", "  503  ")
	})
}

func TestAWaitIsShownAndOutlastsAnOperatorsCommands(t *testing.T) {
	inEachRetryMode(t, func(t *testing.T, mode string) {
		shop := upBackend(t, func(w http.ResponseWriter, _ harness.Request) {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		// With one key, the others wait behind the first in either mode.
		b := startBus(t, badgerStore, intake, forwarder(shop, mode, "max.delivery.attempts=2", "retry.backoff.max=2h", "ordering.key=$trp:X-Customer"))
		b.post("A")
		due := b.awaitWait(1).NextAttempt
		if wait := due.Sub(shop.await(1)[0].At); wait < time.Hour-time.Second || wait > time.Hour+harness.Patience {
			t.Errorf("the message shows a wait of %v", wait)
		}

		b.post("B", "C", "D")
		for _, m := range b.awaitStored("orders", "A", "B", "C", "D")[1:] {
			b.ask("store", "rm", "orders", m.ID, "--yes")
		}
		b.awaitStored("orders", "A")
		var p harness.Processor
		await(t, "the processor to show its wait", func() bool {
			p, _ = b.Processor("deliver") // A failure counts as not yet.
			return p.Waiting.Cause == "retry" && p.Retrying == 1
		})
		if p.State != "active" || p.NextAttempt.Sub(due).Abs() > harness.Patience || p.Waiting.Until.Sub(due).Abs() > harness.Patience {
			t.Errorf("the message is due at %v, and the processor is %+v", due, p)
		}
		contains(t, b.ask("processor", "ls"), "NEXT-ATTEMPT", "waiting (retry) until ")
		contains(t, b.metrics(), `esb_processor_waiting{cause="retry",processor="deliver"} 1`)
		shop.staysAt(1)
	})
}

func TestOnlyTheBadMessageOfABatchIsParked(t *testing.T) {
	t.Parallel()
	const bad = `{"n":-3}`
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		if strings.Contains(r.Body, bad) {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	})
	b := startBus(t, badgerStore, failedStore, intake, forwarder(shop, inactive, toFailed, "fail.status.codes=422", "batch.size=3", "batch.wait=1m"))
	for _, body := range []string{`{"n":1}`, bad, `{"n":3}`, `{"n":4}`, `{"n":5}`, `{"n":6}`} {
		b.request(http.StatusAccepted, http.MethodPost, ordersPath, body, "Content-Type", "application/json")
	}
	b.control("deliver", "activate")
	b.awaitDepth("orders", 0)
	b.awaitStored("failed", bad)
	for _, r := range shop.awaitBodies(`[{"n":1},{"n":-3},{"n":3}]`, `[{"n":1}]`, `[{"n":-3}]`, `[{"n":3}]`, `[{"n":4},{"n":5},{"n":6}]`) {
		var elements []any
		check(t, json.Unmarshal([]byte(r.Body), &elements))
		if ids := r.Header.Get("ESB-Message-Ids"); ids == "" || strings.Count(ids, ",")+1 != len(elements) {
			t.Errorf("%s has the IDs %q", r.Body, ids)
		}
	}
}
