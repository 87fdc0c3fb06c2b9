package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
)

// onOpenWire runs a test on ActiveMQ Classic and on Artemis.
func onOpenWire(t *testing.T, test func(*testing.T, queue)) {
	t.Parallel()
	for name, broker := range map[string]func(testing.TB) *brokertest.Broker{"Classic": brokertest.SharedActiveMQ, "Artemis": brokertest.SharedArtemis} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newQueue("jms", broker(t)))
		})
	}
}

func wantExpired(t *testing.T, parked []harness.Stored) {
	t.Helper()
	for _, m := range parked {
		if m.Failure.Code != "expired" || !strings.Contains(m.Failure.Error, "time to live") {
			t.Fatalf("%s was parked with %+v", m.Body, m.Failure)
		}
	}
}

func TestAStoredJMSMessageIsParkedWhenItsTimeToLiveEnds(t *testing.T) {
	onOpenWire(t, func(t *testing.T, q queue) {
		shop := downBackend(t)
		b := startWith(t, "jms", q.store(q.name), endpoint("shop", shop.URL()),
			proxy("Orders", `<property name="JMS_PROD_TIME_TO_LIVE" expression="$trp:X-Ttl"/><store messageStore="`+q.name+`"/>`),
			processor("deliver", "forwarding", q.name, "target.endpoint=shop", "interval=0", "client.retry.interval=20", unlimited))
		post := func(ttl string, bodies ...string) {
			for _, body := range bodies {
				b.request(http.StatusAccepted, http.MethodPost, ordersPath, body, "X-Ttl", ttl)
			}
		}
		// The first is between retries, and the others are read ahead.
		bodies := numbered(21)
		post("1500", bodies[:20]...)
		b.awaitDepth(q.name+".failed", 20)

		// This one is on the broker, which would remove it unseen if it knew.
		b.control("deliver", "deactivate")
		post("1", bodies[20])
		post("600000", "in time")
		shop.up(nil)
		b.control("deliver", "activate")
		shop.awaitBodies("in time")
		wantExpired(t, b.awaitStored(q.name+".failed", bodies...))
		b.awaitDepth(q.name, 0)
		b.awaitLog("expired message parked")
	})
}

func TestAnInboundJMSMessageIsParkedWhenItExpiresInEsbsHands(t *testing.T) {
	onOpenWire(t, func(t *testing.T, q queue) {
		shop := downBackend(t)
		b := startWith(t, "jms",
			proxy("Orders", `<property name="JMS_TIME_TO_LIVE" value="4000" scope="axis2"/>`+q.send()),
			q.inbound(oneWayTo(shop.URL()), `<property name="SET_ROLLBACK_ONLY" value="true" scope="axis2"/>`, "failure.retry.interval=200"))
		b.awaitLog("subscribed")
		b.post("A", "B", "C")
		wantExpired(t, b.awaitStored(q.name+".failed", "A", "B", "C"))
		shop.up(nil)
		b.ask("store", "replay", q.name+".failed", "--all")
		shop.awaitBodies("A", "B", "C")
	})
}

func TestAThawedNodeStartsNothingOnAQueueThatItHasLost(t *testing.T) {
	onOpenWire(t, func(t *testing.T, q queue) {
		inFlight := newGate(t)
		shop := upBackend(t, func(_ http.ResponseWriter, r harness.Request) {
			if r.N == 5 {
				inFlight.wait()
			}
		})
		node := func(name string) *bus {
			return startWith(t, "jms", intake, endpoint("shop", shop.URL()+"/"+name),
				q.store("orders", "java.naming.provider.url=tcp://"+q.Addr+"?wireFormat.maxInactivityDuration=5000"),
				processor("deliver", "forwarding", "orders", "target.endpoint=shop", "interval=0"))
		}
		bodies := numbered(30)
		owner := node("old")
		owner.post(bodies[:20]...)
		shop.await(5)
		owner.awaitDepth("orders", 16)
		other := node("new")
		thaw, err := owner.Freeze()
		t.Cleanup(thaw)
		check(t, err)
		shop.await(21)
		// The old node wakes to an answer, with the next messages in hand and room to acknowledge.
		inFlight.open()
		// esb wakes before its plugin, so that no word of the loss can come first.
		check(t, syscall.Kill(owner.PID(), syscall.SIGCONT))
		time.Sleep(300 * time.Millisecond)
		thaw()
		owner.awaitLog("cannot use its store")
		other.post(bodies[20:]...)
		for i, r := range shop.awaitBodies(slices.Concat(bodies[:5], bodies[4:])...)[5:] {
			if r.URI != "/new" {
				t.Fatalf("request %d came from the old node", i+6)
			}
		}
	})
}

func TestArtemisDeadLettersNothingBecauseEsbWasKilled(t *testing.T) {
	t.Parallel()
	q := newQueue("jms", brokertest.SharedArtemis(t))
	shop := downBackend(t)
	b := startWith(t, "jms", q.store("orders"), queue{q.Broker, "jms", "DLQ"}.store("dead"), intake, forwarder(shop, unlimited))
	b.post(numbered(5)...)
	for range 11 {
		b.awaitLog("attempt failed")
		b.kill()
		b.start()
	}
	b.awaitLog("max-delivery-attempts")
	b.awaitStored("orders", numbered(5)...)
	shop.up(nil)
	shop.awaitBodies(numbered(5)...)
	b.awaitDepth("orders", 0)
	b.awaitDepth("dead", 0)
}

