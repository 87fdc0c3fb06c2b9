package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

// refuses runs a command against the running server, which must exit with the given code, and returns its diagnostics.
func (b *bus) refuses(exit int, args ...string) string {
	b.t.Helper()
	return b.run(exit, append(args, "--admin", b.Admin)...).Stderr
}

// blocker returns the arguments of the command that `processor ls` offers for a blocking message.
func (b *bus) blocker() []string {
	b.t.Helper()
	r := b.run(0, "processor", "ls", "--admin", b.Admin)
	_, command, found := strings.Cut(r.Stderr, "see it with: esb ")
	if !found {
		b.t.Fatalf("no blocking message is named: %v", r)
	}
	return strings.Fields(command)
}

func TestAnOperatorFindsParksCorrectsAndReplaysWithCommandsAlone(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, refusing("qty=-1"))
	b := startBus(t, badgerStore, intake, forwarder(shop, "max.delivery.attempts=2"))
	prints := func(text string, args ...string) {
		t.Helper()
		await(t, text, func() bool { return strings.Contains(b.ask(args...), text) })
	}
	park := func() string {
		t.Helper()
		prints("deactivated", "processor", "ls")
		contains(t, b.ask("processor", "ls"), "500")
		show := b.blocker()
		contains(t, b.ask(show...), "qty=-1")
		contains(t, b.ask("store", "move", "orders", "--to", "orders.failed", show[3]), "moved 1 message from orders to orders.failed")
		b.ask("processor", "activate", "deliver")
		return show[3]
	}
	b.post("qty=-1", "A", "qty=-1", "B")
	first, second := park(), park()
	shop.awaitBodies("qty=-1", "qty=-1", "A", "qty=-1", "qty=-1", "B")
	contains(t, b.ask("store", "browse", "orders.failed"), first, second)
	contains(t, b.ask("store", "show", "orders.failed", first), "Store:      orders", "Processor:  deliver", "Attempts:   2", "Status:     500", "not this one")

	correct := b.Command(t.Context(), b.ESB, "store", "replay", "orders.failed", first, "--body", "-")
	correct.Stdin = strings.NewReader("qty=1")
	if out, err := correct.CombinedOutput(); err != nil || string(out) != "replayed 1 message from orders.failed\n" {
		t.Fatalf("%v: %s", err, out)
	}
	shop.await(7)
	shop.up(nil)
	contains(t, b.ask("store", "replay", "orders.failed"), "replayed 1 message")
	replayed := shop.await(8)[6:]
	same(t, "the backend", slices.Concat(bodiesOf(replayed), header(replayed, "ESB-Message-Id")), []string{"qty=1", "qty=-1", first, second})
	b.awaitDepth("orders", 0)
	b.awaitDepth("orders.failed", 0)
}

// onEachStore runs a test with a function that starts a bus, whose store "orders" is of each class in turn.
func onEachStore(t *testing.T, test func(t *testing.T, class string, start func(artifacts ...string) *bus)) {
	t.Parallel()
	for _, class := range []string{"badger", "memory", "kafka", "jms", "rabbitmq"} {
		t.Run(class, func(t *testing.T) {
			t.Parallel()
			test(t, class, func(artifacts ...string) *bus {
				var orders string
				switch class {
				case "kafka":
					orders = newTopic(t, brokertest.SharedKafka(t)).store("orders", "partitions=1")
				case "jms":
					orders = newQueue(class, brokertest.SharedActiveMQ(t)).store("orders")
				case "rabbitmq":
					orders = newQueue(class, brokertest.SharedRabbitMQ(t)).store("orders")
				default:
					return startBus(t, append(artifacts, store("orders", class))...)
				}
				return startWith(t, class, append(artifacts, orders)...)
			})
		})
	}
}

func TestAnOperatorClearsABlockage(t *testing.T) {
	onEachStore(t, func(t *testing.T, class string, start func(...string) *bus) {
		shop := upBackend(t, refusing("bad"))
		b := start(intake, store("aside", "badger"), forwarder(shop, inactive, "max.delivery.attempts=1"))
		view := func(want ...string) []harness.Stored {
			t.Helper()
			b.control("deliver", "activate")
			b.awaitState("deliver", "deactivated")
			show := b.blocker()
			same(t, "the blocking message", []string{b.ask(append(show, "--body")...)}, want[:1])
			stored := b.awaitStored("orders", want...)
			same(t, "the blocking message", show[3:], []string{stored[0].ID})
			return stored
		}
		b.post("bad", "A", "bad", "B", "deep", "C")

		stored := view("bad", "A", "bad", "B", "deep", "C")
		b.ask("store", "move", "orders", "--to", "aside", stored[0].ID)
		b.awaitStored("aside", "bad")
		b.awaitStored("orders", "A", "bad", "B", "deep", "C")

		stored = view("bad", "B", "deep", "C")
		rest, deeper := []string{"B", "C"}, []string{"store", "move", "orders", "--to", "aside", stored[2].ID}
		if class == "kafka" {
			rest = []string{"B", "deep", "C"}
			contains(t, b.refuses(1, deeper...), "kafka", "in front of it")
			contains(t, b.refuses(1, "store", "rm", "orders", stored[2].ID, "--yes"), "kafka", "in front of it")
			b.awaitStored("aside", "bad")
		} else {
			b.ask(deeper...)
			b.awaitStored("aside", "bad", "deep")
		}
		b.awaitStored("orders", append([]string{"bad"}, rest...)...)

		b.ask("store", "rm", "orders", stored[0].ID, "--yes")
		b.awaitStored("orders", rest...)
		b.ask("processor", "activate", "deliver")
		shop.awaitBodies(append([]string{"bad", "A", "bad"}, rest...)...)
		b.awaitDepth("orders", 0)
	})
}

