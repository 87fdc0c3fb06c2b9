package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/internal/harness"
)

// The tests of this file are heavy or depend on heartbeats, so they do not run beside others.

// awaitProgress waits until count reaches want, for as long as it keeps rising.
func awaitProgress(t *testing.T, what string, want int, count func() int) {
	t.Helper()
	for last := count(); last < want; last = count() {
		if !harness.Until(func() bool { return count() >= min(want, last+max(1, want/100)) }) && count() == last {
			t.Fatalf("%s: stuck at %d of %d", what, last, want)
		}
	}
}

// ledger is a backend's account of keyed messages. Each node delivers to a path of its own.
type ledger struct {
	t *testing.T
	// slow keeps the backlog from running out while the group regroups.
	slow atomic.Bool
	// act is 0 until the killed node returns, and then 1.
	act atomic.Int32

	mu     sync.Mutex
	firsts map[[2]int]arrival
	next   map[int]int
	byNode map[string]int
	wrong  int
	// repeats count against the act of the first delivery, however late they come.
	repeats [2]int
}

type arrival struct {
	id  string
	act int32
}

const keyedBody = `{"key":%d,"n":%d}`

func (l *ledger) answer(_ http.ResponseWriter, r harness.Request) {
	l.enter(r)
	if l.slow.Load() {
		time.Sleep(40 * time.Millisecond)
	}
}

func (l *ledger) enter(r harness.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var key, n int
	_, err := fmt.Sscanf(r.Body, keyedBody, &key, &n)
	id := r.Header.Get("ESB-Message-Id")
	first, seen := l.firsts[[2]int{key, n}]
	l.byNode[r.URI]++
	switch {
	case err != nil:
	case seen:
		if l.repeats[first.act]++; id != first.id {
			err = fmt.Errorf("it came with the IDs %q and %q", first.id, id)
		}
	default:
		if n != l.next[key] {
			err = fmt.Errorf("number %d was due", l.next[key])
		}
		l.firsts[[2]int{key, n}], l.next[key] = arrival{id, l.act.Load()}, n+1
	}
	if err != nil {
		if l.wrong++; l.wrong <= 10 {
			l.t.Errorf("%s from %s: %v", r.Body, r.URI, err)
		}
	}
}

func (l *ledger) read(value func() int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return value()
}

func (l *ledger) arrived() int { return l.read(func() int { return len(l.firsts) }) }

// awaitMore waits until each of the nodes has delivered n more.
func (l *ledger) awaitMore(n int, nodes ...string) {
	l.t.Helper()
	from := func(node string) int { return l.read(func() int { return l.byNode[node] }) }
	before := map[string]int{}
	for _, node := range nodes {
		before[node] = from(node)
	}
	for _, node := range nodes {
		awaitProgress(l.t, "deliveries from "+node, n, func() int { return from(node) - before[node] })
	}
}

// postKeyed has one client for each key, which takes turns between the nodes.
func postKeyed(t *testing.T, keys, each int, nodes ...*bus) {
	t.Helper()
	var clients sync.WaitGroup
	for key := range keys {
		clients.Go(func() {
			for n := 0; n < each && !t.Failed(); n++ {
				b := nodes[(key+n)%len(nodes)]
				r, err := b.try(http.MethodPost, "http://"+b.HTTP+ordersPath, fmt.Sprintf(keyedBody, key, n), "Content-Type", "application/json")
				if err != nil || r.status != http.StatusAccepted {
					t.Errorf("message %d of key %d: %+v, %v", n, key, r, err)
				}
			}
		})
	}
	if clients.Wait(); t.Failed() {
		t.FailNow()
	}
}