func TestASubscriptionsFileIsOnDiskBeforeTheBrokerIsCalled(t *testing.T) {
	t.Parallel()
	needTool(t, "to see the system calls", "strace", "-D", "-o", os.DevNull, "true")
	q := queue{&brokertest.Broker{Addr: downBackend(t).Addr}, "jms", "prices"}
	b := newBus(t, q.inbound("<log/>", "", "transport.jms.ConnectionFactoryType=topic", "transport.jms.SubscriptionDurable=true",
		"transport.jms.DurableSubscriberName=s", "transport.jms.DurableSubscriberClientID=c"))
	b.installStore("jms")
	trace := filepath.Join(b.Dir, "trace")
	b.Wrapper = []string{"strace", "-D", "-f", "-y", "-o", trace, "-e", "trace=fsync,connect,/^rename"}
	b.start()
	_, port, _ := strings.Cut(q.Addr, ":")
	connect := "htons(" + port + ")"
	await(t, "a call to the broker", func() bool { return strings.Contains(readFile(t, trace), connect) })
	before, _, _ := strings.Cut(readFile(t, trace), connect)
	steps := regexp.MustCompile(`(?s)fsync\(\d+<[^>]*/\.subscription-.*rename[^\n]*/subscription-\w+\.json".*fsync\(\d+<[^>]*/stores/jms>`)
	if !steps.MatchString(before) {
		t.Errorf("no sync, rename and sync of the folder come first:\n%s", before)
	}
}

func TestWhatTheFirstReleaseLeftOverOpenWireIsDelivered(t *testing.T) {
	needTool(t, "to get the release's source", "git", "-C", checkout(t, "."), "cat-file", "-e", build.Release)
	released := sync.OnceValues(func() (string, error) { return build.Released(filepath.Join(binDir, "released"), "cmd/esb-store-jms") })
	onOpenWire(t, func(t *testing.T, q queue) {
		plugin, err := released()
		check(t, err)
		shop, subscriber := upBackend(t, nil), downBackend(t)
		topic := newQueue("jms", q.Broker)
		artifacts := []string{
			q.store("orders"), intake, forwarder(shop, inactive),
			proxy("Prices", topic.send("transport.jms.DestinationType=topic")),
			topic.inbound(oneWayTo(subscriber.URL()), "", "transport.jms.DestinationType=topic", "transport.jms.SubscriptionDurable=true",
				"transport.jms.DurableSubscriberName=s", "transport.jms.DurableSubscriberClientID="+topic.name),
		}
		b := newBus(t, artifacts...)
		b.run(0, "plugin", "install", plugin)
		b.start()
		b.awaitLog("subscribed")
		b.control(topic.name, "deactivate")
		b.request(http.StatusAccepted, http.MethodPost, "/services/Prices", "11")
		b.request(http.StatusAccepted, http.MethodPut, ordersPath, "thé", "X-Trace", "t1")
		b.post("\xff\x00 bytes")
		b.stop()

		subscriber.up(nil)
		b.installStore("jms")
		b.start()
		b.control("deliver", "activate")
		b.control(topic.name, "activate")
		r := shop.awaitBodies("thé", "\xff\x00 bytes")[0]
		same(t, "the first request", []string{r.Method, r.Header.Get("X-Trace")}, []string{http.MethodPut, "t1"})
		subscriber.awaitBodies("11")
	})
}

func wantRefusal(t *testing.T, q queue, user, permission string) {
	t.Helper()
	b := startWith(t, "jms", q.store("orders", "store.jms.username="+user, "store.jms.password=secret"), intake, forwarder(downBackend(t), unlimited))
	defer b.stop()
	_, err := b.try(http.MethodPost, "http://"+b.HTTP+ordersPath, "A")
	check(t, err)
	var listing harness.Result
	await(t, permission+" in the listing", func() bool {
		listing, err = b.Run("store", "ls", "--admin", b.Admin)
		return err == nil && strings.Contains(listing.String(), permission)
	})
	contains(t, listing.String(), "grant the user", q.name)
	b.awaitLog(permission)
	contains(t, b.Log(), "grant the user")
}

func TestArtemisNamesARefusedPermission(t *testing.T) {
	t.Parallel()
	for _, permission := range []string{"SEND", "CONSUME", "BROWSE", "CREATE_DURABLE_QUEUE"} {
		wantRefusal(t, newQueue("jms", brokertest.SharedArtemis(t)), "no-"+permission, "'"+permission+"'")
	}
}

func TestActiveMQNamesARefusedPermissionAndItsFrameLimit(t *testing.T) {
	t.Parallel()
	q := newQueue("jms", brokertest.ActiveMQ(t, brokertest.Login("shop", "secret"), brokertest.MaxFrame(100_000)))
	shop := upBackend(t, nil)
	b := startWith(t, "jms", q.store("orders", "store.jms.username=shop", "store.jms.password=secret"), intake, forwarder(shop))
	b.post("A")
	contains(t, b.request(http.StatusRequestEntityTooLarge, http.MethodPost, ordersPath, strings.Repeat("x", 100_000)).body, "100000")
	b.awaitLog("wireFormat.maxFrameSize")
	b.post("B")
	shop.awaitBodies("A", "B")
	b.stop()

	wantRefusal(t, q, "guest", "not authorized to read")
}
