package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"

	"github.com/esb/esb/test/internal/harness"
)

func TestEveryAttemptCarriesTheSameIDAndItsNumber(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, statuses(500, 503, 200))
	b := startBus(t, badgerStore, intake, forwarder(shop))
	b.post("A", "B")
	requests := shop.awaitBodies("A", "A", "A", "B")
	same(t, "ESB-Attempt", header(requests, "ESB-Attempt"), []string{"1", "2", "3", "1"})
	if ids := header(requests, "ESB-Message-Id"); ids[0] == "" || ids[1] != ids[0] || ids[2] != ids[0] || ids[3] == ids[0] {
		t.Errorf("the IDs of A, A, A and B are %q", ids)
	}
}

func TestBodiesOfAnySizeAndContentArriveUnchanged(t *testing.T) {
	t.Parallel()
	for _, class := range []string{"badger", "memory"} {
		t.Run(class, func(t *testing.T) {
			t.Parallel()
			// The largest is above gRPC's default limit and above a batch.
			var bodies []string
			for _, size := range []int{0, 1, 70_000, 5 << 20, 300} {
				body := make([]byte, size)
				_, _ = rand.NewChaCha8([32]byte{}).Read(body)
				bodies = append(bodies, string(body))
			}
			shop := upBackend(t, nil)
			b := startBus(t, store("orders", class), intake, forwarder(shop))
			for _, body := range bodies {
				// Nothing looks into the body, so it does not matter that it is not what it claims.
				b.request(http.StatusAccepted, http.MethodPost, ordersPath, body, "Content-Type", "application/json")
			}
			shop.awaitBodies(bodies...)
		})
	}
}

func TestMemberCountIsTheNumberInFlight(t *testing.T) {
	t.Parallel()
	for _, members := range []int{1, 4} {
		t.Run(fmt.Sprint(members), func(t *testing.T) {
			t.Parallel()
			gate := newGate(t)
			shop := upBackend(t, func(http.ResponseWriter, harness.Request) { gate.wait() })
			b := startBus(t, badgerStore, intake, forwarder(shop, fmt.Sprint("member.count=", members)))
			messages := numbered(20)
			b.post(messages...)
			shop.await(members)
			shop.staysAt(members)
			gate.open()
			b.awaitDepth("orders", 0)
			same(t, "the backend", slices.Sorted(slices.Values(shop.Bodies())), messages)
		})
	}
}

func TestProcessorWithoutATargetFollowsEachMessage(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, nil)
	artifacts := []string{badgerStore, processor("deliver", "forwarding", "orders", "interval=0")}
	for _, name := range []string{"north", "south"} {
		artifacts = append(artifacts, endpoint(name, shop.URL()+"/"+name), fmt.Sprintf(`<proxy name=%q><target><inSequence>
			<property name="target.endpoint" value=%[1]q/><store messageStore="orders"/>
		</inSequence></target></proxy>`, name))
	}
	b := startBus(t, artifacts...)
	route := []string{"/north", "/south", "/north"}
	for _, to := range route {
		b.request(http.StatusAccepted, http.MethodPost, "/services"+to, to)
	}
	for _, r := range shop.awaitBodies(route...) {
		if r.URI != r.Body {
			t.Errorf("the message for %s went to %s", r.Body, r.URI)
		}
	}
}

func echo(w http.ResponseWriter, r harness.Request) { fmt.Fprint(w, "got ", r.Body) }

func TestReplyFaultAndDeactivateSequencesEachRunAtTheirTime(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		if r.Body == "B" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		echo(w, r)
	})
	b := startBus(t, badgerStore, intake, keeper("replies"), keeper("faults"), keeper("deactivations"),
		forwarder(shop, "max.delivery.attempts=2", "message.processor.reply.sequence=replies",
			"message.processor.fault.sequence=faults", "message.processor.deactivate.sequence=deactivations"))
	// An operator's deactivation runs no sequence.
	b.control("deliver", "deactivate")
	b.post("A", "B")
	b.control("deliver", "activate")

	b.awaitState("deliver", "deactivated")
	b.awaitStored("deactivations", "B")
	b.awaitStored("replies", "got A")
	b.awaitDepth("faults", 2)
	// The fault sequence stored the message, but that does not make the attempt a success.
	b.awaitStored("orders", "B")
	shop.awaitBodies("A", "B", "B")
}

func TestFailedReplySequenceParksTheReplyAndDoesNotResend(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, echo)
	b := startBus(t, badgerStore, intake, forwarder(shop, "message.processor.reply.sequence=onward"),
		endpoint("audit", downBackend(t).URL()), `<sequence name="onward"><call><endpoint key="audit"/></call></sequence>`)
	b.post("A", "B")
	b.awaitDepth("orders", 0)
	b.awaitStored("deliver.replies", "got A", "got B")
	shop.awaitBodies("A", "B")

	b.kill()
	b.start()
	b.awaitStored("deliver.replies", "got A", "got B")
}

func TestSamplerKeepsAMessageUntilItsSequenceSucceeds(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, statuses(503, 200))
	b := startBus(t, badgerStore, intake, endpoint("shop", shop.URL()),
		`<sequence name="onward"><send><endpoint key="shop"/></send></sequence>`,
		processor("deliver", "sampling", "orders", "sequence=onward", "interval=10", "client.retry.interval=20"))
	b.post("A", "B")
	b.awaitDepth("orders", 0)
	shop.awaitBodies("A", "A", "B")
}

func TestFailoverStoreTakesWhatTheFirstRefusesAndItsProcessorBringsItBack(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, nil)
	b := startBus(t, intake, forwarder(shop, inactive),
		store("orders", "badger", "max.messages=2", "store.producer.guaranteed.delivery.enable=true", "store.failover.message.store.name=spare"),
		store("spare", "badger", "max.messages=2"),
		processor("mover", "failover", "spare", "message.target.store.name=orders", "interval=10", "client.retry.interval=20"))
	b.post("A", "B", "C", "D")
	if b.offer("E") {
		t.Fatal("a message was accepted while both stores were full")
	}
	b.awaitStored("orders", "A", "B")
	b.awaitStored("spare", "C", "D")

	b.control("deliver", "activate")
	b.awaitDepth("spare", 0)
	b.awaitDepth("orders", 0)
	shop.awaitBodies("A", "B", "C", "D")
}

func TestHTTPSListenerAcceptsMessages(t *testing.T) {
	t.Parallel()
	cert, shop := certificate(t), upBackend(t, nil)
	b := newBus(t, badgerStore, intake, forwarder(shop))
	b.start("--https", "127.0.0.1:0", "--tls-cert", cert.CertFile, "--tls-key", cert.KeyFile)
	b.client.Transport.(*http.Transport).TLSClientConfig = cert.TLS
	r, err := b.try(http.MethodPost, "https://"+b.HTTPS+ordersPath, "A")
	if err != nil || r.status != http.StatusAccepted {
		t.Fatalf("got %d, %v; want 202", r.status, err)
	}
	shop.awaitBodies("A")
}

func TestUntrustedBackendGetsNothing(t *testing.T) {
	t.Parallel()
	shop := downBackend(t)
	shop.TLS = certificate(t).TLS
	shop.up(nil)
	b := startBus(t, badgerStore, intake, forwarder(shop))
	b.post("A")
	contains(t, b.awaitState("deliver", "deactivated").Reason, "certificate")
	b.awaitStored("orders", "A")
	shop.awaitBodies()
}
