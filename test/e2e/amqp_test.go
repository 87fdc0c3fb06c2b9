package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
)

// amqpQueue is a queue that a plugin reaches over AMQP.
type amqpQueue struct{ queue }

// onEachAMQPBroker runs a test with the RabbitMQ store, and with the JMS store on Qpid.
func onEachAMQPBroker(t *testing.T, test func(*testing.T, amqpQueue)) {
	t.Parallel()
	t.Run("rabbitmq", func(t *testing.T) {
		t.Parallel()
		test(t, amqpQueue{newQueue("rabbitmq", brokertest.SharedRabbitMQ(t))})
	})
	t.Run("qpid", func(t *testing.T) {
		t.Parallel()
		test(t, amqpQueue{newQueue("jms", brokertest.SharedQpid(t))})
	})
}

func (q amqpQueue) store(name string, params ...string) string {
	if q.plugin == "jms" {
		params = append(params, "java.naming.provider.url="+q.MessageBrokerURL())
	}
	return q.queue.store(name, params...)
}

// channel is another program's, on RabbitMQ.
func (q amqpQueue) channel(t *testing.T) *amqp091.Channel {
	t.Helper()
	conn, err := amqp091.Dial("amqp://" + q.Addr)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	check(t, err)
	return channel
}

func (q amqpQueue) declare(t *testing.T, args amqp091.Table) {
	t.Helper()
	_, err := q.channel(t).QueueDeclare(q.name, true, false, false, false, args)
	check(t, err)
}

func newRabbitMQQueue(t *testing.T) amqpQueue {
	return amqpQueue{newQueue("rabbitmq", brokertest.SharedRabbitMQ(t))}
}

func TestAThawedNodeSendsNothingOfAnAMQPQueueThatItHasLost(t *testing.T) {
	onEachAMQPBroker(t, func(t *testing.T, q amqpQueue) {
		bodies := numbered(10)
		shop := upBackend(t, nil)
		node := func(name, rate string) *bus {
			return startWith(t, q.plugin, q.store("orders"), intake, endpoint("shop", shop.URL()+"/"+name),
				processor("deliver", "forwarding", "orders", "target.endpoint=shop", "interval=0", "rate.limit="+rate))
		}
		// The owner is frozen between two messages. Under a rate limit it has the next one's lease by then,
		// which it would not have during an interval.
		owner := node("old", "0.4")
		owner.awaitLog("subscribed")
		other := node("new", "1000")
		other.awaitLog("standing by")
		other.post(bodies...)
		shop.await(2)
		thaw, err := owner.Freeze()
		t.Cleanup(thaw)
		check(t, err)
		shop.awaitEach(bodies...)
		before := len(shop.Requests())
		// esb wakes before its plugin, so that no word of the loss can come first.
		check(t, syscall.Kill(owner.PID(), syscall.SIGCONT))
		time.Sleep(300 * time.Millisecond)
		thaw()
		owner.awaitLog("standing by")
		if late := shop.Requests()[before:]; len(late) > 0 {
			t.Errorf("after the thaw came %q", bodiesOf(late))
		}
		same(t, "the backend", slices.Compact(shop.Bodies()), bodies)
	})
}

func TestLargeMessagesBehindSmallOnesOnAnAMQPQueueDoNotFillMemory(t *testing.T) {
	onEachAMQPBroker(t, func(t *testing.T, q amqpQueue) {
		needLinux(t)
		const small, large, size = 400, 200, 1 << 20
		stuck := newGate(t)
		shop := upBackend(t, func(_ http.ResponseWriter, r harness.Request) {
			if r.N == small+1 {
				stuck.wait()
			}
		})
		// The race detector would multiply the plugin's memory.
		program, err := build.Plain(t.TempDir(), "cmd/esb-store-"+q.plugin)
		check(t, err)
		b := newBus(t, q.store("orders"), intake, forwarder(shop, inactive))
		b.run(0, "plugin", "install", program)
		b.start()
		// A backlog of small ones opens the window, which then has room for all the large ones.
		b.post(numbered(small)...)
		b.control("deliver", "activate")
		shop.await(small)
		for range large {
			b.post(strings.Repeat("x", size))
		}
		b.awaitDepth("orders", large)
		plugin, err := b.PluginPID(q.plugin)
		check(t, err)
		_, status, _ := strings.Cut(readFile(t, fmt.Sprintf("/proc/%d/status", plugin)), "RssAnon:")
		var kiB int
		_, err = fmt.Sscan(status, &kiB)
		check(t, err)
		if kiB<<10 > large*size*3/4 {
			t.Errorf("the plugin takes %d MiB", kiB>>10)
		}
		stuck.open()
		b.awaitDepth("orders", 0)
		shop.staysAt(small + large)
	})
}

func TestAMessageTooLargeForAnAMQPBrokerGets413(t *testing.T) {
	onEachAMQPBroker(t, func(t *testing.T, q amqpQueue) {
		const limit = 16 << 20
		shop := upBackend(t, nil)
		b := startWith(t, q.plugin, q.store("orders"), intake, forwarder(shop))
		b.post("A")
		contains(t, b.request(http.StatusRequestEntityTooLarge, http.MethodPost, ordersPath, strings.Repeat("x", limit+1)).body, fmt.Sprint(limit))
		b.post("B")
		shop.awaitBodies("A", "B")
		b.awaitLog("max_message_size")
	})
}

