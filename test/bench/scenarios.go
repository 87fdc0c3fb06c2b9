package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

// scenario is one piece of work, and the programs that are compared on it.
type scenario struct {
	name string
	// The first subject is the yardstick for the others' ratios.
	subjects []subject
	// backlog keeps the backend down until all of -backlog messages are accepted, and runs once.
	backlog bool
	// shape is that of the bodies; flat if it is not set.
	shape shape
	// kafka gives each run a topic of its own on a real broker.
	kafka bool
	// jms compares the store with ActiveMQ's Java client, with no HTTP. Its subjects are only names.
	jms bool
	// depths times admin calls on a shallow and a deep store, and delivers nothing.
	depths bool
	// splits times requests that are split and joined, and delivers nothing.
	splits bool
	// delay is how long the backend takes over a request. With one, far fewer messages are sent.
	delay time.Duration
}

var scenarios = []scenario{
	{name: "durable-1", subjects: []subject{relay(1), esb(durable(1))}},
	{name: "durable-16", subjects: []subject{relay(16), esb(durable(16))}},
	{name: "pass-through", subjects: []subject{relay(0), esb(passThrough)}},
	{name: "route-json", shape: jsonOrder, subjects: routing("json-eval($.kind)")},
	{name: "route-xml", shape: xmlOrder, subjects: routing("//s:kind")},
	{name: "split", splits: true, subjects: []subject{esb(splitAndJoin).called("few parts"), esb(splitAndJoin).called("10 times as many")}},
	{name: "wasm-mediator", subjects: []subject{
		esb(passThrough).called("pass-through"),
		esb(`<proxy name="Bench"><target endpoint="backend"><inSequence><class name="header"/></inSequence></target></proxy>`).with("test/bench/header"),
	}},
	{name: "wasm-processor", subjects: []subject{esb(durable(16)).called("forwarding"), esb(failedQueue).with("examples/failed-queue")}},
	{name: "kafka", kafka: true, subjects: []subject{kafkaRelay(16), onKafka(16, `<parameter name="partitions">1</parameter>`)}},
	{name: "kafka-nodes", kafka: true, delay: 20 * time.Millisecond, subjects: []subject{cluster("one node", 1), cluster("two nodes", 2)}},
	{name: "jms", jms: true, subjects: []subject{{name: "Java client"}, {name: "store"}}},
	{name: "console", subjects: []subject{esb(durable(16)).called("unwatched"), esb(durable(16)).watched()}},
	{name: "admin-depth", depths: true, subjects: []subject{esb(storeOnly).called("shallow"), esb(storeOnly).called("deep")}},
	{name: "backlog", subjects: []subject{esb(durable(16))}, backlog: true},
}

// subject is a program that takes messages at [intakePath] and delivers them to a backend.
type subject struct {
	name string
	// pkg is the main package to build.
	pkg string
	// plugin, if set, is a package to build and install: as Wasm if wasm is set.
	plugin string
	wasm   bool
	// nodes, if set, runs the program so many times over. The first takes all the requests.
	nodes int
	// scale, if set, makes the messages so many times larger, and as many times fewer.
	scale int
	// observed has a console poll it, and Prometheus scrape it.
	observed bool
	// start returns once the program takes requests at addr.
	start func(launch) (p *harness.Process, addr string, err error)
}

// launch is what a subject is given for one run.
type launch struct {
	// dir is empty, and is removed after the run.
	program, dir, backendURL string
	// plugins is a plugins directory with the subject's plugin, if it has one.
	plugins  string
	messages int
	// broker is Kafka's address. topic does not exist yet, and also names the consumer group.
	broker, topic string
}

const intakePath = "/services/Bench"

func relay(workers int) subject {
	return subject{name: "relay", pkg: "test/bench/relay", start: func(l launch) (*harness.Process, string, error) {
		cmd := exec.Command(l.program, "-backend", l.backendURL, "-workers", strconv.Itoa(workers), "-room", strconv.Itoa(l.messages))
		return startRelay(cmd, l.dir)
	}}
}

func startRelay(cmd *exec.Cmd, dir string) (*harness.Process, string, error) {
	p, err := harness.Start(cmd, dir)
	if err != nil {
		return nil, "", err
	}
	ready, err := p.Ready()
	return p, harness.Field(ready, "http"), err
}

// esb runs artifacts that deliver to the endpoint "backend".
func esb(artifacts string) subject {
	return subject{name: "esb", pkg: "cmd/esb", start: func(l launch) (*harness.Process, string, error) {
		config := fmt.Sprintf(`<definitions><endpoint name="backend"><address uri="%s"/></endpoint>%s</definitions>`, l.backendURL, artifacts)
		if err := os.WriteFile(filepath.Join(l.dir, "esb.xml"), []byte(config), 0o600); err != nil {
			return nil, "", err
		}
		e, err := harness.Install{Program: l.program, Dir: l.dir}.Start("--plugins", cmp.Or(l.plugins, "none"))
		if err != nil {
			return nil, "", err
		}
		return e.Process, e.HTTP, nil
	}}
}

const passThrough = `<proxy name="Bench"><target endpoint="backend"/></proxy>`

const storeOnly = `<messageStore name="queue" class="badger"/>
	<proxy name="Bench"><target><inSequence><store messageStore="queue"/></inSequence></target></proxy>`

// routing compares pass-through with a switch on one field, which lies at the end of the body.
func routing(field string) []subject {
	route := esb(`<proxy name="Bench"><target><inSequence><switch xmlns:s="urn:shop" source="` + field + `">
		<case regex="wholesale"><drop/></case>
		<case regex="retail"><send><endpoint key="backend"/></send></case>
	</switch></inSequence></target></proxy>`)
	large := route.called("routing, 10 times the size")
	large.scale = 10
	return []subject{esb(passThrough).called("pass-through"), route.called("routing"), large}
}

func (s subject) called(name string) subject {
	s.name = name
	return s
}

func (s subject) watched() subject {
	s.observed = true
	return s.called("watched")
}

// with gives a subject a Wasm module, and its name.
func (s subject) with(module string) subject {
	s.plugin, s.wasm = module, true
	return s.called(filepath.Base(module))
}

var failedQueue = `<messageStore name="failed" class="badger"/>` + strings.NewReplacer(
	`"forwarding"`, `"failed-queue"`, `>-1</parameter>`, `>100</parameter><parameter name="failed.store">failed</parameter>`,
).Replace(durable(16))

func durable(inFlight int) string {
	return `<messageStore name="queue" class="badger"/>` + storeAndForward(inFlight)
}

func storeAndForward(inFlight int) string {
	return fmt.Sprintf(`
		<proxy name="Bench"><target><inSequence><store messageStore="queue"/></inSequence></target></proxy>
		<messageProcessor name="deliver" class="forwarding" messageStore="queue" targetEndpoint="backend">
			<parameter name="interval">0</parameter>
			<parameter name="member.count">%d</parameter>
			<parameter name="max.delivery.attempts">-1</parameter>
		</messageProcessor>`, inFlight)
}
