package e2e

import (
	"net/http"
	"testing"

	"github.com/esb/esb/test/internal/harness"
)

func TestSavedStateSurvivesARestartAndBeatsIsActive(t *testing.T) {
	t.Parallel()
	for verb, state := range map[string]string{"deactivate": "deactivated", "pause": "paused"} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			shop := upBackend(t, nil)
			b := startBus(t, badgerStore, intake, forwarder(shop, "is.active=true"))
			b.ask("processor", verb, "deliver")
			b.post("A")
			for _, end := range []func(){b.kill, b.stop} {
				end()
				b.start()
				b.awaitState("deliver", state)
			}
			shop.staysAt(0)
			b.control("deliver", "activate")
			shop.awaitBodies("A")
		})
	}
	t.Run("activate", func(t *testing.T) {
		t.Parallel()
		shop := upBackend(t, nil)
		b := startBus(t, badgerStore, intake, forwarder(shop, inactive))
		b.awaitState("deliver", "deactivated")
		b.control("deliver", "activate")
		b.kill()
		b.start()
		b.post("A")
		shop.awaitBodies("A")
	})
}

func TestReasonForDeactivationSurvivesARestart(t *testing.T) {
	t.Parallel()
	b := startBus(t, badgerStore, intake, forwarder(upBackend(t, statuses(502))))
	b.post("A")
	before := b.awaitState("deliver", "deactivated").Reason
	contains(t, before, "502")
	b.kill()
	b.start()
	same(t, "the reason", []string{b.awaitState("deliver", "deactivated").Reason}, []string{before})
}

func TestStoppingDuringRetriesLeavesTheProcessorActive(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, statuses(500, 200))
	b := startBus(t, badgerStore, intake, forwarder(shop, "max.delivery.attempts=2", "client.retry.interval=1h"))
	b.post("A")
	id := shop.await(1)[0].Header.Get("ESB-Message-Id")
	b.awaitLog("attempt failed")
	b.stop()
	b.start()
	b.awaitState("deliver", "active")
	b.ask("store", "replay", "orders", id)
	b.awaitDepth("orders", 0)
	shop.awaitBodies("A", "A")
}

func TestPausedProcessorKeepsRetryingAndTakesNothingNew(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, statuses(500))
	b := startBus(t, badgerStore, intake, forwarder(shop, unlimited))
	b.post("A", "B", "C")
	shop.await(1)
	b.control("deliver", "pause")
	shop.await(len(shop.Requests()) + 3)

	shop.up(nil)
	b.awaitStored("orders", "B", "C")
	tries := shop.Bodies()
	shop.staysAt(len(tries))
	b.awaitState("deliver", "paused")
	b.control("deliver", "activate")
	shop.awaitBodies(append(tries, "B", "C")...)
}

func TestCleanStopFinishesTheAttemptInFlight(t *testing.T) {
	t.Parallel()
	gate := newGate(t)
	shop := upBackend(t, func(http.ResponseWriter, harness.Request) { gate.wait() })
	b := startBus(t, badgerStore, intake, forwarder(shop))
	b.post("A", "B")
	shop.await(1)
	stopped := make(chan error, 1)
	go func() { stopped <- b.Stop() }()
	b.awaitLog("draining")
	gate.open()
	check(t, <-stopped)

	b.start()
	b.awaitDepth("orders", 0)
	shop.awaitBodies("A", "B")
}