func TestTheHeadIsRemovedUnderAProcessorThatRetriesForEver(t *testing.T) {
	onEachStore(t, func(t *testing.T, _ string, start func(...string) *bus) {
		shop := upBackend(t, refusing("bad"))
		b := start(intake, forwarder(shop, unlimited))
		b.post("bad", "A", "B")
		b.ask("store", "rm", "orders", shop.await(2)[0].Header.Get("ESB-Message-Id"), "--yes")
		shop.awaitEach("B")
		b.awaitDepth("orders", 0)
		bodies := shop.Bodies()
		same(t, "the backend", bodies[max(0, slices.Index(bodies, "A")):], []string{"A", "B"})
		b.awaitState("deliver", "active")
	})
}

func TestWhatCannotBeDoneIsReportedAndStays(t *testing.T) {
	t.Parallel()
	b := startBus(t, badgerStore, intake)
	b.post("A", "B")
	id := b.awaitStored("orders", "A", "B")[0].ID
	contains(t, b.refuses(1, "store", "replay", "orders"), "skipped: ", id, "2 messages skipped")
	contains(t, b.refuses(1, "store", "move", "order", "--to", "orders"), `did you mean "orders"`)
	contains(t, b.refuses(1, "store", "move", "orders", "--to", "nowhere"), "nowhere")
	contains(t, b.refuses(1, "store", "rm", "orders", "nothing", "--yes"), "nothing")
	b.refuses(2, "store", "move", "orders", "--to", "orders")
	b.refuses(2, "store", "purge", "orders")
	b.awaitStored("orders", "A", "B")

	b.write("fixed", "\x00\xff", 0o600)
	b.ask("store", "replay", "orders", id, "--body", "fixed")
	b.ask("store", "replay", "orders", b.awaitStored("orders", "B", "\x00\xff")[0].ID, "--body", os.DevNull)
	b.awaitStored("orders", "\x00\xff", "")
	contains(t, b.ask("store", "purge", "orders", "--yes"), "removed 2 messages")
	b.awaitStored("orders")
}

func TestAParkedInboundMessageIsReplayedToItsSequence(t *testing.T) {
	onEachBroker(t, false, func(t *testing.T, q queue) {
		shop, failed := upBackend(t, refusing("B")), q.name+".failed"
		b := startWith(t, q.plugin, proxy("Orders", q.send()), q.inbound(oneWayTo(shop.URL()), "<log/>"))
		b.post("A", "B", "C")
		shop.awaitBodies("A", "B", "C")
		b.awaitStored(failed, "B")
		contains(t, b.refuses(1, "store", "replay", failed), "500")
		b.awaitStored(failed, "B")

		// With the endpoint off, a message that went back to its queue would not arrive.
		b.control(q.name, "deactivate")
		shop.up(nil)
		contains(t, b.ask("store", "replay", failed), "replayed 1 message")
		shop.awaitBodies("A", "B", "C", "B", "B")
		b.awaitDepth(failed, 0)
	})
}

func TestAReplayOf100000ThatIsKilledAndRunAgainLosesNone(t *testing.T) {
	need.Slow(t, "is a long crash run")
	t.Parallel()
	const total, clients = 100_000, 200
	// This is the build without the race detector, which would take minutes.
	b := newWasmBus(t, badgerStore, intake)
	b.start()
	b.client.Transport.(*http.Transport).MaxIdleConnsPerHost = clients
	var next atomic.Int64
	var filling sync.WaitGroup
	for range clients {
		filling.Go(func() {
			for n := next.Add(1); n <= total; n = next.Add(1) {
				to := fmt.Sprint(ordersPath, "?n=", n)
				if r, err := b.try(http.MethodPost, "http://"+b.HTTP+to, to); err != nil || r.status != http.StatusAccepted {
					t.Errorf("%s: %v %v", to, r, err)
					return
				}
			}
		})
	}
	filling.Wait()
	contains(t, b.ask("store", "move", "orders", "--to", "orders.failed"), "moved 100000 messages")
	b.awaitDepth("orders", 0)

	var said strings.Builder
	replay := b.Command(t.Context(), b.ESB, "store", "replay", "orders.failed")
	replay.Stdout, replay.Stderr = &said, &said
	check(t, replay.Start())
	await(t, "the replay to be under way", func() bool { depth, _ := b.Depth("orders"); return depth >= total/10 })
	b.kill()
	if err := replay.Wait(); replay.ProcessState.ExitCode() != 1 {
		t.Fatalf("the command ended with %v: %s", err, &said)
	}
	contains(t, said.String(), "replayed at least", "safe to run the command again")

	b.start()
	left, err := b.Depth("orders.failed")
	if err != nil || left == 0 {
		t.Fatalf("the kill left %d parked, and so tests nothing (error: %v)", left, err)
	}
	var again struct{ Done int }
	check(t, json.Unmarshal([]byte(b.ask("store", "replay", "orders.failed", "--json")), &again))
	b.awaitDepth("orders.failed", 0)
	stored, err := b.List("orders")
	check(t, err)
	distinct := map[string]bool{}
	for _, m := range stored {
		if distinct[m.To] = true; m.BodySize != len(m.To) || m.Failure != nil {
			t.Fatalf("a replayed message is %+v", m)
		}
	}
	if len(distinct) != total || again.Done != left {
		t.Errorf("%d of %d messages are there; the second run replayed %d of %d", len(distinct), total, again.Done, left)
	}
	t.Logf("killed with %d left; %d repeats", left, len(stored)-total)
}