func TestTwoKafkaNodesLoseNothingWhenOneIsKilledAndOneFrozen(t *testing.T) {
	needLinux(t)
	const keys, each = 100, 200
	// One message in flight, and the default ack.window.
	const repeatsForAFault = 1 + 64
	topic := newTopic(t, brokertest.SharedKafka(t))
	l := &ledger{t: t, firsts: map[[2]int]arrival{}, next: map[int]int{}, byNode: map[string]int{}}
	shop := upBackend(t, l.answer)
	node := func(path string) *bus {
		// The session outlasts a busy machine's pauses, so that only the faults end one.
		b := startWith(t, "kafka", topic.store("orders", "partitions=8", "key=json-eval($.key)", "session.timeout=6s"), intake,
			replace(t, forwarder(shop, unlimited, inactive), "/shop", path))
		b.client.Transport.(*http.Transport).MaxIdleConnsPerHost = keys
		b.awaitDepth("orders", 0)
		return b
	}
	a, b := node("/a"), node("/b")
	postKeyed(t, keys, each, a, b)
	b.awaitDepth("orders", keys*each)

	// runs waits for the group to settle on these nodes, and lets them reach full speed.
	runs := func(nodes ...string) {
		t.Helper()
		l.slow.Store(true)
		topic.awaitMembers(len(nodes))
		l.awaitMore(5, nodes...)
		l.slow.Store(false)
		l.awaitMore(500, nodes...)
	}
	l.slow.Store(true)
	a.control("deliver", "activate")
	runs("/a", "/b")

	a.kill()
	runs("/b")
	l.slow.Store(true)
	l.act.Store(1)
	a.start()
	runs("/a", "/b")

	thaw, err := b.Freeze()
	t.Cleanup(thaw)
	check(t, err)
	runs("/a")
	thaw()
	runs("/a", "/b")

	awaitProgress(t, "messages that arrived", keys*each, l.arrived)
	a.awaitDepth("orders", 0)
	a.awaitState("deliver", "active")
	b.awaitState("deliver", "active")
	for act, fault := range []string{"kill", "freeze"} {
		repeats := l.read(func() int { return l.repeats[act] })
		t.Logf("the %s repeated %d messages", fault, repeats)
		if repeats > repeatsForAFault {
			t.Errorf("the %s may repeat at most %d", fault, repeatsForAFault)
		}
	}
}

func TestADeactivationHoldsOnEveryKafkaNodeAndAcrossRestarts(t *testing.T) {
	topic, shop := newTopic(t, brokertest.SharedKafka(t)), upBackend(t, nil)
	config := []string{topic.store("orders", "partitions=1"), intake, forwarder(shop)}
	a, b := startWith(t, "kafka", config...), startWith(t, "kafka", config...)
	a.awaitDepth("orders", 0)
	a.post("A")
	shop.awaitBodies("A")
	b.awaitDepth("orders", 0)

	a.control("deliver", "deactivate")
	b.awaitState("deliver", "deactivated")
	b.post("B")
	a.kill()
	b.post("C")
	b.stop()
	a.start()
	// A node with no data of its own can only learn the state from Kafka.
	fresh := startWith(t, "kafka", config...)
	for _, node := range []*bus{a, fresh} {
		node.awaitState("deliver", "deactivated")
		node.awaitStored("orders", "B", "C")
	}
	shop.staysAt(1)

	fresh.control("deliver", "activate")
	a.awaitState("deliver", "active")
	shop.awaitBodies("A", "B", "C")
}

// awaitEach waits until each body has arrived at least once.
func (b *backend) awaitEach(bodies ...string) {
	b.t.Helper()
	var missing []string
	if !harness.Until(func() bool {
		got := b.Bodies()
		missing = slices.DeleteFunc(slices.Clone(bodies), func(body string) bool { return slices.Contains(got, body) })
		return len(missing) == 0
	}) {
		b.t.Fatalf("these got 202 and never arrived: %q", missing)
	}
}

// The cases share a broker, since one is slow to start. Each leaves it running.
func TestKafkaOutage(t *testing.T) {
	broker := brokertest.Kafka(t)
	for _, c := range []struct {
		name string
		run  func(*testing.T, *brokertest.Broker)
	}{
		{"at start is waited out, and an unconfirmed write gets 503", kafkaIsAwayAtStartAndLaterFreezes},
		{"while the backend is down costs no request and need no operator", kafkaRestartsWhileTheBackendIsDown},
		{"during intake loses nothing that got 202", kafkaIsKilledDuringIntake},
	} {
		if !t.Run(c.name, func(t *testing.T) { c.run(t, broker) }) {
			return
		}
	}
}

