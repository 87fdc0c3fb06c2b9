package e2e

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/internal/harness"
)

// queue is a name that no other test uses, in a broker.
type queue struct {
	*brokertest.Broker
	plugin, name string
}

var queues atomic.Int64

func newQueue(plugin string, broker *brokertest.Broker) queue {
	return queue{broker, plugin, fmt.Sprint("queue", queues.Add(1))}
}

// onEachBroker runs a test with the JMS store on ActiveMQ, and with the RabbitMQ store.
func onEachBroker(t *testing.T, own bool, test func(*testing.T, queue)) {
	t.Parallel()
	for plugin, start := range map[string]map[bool]func(testing.TB) *brokertest.Broker{
		"jms":      {false: brokertest.SharedActiveMQ, true: func(t testing.TB) *brokertest.Broker { return brokertest.ActiveMQ(t) }},
		"rabbitmq": {false: brokertest.SharedRabbitMQ, true: func(t testing.TB) *brokertest.Broker { return brokertest.RabbitMQ(t) }},
	} {
		t.Run(plugin, func(t *testing.T) {
			t.Parallel()
			test(t, newQueue(plugin, start[own](t)))
		})
	}
}

func (q queue) store(name string, params ...string) string {
	host, port, _ := net.SplitHostPort(q.Addr)
	return store(name, q.plugin, append(map[string][]string{
		"jms":      {"java.naming.provider.url=tcp://" + q.Addr, "store.jms.destination=" + q.name},
		"rabbitmq": {"store.rabbitmq.host.name=" + host, "store.rabbitmq.host.port=" + port, "store.rabbitmq.queue.name=" + q.name},
	}[q.plugin], params...)...)
}

func (q queue) transportParams() []string {
	host, port, _ := net.SplitHostPort(q.Addr)
	return map[string][]string{
		"jms":      {"java.naming.provider.url=tcp://" + q.Addr, "transport.jms.Destination=" + q.name},
		"rabbitmq": {"rabbitmq.server.host.name=" + host, "rabbitmq.server.port=" + port, "rabbitmq.queue.name=" + q.name},
	}[q.plugin]
}

// inbound is an inbound endpoint with the queue's name, and its two sequences.
func (q queue) inbound(mediators, onError string, params ...string) string {
	return fmt.Sprintf(`<inboundEndpoint name=%q protocol=%q sequence="take" onError="failed"><parameters>%s</parameters></inboundEndpoint>
		<sequence name="take">%s</sequence><sequence name="failed">%s</sequence>`,
		q.name, q.plugin, parameters(append(q.transportParams(), params...)...), mediators, onError)
}

// send sends one way to the queue.
func (q queue) send(params ...string) string {
	return oneWayTo(q.plugin + ":/ignored?" + strings.Join(append(q.transportParams(), params...), "&amp;"))
}

func oneWayTo(uri string) string {
	return `<property name="OUT_ONLY" value="true"/><send><endpoint><address uri="` + uri + `"/></endpoint></send>`
}

func TestABrokersRulesForNamesDoNotLeak(t *testing.T) {
	onEachBroker(t, false, func(t *testing.T, q queue) {
		shop := upBackend(t, nil)
		b := startWith(t, q.plugin, q.store("orders"), intake, forwarder(shop))
		b.request(http.StatusAccepted, http.MethodPut, ordersPath+"/7?a=b%20c", "A", "X-Request-Id", "r1")
		got := shop.awaitBodies("A")[0]
		same(t, "the request", []string{got.Method, got.URI, got.Header.Get("X-Request-Id")}, []string{"PUT", "/shop/7?a=b%20c", "r1"})
		if q.plugin == "jms" {
			b.control("deliver", "deactivate")
			b.request(http.StatusAccepted, http.MethodPost, ordersPath, "B", "X-Request-Id", "r2")
			for name := range q.Java().Receive("queue://"+q.name, 1)[0].Properties {
				if strings.Contains(name, "-") {
					t.Errorf("the broker was given the property %q", name)
				}
			}
		}
	})
}

