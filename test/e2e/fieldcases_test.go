package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

// These are faults that users of WSO2 have met.

func TestJSONSurvivesARetry(t *testing.T) {
	t.Parallel()
	const body = `{"zip":"01234","flag":"false","qty":2}`
	shop := upBackend(t, statuses(500, 200))
	b := startBus(t, badgerStore, intake, forwarder(shop))
	b.request(http.StatusAccepted, http.MethodPost, ordersPath, body, "Content-Type", "application/json")
	b.awaitDepth("orders", 0)
	shop.awaitBodies(body, body)
}

func TestRetrySendsTheRequestNotTheLastResponse(t *testing.T) {
	t.Parallel()
	const body, xml = `<pay id="9"/>`, "application/xml"
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		if r.N <= 2 {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprint(w, `{"error":"later"}`)
		}
	})
	b := startBus(t, badgerStore, intake, forwarder(shop))
	b.request(http.StatusAccepted, http.MethodPost, ordersPath, body, "Content-Type", xml)
	b.awaitDepth("orders", 0)
	same(t, "Content-Type", header(shop.awaitBodies(body, body, body), "Content-Type"), []string{xml, xml, xml})
}

func TestActionHeadersMethodPathAndQueryAreForwarded(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, nil)
	b := startBus(t, badgerStore, intake, forwarder(shop),
		`<api name="Stock" context="/stock"><resource><inSequence><store messageStore="orders"/></inSequence></resource></api>`)
	b.request(http.StatusAccepted, http.MethodPost, ordersPath, soap(1), "Content-Type", soapType, "SOAPAction", "urn:ship", "X-Trace", "t1")
	b.request(http.StatusAccepted, http.MethodPut, "/stock/items/7?mode=a%20b", "seven")
	got := shop.awaitBodies(soap(1), "seven")
	same(t, "the SOAP request", []string{got[0].Header.Get("SOAPAction"), got[0].Header.Get("X-Trace")}, []string{"urn:ship", "t1"})
	same(t, "the REST request", []string{got[1].Method, got[1].URI}, []string{http.MethodPut, "/shop/items/7?mode=a%20b"})
}

func TestOneWayMessagesAreStillChecked(t *testing.T) {
	t.Parallel()
	gate := newGate(t)
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		if r.N == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		} else {
			gate.wait()
		}
	})
	b := startBus(t, badgerStore, forwarder(shop), `<proxy name="Orders"><target><inSequence>
		<property name="OUT_ONLY" value="true"/><store messageStore="orders"/>
	</inSequence></target></proxy>`)
	b.post("A")
	shop.await(2)
	b.awaitStored("orders", "A")
	gate.open()
	b.awaitDepth("orders", 0)
	shop.awaitBodies("A", "A")
}

// keeper is a sequence that writes to a store of the same name, where a test can see that it ran.
func keeper(name string) string {
	return store(name, "badger") + fmt.Sprintf(`<sequence name=%q><store messageStore=%[1]q/></sequence>`, name)
}

func TestEmptySuccessIsASuccess(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		if r.N == 1 {
			w.Header().Set("Content-Type", "application/json")
		}
		statuses(200, 202, 204)(w, r)
	})
	b := startBus(t, badgerStore, intake, forwarder(shop, "message.processor.reply.sequence=replies"),
		`<sequence name="replies"><log level="full"/></sequence>`)
	b.post("A", "B", "C")
	b.awaitDepth("orders", 0)
	shop.awaitBodies("A", "B", "C")
	b.awaitState("deliver", "active")
	if depth, _ := b.Depth("deliver.replies"); depth > 0 {
		t.Errorf("the reply sequence failed on %d empty replies", depth)
	}
}

func TestEveryListedNonRetryCodeIsObeyed(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, statuses(300, 429, 503, 200))
	b := startBus(t, badgerStore, intake, keeper("replies"),
		forwarder(shop, "non.retry.status.codes=300, 429", "message.processor.reply.sequence=replies"))
	b.post("A", "B", "C")
	b.awaitDepth("orders", 0)
	shop.awaitBodies("A", "B", "C", "C")
	var seen []string
	for _, m := range b.awaitStored("replies", "", "", "") {
		seen = append(seen, m.Property("HTTP_SC"))
	}
	same(t, "the reply sequence's HTTP_SC", seen, []string{"300", "429", "200"})
}

