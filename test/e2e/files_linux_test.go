package e2e

import (
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/esb/esb/test/need"
)

func TestMoreIdleCallersThanFilesHarmNobody(t *testing.T) {
	t.Parallel()
	need.Slow(t, "waits for idle connections to give way")
	shop := upBackend(t, nil)
	b := newBus(t, badgerStore, failedStore, intake, forwarder(shop, toFailed, "max.delivery.attempts=1"))
	b.Wrapper = []string{"sh", "-c", `ulimit -n 1024 && exec "$@"`, "sh"}
	b.start()
	for range 1100 {
		b.dial(b.HTTP, "")
	}
	b.awaitState("deliver", "active")
	bodies := numbered(20)
	b.post(bodies...)
	shop.awaitBodies(bodies...)

	check(t, b.KillPlugin("badger"))
	await(t, "the store to be back", func() bool { return b.offer("after the restart") })
	shop.await(len(bodies) + 1)
	b.awaitDepth("failed", 0)
	if strings.Contains(b.Log(), "too many open files") {
		t.Error("esb ran out of files")
	}
}

func TestALackOfFilesCostsAMessageNoAttempt(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, nil)
	relay := `<proxy name="Relay"><target><endpoint><address uri="` + shop.URL() + `">
		<suspendOnFailure><initialDuration>600000</initialDuration></suspendOnFailure>
	</address></endpoint></target></proxy>`
	b := startBus(t, badgerStore, failedStore, intake, relay, forwarder(shop, toFailed, "max.delivery.attempts=1"))
	// This opens the connection that the requests below use.
	b.request(http.StatusNotFound, http.MethodGet, "/nowhere", "")

	var limit unix.Rlimit
	check(t, unix.Prlimit(b.PID(), unix.RLIMIT_NOFILE, nil, &limit))
	check(t, unix.Prlimit(b.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: limit.Max}, nil))
	b.post("stored")
	b.awaitLog("too many open files")
	contains(t, b.request(http.StatusServiceUnavailable, http.MethodPost, "/services/Relay", "refused").body, "open files")

	check(t, unix.Prlimit(b.PID(), unix.RLIMIT_NOFILE, &limit, nil))
	same(t, "the attempt", header(shop.awaitBodies("stored"), "ESB-Attempt"), []string{"1"})
	b.request(http.StatusOK, http.MethodPost, "/services/Relay", "relayed")
	b.awaitDepth("failed", 0)
}