func kafkaIsAwayAtStartAndLaterFreezes(t *testing.T, broker *brokertest.Broker) {
	topic, shop := newTopic(t, broker), upBackend(t, nil)
	broker.Kill()
	b := startWith(t, "kafka", topic.store("orders"), intake, forwarder(shop), proxy("Echo", "<respond/>"))
	b.request(http.StatusOK, http.MethodPost, "/services/Echo", "x")
	stores, err := b.Stores()
	check(t, err)
	if len(stores) != 1 || stores[0].Depth != nil || stores[0].Error == "" {
		t.Errorf("the stores are %+v, want one with an error and no depth", stores)
	}
	if b.offer("no broker") {
		t.Fatal("202 with no broker")
	}

	broker.Start()
	b.awaitDepth("orders", 0)
	b.post("connected")
	shop.awaitEach("connected")

	broker.Freeze()
	func() {
		defer broker.Thaw()
		if b.offer("frozen broker") {
			t.Fatal("202 from a frozen broker")
		}
		b.request(http.StatusOK, http.MethodPost, "/services/Echo", "x")
	}()
	await(t, "a write after the thaw", func() bool { return b.offer("thawed") })
	shop.awaitEach("thawed")
	b.awaitDepth("orders", 0)
}

func kafkaRestartsWhileTheBackendIsDown(t *testing.T, broker *brokertest.Broker) {
	topic, shop := newTopic(t, broker), upBackend(t, statuses(http.StatusServiceUnavailable))
	b := startWith(t, "kafka", topic.store("orders", "partitions=1"), intake, forwarder(shop, unlimited, "client.retry.interval=200"))
	b.awaitDepth("orders", 0)
	b.post("A", "B")
	shop.await(1)
	shop.Down()

	broker.Kill()
	broker.Start()
	time.Sleep(150 * time.Millisecond) // The store trusts a refusal for 100 ms, and one may have come just before.
	b.post("C")

	refused := len(shop.Requests())
	shop.up(nil)
	shop.awaitEach("A", "B", "C")
	b.awaitDepth("orders", 0)
	b.awaitState("deliver", "active")
	var firsts []string
	for _, body := range shop.Bodies()[refused:] {
		if !slices.Contains(firsts, body) {
			firsts = append(firsts, body)
		}
	}
	same(t, "the backend", firsts, []string{"A", "B", "C"})
}

func kafkaIsKilledDuringIntake(t *testing.T, broker *brokertest.Broker) {
	shop := upBackend(t, nil)
	example := readFile(t, checkout(t, "examples/kafka-cluster/esb.xml"))
	example = replace(t, replace(t, example, "127.0.0.1:9092", broker.Addr), "127.0.0.1:9000", shop.Addr)
	// The third node's failover store has room for one message.
	const spare = `name="orders-failover" class="badger"`
	cramped := replace(t, example, spare+"/>", spare+">"+parameters("max.messages=1")+"</messageStore>")
	var nodes []*bus
	for _, xml := range []string{example, example, cramped} {
		b := newBus(t)
		b.write("esb.xml", xml, 0o600)
		b.installStore("kafka")
		b.start()
		b.awaitDepth("orders", 0)
		nodes = append(nodes, b)
	}
	same(t, "validate", strings.Fields(nodes[0].run(0, "validate", "--json").Stdout), []string{"[]"})

	var requests sync.WaitGroup
	defer requests.Wait()
	var answers [105]int
	var answered atomic.Int64
	body := func(n int) string { return fmt.Sprintf(`{"customer":"c%d","order":%d}`, n%7, n) }
	send := func(from, to int, nodes ...*bus) {
		for n := from; n < to; n++ {
			requests.Go(func() {
				defer answered.Add(1)
				b := nodes[n%len(nodes)]
				r, err := b.try(http.MethodPost, "http://"+b.HTTP+ordersPath, body(n), "Content-Type", "application/json")
				if err == nil {
					err = r.acceptsOrDefers()
				}
				if answers[n] = r.status; err != nil {
					t.Error(err)
				}
			})
		}
	}
	send(0, 30, nodes[:2]...)
	requests.Wait()
	send(30, 70, nodes[:2]...)
	await(t, "an answer", func() bool { return answered.Load() > 30 })
	broker.Kill()
	send(70, 100, nodes[:2]...)
	send(100, 105, nodes[2])
	requests.Wait()
	broker.Start()

	var accepted []string
	for n, status := range answers {
		if status == http.StatusAccepted {
			accepted = append(accepted, body(n))
		} else if n < 100 {
			t.Errorf("request %d got %d, though a failover store had room", n, status)
		}
	}
	if len(accepted) != 101 {
		t.Errorf("the answers were %v; want one 202 among the last five", answers)
	}
	shop.awaitEach(accepted...)
	for _, b := range nodes {
		b.awaitDepth("orders-failover", 0)
		b.awaitDepth("orders", 0)
	}
}