func TestOneBadMessageIsParkedAndDoesNotStopTheRest(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, refusing("B"))
	b := startBus(t, badgerStore, store("failed", "badger"), intake,
		forwarder(shop, "max.delivery.attempts=3", "message.processor.failMessagesStore=failed"))
	b.post("A", "B", "C")
	b.awaitDepth("orders", 0)
	requests := shop.awaitBodies("A", "B", "B", "B", "C")
	b.awaitState("deliver", "active")

	parked := b.awaitStored("failed", "B")[0]
	if f := parked.Failure; f == nil || f.Store != "orders" || f.Processor != "deliver" || f.Attempts != 3 || f.Status != 500 {
		t.Errorf("the parked message's failure is %+v", f)
	}
	same(t, "the parked message's ID", []string{parked.ID}, header(requests[1:2], "ESB-Message-Id"))
	contains(t, b.ask("store", "ls"), "orders", "failed")
	contains(t, b.ask("store", "browse", "failed"), parked.ID, "500")
	contains(t, b.ask("store", "show", "failed", parked.ID), "not this one")
	b.awaitStored("failed", "B")
}

func TestOneBadMessageDeactivatesAProcessorWithoutAFailStore(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, refusing("B"))
	b := startBus(t, badgerStore, intake, forwarder(shop, "max.delivery.attempts=3"))
	b.post("A", "B", "C")
	contains(t, b.awaitState("deliver", "deactivated").Reason, "3 attempts", "500")
	b.awaitStored("orders", "B", "C")
	shop.awaitBodies("A", "B", "B", "B")
}

func TestDeactivationInterruptsRetrying(t *testing.T) {
	t.Parallel()
	const retry = 30 * time.Second
	shop := upBackend(t, statuses(500))
	b := startBus(t, badgerStore, intake, forwarder(shop, unlimited, "client.retry.interval=30000"))
	b.post("A")
	first := shop.await(1)[0]
	b.awaitLog("attempt failed")
	b.ask("processor", "deactivate", "deliver")
	b.awaitState("deliver", "deactivated")
	shop.staysAt(1)
	b.awaitStored("orders", "A")

	// The wait goes on once the processor is active, until a replay ends it.
	shop.up(nil)
	b.control("deliver", "activate")
	shop.staysAt(1)
	b.ask("store", "replay", "orders", first.Header.Get("ESB-Message-Id"))
	requests := shop.awaitBodies("A", "A")
	same(t, "ESB-Attempt", header(requests, "ESB-Attempt"), []string{"1", "1"})
	if waited := requests[1].At.Sub(first.At); waited >= retry {
		t.Errorf("the processor sat out its retry interval: %v", waited)
	}
}

func TestCronDecidesWhenMessagesGo(t *testing.T) {
	t.Parallel()
	firingDrainsTheStore(t, 100*time.Millisecond)
}

func TestCronSendsAsManyWithALongInterval(t *testing.T) {
	need.Slow(t, "waits half a minute for the clock")
	t.Parallel()
	firingDrainsTheStore(t, 5*time.Second)
}

// The rule is that a firing drains the store, with a pause of the interval after each message.
func firingDrainsTheStore(t *testing.T, interval time.Duration) {
	const period = 10 * time.Second
	shop := upBackend(t, nil)
	b := startBus(t, badgerStore, intake,
		forwarder(shop, inactive, "cronExpression=0/10 * * * * ?", fmt.Sprint("interval=", interval.Milliseconds())))
	messages := numbered(5)
	b.post(messages...)
	// Just before a firing, a processor that ignored its cron would go unnoticed.
	nextFiring := func() time.Time { return time.Now().Truncate(period).Add(period) }
	await(t, "a time between firings", func() bool { return time.Until(nextFiring()) > 2*time.Second })
	firing := nextFiring()
	b.control("deliver", "activate")

	requests := shop.awaitBodies(messages...)
	if early := firing.Sub(requests[0].At); early > 0 {
		t.Errorf("a message went %v before the first firing", early)
	}
	for i, r := range requests[1:] {
		// A message that was left for a later firing would come a whole period after the last.
		if gap := r.At.Sub(requests[i].At); gap < interval || gap > period-time.Second {
			t.Errorf("message %d came %v after the one before, want it in the same firing and %v later", i+1, gap, interval)
		}
	}
}