func TestWhatRabbitMQRefusesOrMayLoseIsInTheLogAndInStoreLs(t *testing.T) {
	t.Parallel()
	lossy := newRabbitMQQueue(t)
	lossy.declare(t, amqp091.Table{"x-max-length": 10})
	b := startWith(t, "rabbitmq", lossy.store("lossy"), newRabbitMQQueue(t).store("orders", "store.rabbitmq.username=no-write"), intake)
	b.awaitLog("x-max-length is 10")
	if b.offer("A") {
		t.Error("accepted")
	}
	b.awaitLog("grant the user the write permission")
	contains(t, b.ask("store", "ls"), "classic queue", "x-max-length is 10", "grant the user the write permission")
}

func TestRetriesAndCronsOutlastRabbitMQsConsumerTimeOut(t *testing.T) {
	t.Parallel()
	const timeout = 3 * time.Second
	broker := brokertest.RabbitMQ(t, fmt.Sprint("consumer_timeout = ", timeout.Milliseconds()))
	for name, args := range map[string]amqp091.Table{"its own queue": nil, "a classic queue": {}, "a quorum queue": {"x-queue-type": "quorum"}} {
		start := func(t *testing.T, shop *backend, params ...string) *bus {
			t.Parallel()
			q := amqpQueue{newQueue("rabbitmq", broker)}
			if args != nil {
				q.declare(t, args)
			}
			return startWith(t, q.plugin, q.store("orders"), intake, forwarder(shop, params...))
		}
		t.Run("retries on "+name, func(t *testing.T) {
			shop := upBackend(t, refusing("bad"))
			b := start(t, shop, "client.retry.interval=1000", "max.delivery.attempts=7")
			b.post("bad", "A")
			b.awaitState("deliver", "deactivated")
			shop.awaitBodies(slices.Repeat([]string{"bad"}, 7)...)
			b.awaitDepth("orders", 2)
		})
		t.Run("a cron on "+name, func(t *testing.T) {
			shop := upBackend(t, nil)
			b := start(t, shop, "cronExpression=0/5 * * * * ?", "consume.all=false")
			bodies := numbered(20)
			b.post(bodies...)
			same(t, "the backend", bodiesOf(shop.await(3)[:3]), bodies[:3])
			if strings.Contains(b.Log(), "cannot use its store") {
				t.Error("the subscription was lost")
			}
		})
	}
}

func TestAScrapeUsesUpNoDeliveryOfAQuorumQueue(t *testing.T) {
	t.Parallel()
	q := newRabbitMQQueue(t)
	// This queue drops a message that it is given back.
	q.declare(t, amqp091.Table{"x-queue-type": "quorum", "x-delivery-limit": 0})
	shop := upBackend(t, nil)
	b := startWith(t, q.plugin, q.store("orders"), intake, forwarder(shop, inactive))
	b.post("A", "B")
	contains(t, b.metrics(), `{store="orders"} 2`)
	contains(t, b.run(0, "store", "browse", "orders", "--admin", b.Admin).Stderr, "may hold others", "count as a delivery")
	b.control("deliver", "activate")
	shop.awaitBodies("A", "B")
}

func TestAScrapeTakesNoMessageOfAQueueThatMayBeBrowsed(t *testing.T) {
	t.Parallel()
	q := newRabbitMQQueue(t)
	b := startWith(t, q.plugin, q.store("orders"), intake)
	b.post("A")
	contains(t, b.metrics(), `{store="orders"} 1`)
	first, found, err := q.channel(t).Get(q.name, false)
	check(t, err)
	if !found || first.Redelivered {
		t.Errorf("found: %t, delivered before: %t", found, first.Redelivered)
	}
}

func TestWhatTheFirstReleaseLeftOnAnAMQPBrokerIsDelivered(t *testing.T) {
	t.Parallel()
	needTool(t, "to get the release's source", "git", "-C", checkout(t, "."), "cat-file", "-e", build.Release)
	released := map[string]string{}
	for _, plugin := range []string{"jms", "rabbitmq"} {
		program, err := build.Released(t.TempDir(), "cmd/esb-store-"+plugin)
		check(t, err)
		released[plugin] = program
	}
	rabbitMQ := brokertest.SharedRabbitMQ(t)
	for name, q := range map[string]amqpQueue{
		"rabbitmq":        {newQueue("rabbitmq", rabbitMQ)},
		"jms on rabbitmq": {newQueue("jms", rabbitMQ)},
		"jms on qpid":     {newQueue("jms", brokertest.SharedQpid(t))},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shop := upBackend(t, nil)
			b := newBus(t, q.store("orders"), intake, forwarder(shop, inactive))
			b.run(0, "plugin", "install", released[q.plugin])
			b.start()
			bodies := []string{"text", "\xff\x00 bytes", "with a long header"}
			b.post(bodies[:2]...)
			// This record has no room in an AMQP header.
			long := strings.Repeat("h", 40<<10)
			b.request(http.StatusAccepted, http.MethodPost, ordersPath, bodies[2], "X-Long", long)
			b.stop()

			b = startWith(t, q.plugin, q.store("orders"), intake, forwarder(shop))
			same(t, "the header", header(shop.awaitBodies(bodies...)[2:], "X-Long"), []string{long})
			if q.Broker == rabbitMQ {
				b.awaitLog("it is a classic queue")
			}
		})
	}
}