func TestAJavaObjectIsParkedWholeAndTheRestGoesOn(t *testing.T) {
	onEachBroker(t, false, func(t *testing.T, q queue) {
		const stream = "\xac\xed\x00\x05"
		shop := upBackend(t, nil)
		b := startWith(t, q.plugin, q.store(q.name), proxy("Orders", q.send()), endpoint("shop", shop.URL()),
			processor("deliver", "forwarding", q.name, "target.endpoint=shop", "interval=0"))
		if q.plugin == "jms" {
			q.Java().Send("queue://"+q.name, brokertest.JMS{Kind: "object", Text: "left by WSO2"})
		} else {
			b.post(stream + "t\x00\x0cleft by WSO2y")
		}
		b.post("good")
		shop.awaitBodies("good")
		// Java ends an object's stream with a reset.
		parked := b.awaitStored(q.name+".failed", stream+"t\x00\x0cleft by WSO2y")[0]
		contains(t, parked.Failure.Error, "serialised Java object")
		b.awaitDepth(q.name, 0)
		if n := strings.Count(b.Log(), "unreadable record parked"); n != 1 {
			t.Errorf("the log says so %d times", n)
		}
	})
}

func TestOnlyTheNewOwnerOfAQueueGoesOnDelivering(t *testing.T) {
	onEachBroker(t, false, func(t *testing.T, q queue) {
		inFlight := newGate(t)
		bodies := numbered(30)
		shop := upBackend(t, func(_ http.ResponseWriter, r harness.Request) {
			if r.N == 5 {
				inFlight.wait()
			}
		})
		node := func(name string) *bus {
			return startWith(t, q.plugin, q.store("orders"), intake, endpoint("shop", shop.URL()+"/"+name),
				processor("deliver", "forwarding", "orders", "target.endpoint=shop", "interval=0", "ack.window=0"))
		}
		owner := node("old")
		owner.post(bodies[0])
		shop.await(1)
		other := node("new")
		other.post(bodies[1:20]...)
		shop.await(5)
		thaw, err := owner.Freeze()
		t.Cleanup(thaw)
		check(t, err)
		shop.await(21)
		inFlight.open()
		thaw()
		owner.awaitLog("cannot use its store")
		owner.post(bodies[20:]...)
		requests := shop.awaitBodies(slices.Concat(bodies[:5], bodies[4:])...)
		for i, r := range requests {
			if want := map[bool]string{true: "/old", false: "/new"}[i < 5]; r.URI != want {
				t.Fatalf("request %d came to %s, want %s", i, r.URI, want)
			}
		}
	})
}

func TestABrokerOutage(t *testing.T) {
	onEachBroker(t, true, func(t *testing.T, q queue) {
		next := func() queue { return newQueue(q.plugin, q.Broker) }
		brokerIsAwayAtStartAndRestartsUnseen(t, next())
		brokerClosesTheConsumerDuringALongOutage(t, next())
		brokerIsKilledDuringIntake(t, next())
	})
}

func brokerIsAwayAtStartAndRestartsUnseen(t *testing.T, q queue) {
	shop := upBackend(t, nil)
	q.Kill()
	b := startWith(t, q.plugin, q.store("orders"), intake, forwarder(shop, "store.connection.retry.interval=100"))
	defer b.stop()
	if b.offer("refused") {
		t.Fatal("a message was accepted with no broker")
	}
	q.Start()
	b.post("A")
	shop.awaitBodies("A")
	b.awaitDepth("orders", 0)
	q.Stop()
	q.Start()
	b.post("B")
	shop.awaitBodies("A", "B")
}

func brokerClosesTheConsumerDuringALongOutage(t *testing.T, q queue) {
	shop := downBackend(t)
	b := startWith(t, q.plugin, q.store("orders"), intake, forwarder(shop, unlimited))
	defer b.stop()
	b.post(numbered(20)...)
	b.awaitLog("attempt failed")
	q.Freeze()
	b.awaitLog("cannot use its store")
	if b.offer("while frozen") {
		t.Error("a frozen broker's store accepted a message")
	}
	q.Thaw()
	shop.up(nil)
	same(t, "the backend", bodiesOf(shop.await(20)[:20]), numbered(20))
	b.awaitDepth("orders", 0)
	b.awaitState("deliver", "active")
}