func TestTerminalEscapesInBodiesAndNamesAreSpelledOut(t *testing.T) {
	t.Parallel()
	const name, body = "or\u009b2J\u202eders", "\x1b]0;title\a<b>"
	shop := upBackend(t, func(w http.ResponseWriter, _ harness.Request) { http.Error(w, body, http.StatusInternalServerError) })
	b := startBus(t, endpoint("shop", shop.URL()))
	var all strings.Builder
	run := func(exit int, args ...string) {
		t.Helper()
		r := b.run(exit, append(args, "--admin", b.Admin)...)
		contains(t, r.Stdout+r.Stderr, `or\u009b2J\u202eders`)
		all.WriteString(r.Stdout + r.Stderr)
	}
	b.write("\x1b[2J.xml", strings.ReplaceAll(`<definitions>`+store("orders", "memory")+intake+
		processor("orders", "forwarding", "orders", "target.endpoint=shop", "interval=0", "max.delivery.attempts=1")+`</definitions>`, "orders", name), 0o600)
	run(0, "deploy", "\x1b[2J.xml")
	b.request(http.StatusAccepted, http.MethodPost, ordersPath, body, "X-Note", "\u009b2J")
	b.awaitState(name, "deactivated")
	id := b.awaitStored(name, body)[0].ID
	run(0, "processor", "ls")
	run(0, "processor", "ls", "--json")
	run(0, "store", "ls")
	run(1, "store", "replay", name)
	run(0, "store", "move", name, "--to", name+".failed")
	run(0, "store", "show", name+".failed", id)
	run(0, "store", "show", name+".failed", id, "--json")
	run(0, "store", "purge", name+".failed", "--yes")
	run(2, "undeploy", "store", name)
	run(0, "undeploy", "processor", name)
	run(1, "undeploy", "processor", name)
	contains(t, all.String(), `\x1b]0;title\a<b>`, `X-Note: \u009b2J`)
	for what, text := range map[string]string{"the commands": all.String(), "the log": b.Log()} {
		if strings.ContainsAny(text, "\x1b\a\r\u009b\u202e") {
			t.Errorf("%s can steer a terminal: %q", what, text)
		}
	}
}

func TestTheAdminListenerUsesTLSAndTheConsoleLinkSignsIn(t *testing.T) {
	t.Parallel()
	cert := certificate(t)
	b := newBus(t, badgerStore)
	b.write("esb.toml", fmt.Sprintf("admin-tls-cert = %q\nadmin-tls-key = %q", cert.CertFile, cert.KeyFile), 0o600)
	b.start("--settings", "esb.toml")
	secure := "https://" + b.Admin
	contains(t, b.ask("store", "ls", "--settings", "esb.toml"), "orders")
	contains(t, b.run(0, "store", "ls", "--admin", secure, "--ca-file", cert.CertFile).Stdout, "orders")
	contains(t, b.run(1, "store", "ls", "--admin", secure).Stderr, "not trusted", "--ca-file")
	contains(t, b.refuses(1, "store", "ls", "--admin-tls-cert", certificate(t).CertFile), "not trusted")
	contains(t, b.refuses(1, "store", "ls"), "--admin "+secure)
	contains(t, b.run(2, "start", "--data", "other", "--admin-tls-cert", cert.CertFile).Stderr, "--admin-tls-key")

	printed := b.ask("console", "--settings", "esb.toml")
	link := regexp.MustCompile(`^(` + regexp.QuoteMeta(secure) + `/console/)#token=(\S+)\n$`).FindStringSubmatch(printed)
	if link == nil || link[2] == harness.Token {
		t.Fatalf("the link is %q", printed)
	}
	b.client.Transport.(*http.Transport).TLSClientConfig = cert.TLS
	for _, url := range []string{link[1], secure + "/api/v1/stores"} {
		if r, err := b.try(http.MethodGet, url, "", "Authorization", "Bearer "+link[2]); err != nil || r.status != http.StatusOK {
			t.Errorf("%s: %v %v", url, r, err)
		}
	}
}