func bodiesOf(requests []harness.Request) (bodies []string) {
	for _, r := range requests {
		bodies = append(bodies, r.Body)
	}
	return bodies
}

func brokerIsKilledDuringIntake(t *testing.T, q queue) {
	shop := upBackend(t, nil)
	accepting := proxy("Orders", `<property name="FORCE_SC_ACCEPTED" value="true" scope="axis2"/><store messageStore="orders"/>`)
	b := startWith(t, q.plugin, accepting, forwarder(shop, unlimited),
		q.store("orders", "store.producer.guaranteed.delivery.enable=true", "store.failover.message.store.name=spare"),
		store("spare", "badger", "max.messages=100"), processor("back", "failover", "spare", "message.target.store.name=orders", "interval=0", "client.retry.interval=100"))
	defer b.stop()
	bodies := numbered(100)
	var clients sync.WaitGroup
	var sent atomic.Int64
	kill := sync.OnceFunc(q.Kill)
	for part := range slices.Chunk(bodies, 20) {
		clients.Go(func() {
			for _, body := range part {
				if r, err := b.try(http.MethodPost, "http://"+b.HTTP+ordersPath, body); err != nil || r.status != http.StatusAccepted {
					t.Errorf("%s: %v %v", body, r, err)
				}
				if sent.Add(1) == 40 {
					kill()
				}
			}
		})
	}
	clients.Wait()
	for b.offer(fmt.Sprint("extra ", len(bodies))) {
		if bodies = append(bodies, fmt.Sprint("extra ", len(bodies))); len(bodies) > 300 {
			t.Fatal("messages are accepted that neither store can hold")
		}
	}
	q.Start()
	shop.awaitEach(bodies...)
	b.awaitDepth("spare", 0)
}

func TestARolledBackMessageIsAcknowledgedOnlyAfterItSucceeds(t *testing.T) {
	onEachBroker(t, false, func(t *testing.T, q queue) {
		second := newGate(t)
		shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
			switch r.N {
			case 1:
				w.WriteHeader(http.StatusInternalServerError)
			case 2:
				second.wait()
			}
		})
		count := `<header name="X-Count" scope="transport" expression="$ctx:jms.message.delivery.count"/>`
		rollBack := map[string]string{"jms": "SET_ROLLBACK_ONLY", "rabbitmq": "SET_REQUEUE_ON_ROLLBACK"}[q.plugin]
		b := startWith(t, q.plugin, proxy("Orders", q.send()),
			q.inbound(count+oneWayTo(shop.URL()), `<property name="`+rollBack+`" value="true" scope="axis2"/>`, "failure.retry.interval=20"))
		b.post("A")
		if requests := shop.await(2); q.plugin == "jms" {
			same(t, "the deliveries", slices.Concat(header(requests, "X-Count"), header(requests, "JMS_REDELIVERED")), []string{"1", "2", "false", "true"})
		}
		// The broker still has it, and has it no more after the success.
		b.kill()
		second.open()
		b.start()
		if requests := shop.awaitBodies("A", "A", "A"); q.plugin == "jms" {
			same(t, "the count of the attempt that is made again", header(requests, "X-Count"), []string{"1", "2", "2"})
		}
		b.stop()
		b.start()
		b.post("B")
		shop.awaitBodies("A", "A", "A", "B")
	})
}

func TestAnInboundMessageWhoseFaultIsNotHandledIsParkedOnItsBroker(t *testing.T) {
	onEachBroker(t, false, func(t *testing.T, q queue) {
		shop := upBackend(t, refusing("B"))
		b := startWith(t, q.plugin, proxy("Orders", q.send()), q.inbound(oneWayTo(shop.URL()), "<log/>"))
		b.post("A", "B", "C")
		shop.awaitBodies("A", "B", "C")
		b.awaitStored(q.name+".failed", "B")
		startWith(t, q.plugin, queue{q.Broker, q.plugin, ""}.store(q.name+".failed")).awaitStored(q.name+".failed", "B")
	})
}

func TestConcurrentConsumersMediateAtOnce(t *testing.T) {
	onEachBroker(t, false, func(t *testing.T, q queue) {
		all := newGate(t)
		shop := upBackend(t, func(http.ResponseWriter, harness.Request) { all.wait() })
		b := startWith(t, q.plugin, proxy("Orders", q.send()), q.inbound(oneWayTo(shop.URL()), "", "concurrent.consumers=12"))
		b.post(numbered(20)...)
		shop.await(12)
		shop.staysAt(12)
		all.open()
		shop.awaitEach(numbered(20)...)
	})
}

func TestAProxyListensOnTheQueueOfItsName(t *testing.T) {
	onEachBroker(t, false, func(t *testing.T, q queue) {
		shop, params := upBackend(t, nil), q.transportParams()
		params = params[:len(params)-1]
		if q.plugin == "jms" {
			params = append(params, "transport.jms.ContentType=<rules><jmsProperty>kind</jmsProperty><default>text/xml</default></rules>")
		}
		b := startTraced(t, q.plugin,
			proxy("Orders", `<property name="kind" value="application/json" scope="transport"/>`+q.send()),
			proxy("TwoWay", replace(t, q.send(), `name="OUT_ONLY"`, `name="other"`)),
			fmt.Sprintf(`<proxy name=%q transports=%q><target><inSequence><property name="OUT_ONLY" value="true"/></inSequence>
				<endpoint><address uri=%q/></endpoint></target>%s</proxy>`, q.name, q.plugin, shop.URL(), parameters(params...)))
		b.request(http.StatusInternalServerError, http.MethodPost, "/services/TwoWay", "never sent")
		b.request(http.StatusNotFound, http.MethodPost, "/services/"+q.name, "not over HTTP")
		b.request(http.StatusAccepted, http.MethodPost, ordersPath, `{"a":1}`, "X-Trace", "t1")
		got := shop.awaitBodies(`{"a":1}`)[0]
		want := map[string]string{"jms": "application/json", "rabbitmq": "text/plain"}[q.plugin]
		same(t, "the headers", []string{got.Header.Get("Content-Type"), got.Header.Get("X-Trace")}, []string{want, "t1"})
		b.awaitCallerInTraceOf(got)
	})
}

func TestABrokerThatBlocksProducersGives503(t *testing.T) {
	t.Parallel()
	for plugin, start := range map[string]func(*testing.T) *brokertest.Broker{
		"jms": func(t *testing.T) *brokertest.Broker { return brokertest.ActiveMQ(t, brokertest.StoreLimit(4<<20)) },
		"rabbitmq": func(t *testing.T) *brokertest.Broker {
			return brokertest.RabbitMQ(t, "disk_free_limit.absolute = 900000GB")
		},
	} {
		t.Run(plugin, func(t *testing.T) {
			t.Parallel()
			b := startWith(t, plugin, newQueue(plugin, start(t)).store("orders"), intake)
			for n := 0; b.offer(strings.Repeat("x", 256<<10)); n++ {
				if n == 200 {
					t.Fatal("the broker never blocked")
				}
			}
		})
	}
}

func TestAWrongLoginNamesTheStoreAndItsParameters(t *testing.T) {
	t.Parallel()
	for prefix, q := range map[string]queue{
		"store.jms":      newQueue("jms", brokertest.ActiveMQ(t, brokertest.Login("shop", "right-secret"))),
		"store.rabbitmq": newQueue("rabbitmq", brokertest.SharedRabbitMQ(t)),
	} {
		b := startWith(t, q.plugin, q.store("orders", prefix+".username=shop", prefix+".password=wrong-secret"), intake)
		if b.offer("A") {
			t.Fatal("accepted")
		}
		b.awaitLog("refused the login")
		contains(t, b.Log(), `store \"orders\"`, prefix+".password")
		if strings.Contains(b.Log()+b.ask("store", "ls", "--json"), "wrong-secret") {
			t.Error("the password is shown")
		}
		if q.plugin == "jms" {
			startWith(t, "jms", q.store("orders", "store.jms.username=shop", "store.jms.password=right-secret"), intake).post("A")
		}
	}
}
