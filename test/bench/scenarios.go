package main

import (
	"cmp"
	"context"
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
	// run is the method of measuring; compareFresh if it is not set.
	run func(*bench, context.Context, scenario) error
	// peers turns the ratios round, so that each says how many times as fast the first subject is.
	peers bool
	// broker, if set, is the address of an ActiveMQ that all runs share.
	broker string
	// size, if set, is that of the bodies, in place of -size.
	size int
	// shape is that of the bodies; flat if it is not set.
	shape shape
	// kafka gives each run a topic of its own on a real broker.
	kafka bool
	// delay is how long the backend takes over a request. With one, far fewer messages are sent.
	delay time.Duration
}

var scenarios = []scenario{
	{name: chartedScenario, run: (*bench).comparePeers, peers: true, subjects: []subject{esb(durable(16)), camel(16, true), nats(16), benthos(16), tunedBenthos(16)}},
	{name: "peers-1", run: (*bench).comparePeers, peers: true, subjects: []subject{esb(durable(1)), nats(1)}},
	{name: "peers-pass-through", run: (*bench).comparePeers, peers: true, subjects: []subject{esb(passThrough), tunedBenthos(0)}},
	{name: "peers-start", run: (*bench).compareStarts, subjects: []subject{esb(durable(16)), camel(16, false)}},
	{name: "durable-1", subjects: []subject{relay(1), esb(durable(1))}},
	{name: "durable-16", subjects: []subject{relay(16), esb(durable(16))}},
	{name: "tracking", shape: jsonOrder, subjects: []subject{
		esb(durable(16), "--track-for", "0").called("off"), esb(durable(16)).called("on"), esb(durableWithKey).called("with track.key"),
	}},
	{name: "callers", subjects: []subject{
		esb(durable(16)).called("plain"), withAPIKey(), withSignature(),
		withTokens(1).called("jwt, one token"), withTokens(manyCallers).called("jwt, many tokens"),
	}},
	{name: "telemetry", subjects: []subject{esb(durable(16)).called("plain"), withAccessLog(), withTracing()}},
	{name: "pass-through", subjects: []subject{relay(0), esb(passThrough)}},
	{name: "route-json", shape: jsonOrder, subjects: routing("json-eval($.kind)")},
	{name: "route-xml", shape: xmlOrder, subjects: routing("//s:kind")},
	{name: "split", run: (*bench).compareSplits, subjects: []subject{esb(splitAndJoin).called("few parts"), esb(splitAndJoin).called("10 times as many")}},
	{name: "wasm-mediator", subjects: []subject{
		esb(passThrough).called("pass-through"),
		esb(`<proxy name="Bench"><target endpoint="backend"><inSequence><class name="header"/></inSequence></target></proxy>`).with("test/bench/header"),
	}},
	{name: "wasm-processor", subjects: []subject{esb(durable(16)).called("forwarding"), esb(failedQueue).with("examples/failed-queue")}},
	{name: "kafka", kafka: true, subjects: []subject{kafkaRelay(16), onKafka(16, `<parameter name="partitions">1</parameter>`)}},
	{name: "kafka-nodes", kafka: true, delay: 20 * time.Millisecond, subjects: []subject{cluster("one node", 1), cluster("two nodes", 2)}},
	{name: "jms", run: (*bench).compareJMS, subjects: []subject{{name: "Java client"}, {name: "store"}}},
	{name: "console", subjects: []subject{esb(durable(16)).called("unwatched"), esb(durable(16)).watched()}},
	{name: "admin-depth", run: (*bench).compareDepths, subjects: []subject{esb(storeOnly).called("shallow"), esb(storeOnly).called("deep")}},
	{name: "backlog", run: (*bench).compareBacklogs, subjects: []subject{esb(durable(16)).called("empty"), esb(durable(16)).called("deep")}},
	{name: "deferred", run: (*bench).compareDeferred, subjects: []subject{deferring.called("empty"), deferring.called("deep")}},
	{name: "batches", run: (*bench).compareBatches, delay: 20 * time.Millisecond, subjects: []subject{batching("single", 1), batching("batched", batchSize)}},
	{name: "stuck-keys", run: (*bench).compareStuckKeys, subjects: []subject{byKey("in-order"), byKey("deferred")}},
	{name: "backup", run: (*bench).compareBackups, subjects: []subject{esb(durable(1)).called("alone"), esb(durable(1)).called("during a backup")}},
	{name: "large", run: (*bench).sendLarge, size: maxSize, subjects: []subject{esb(durable(16))}},
	{name: "soak", run: (*bench).soak, subjects: []subject{esb(durable(16))}},
}

// against compares the scenario's last subject with the same work done by another esb binary.
func (sc scenario) against(program string) (scenario, error) {
	own := sc.subjects[len(sc.subjects)-1]
	if sc.run != nil || own.pkg != esbPackage {
		return sc, fmt.Errorf("-against does not work with the scenario %s", sc.name)
	}
	program, err := filepath.Abs(program)
	other := own.called(filepath.Base(program))
	other.start = func(l launch) (*harness.Process, error) {
		l.program = program
		return own.start(l)
	}
	sc.subjects = []subject{other, own}
	return sc, err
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
	// batch is its batch.size, where a scenario sets that.
	batch int
	// observed has a console poll it, and Prometheus scrape it.
	observed bool
	// activeMQ gives it a broker of its own, whose memory and processor time count as its own.
	activeMQ bool
	// volatile says that it keeps messages only in memory.
	volatile bool
	// slow gives it a fifth of the messages.
	slow bool
	// credentials, if set, go with its requests.
	credentials credentials
	// traced gives it a collector to send spans to.
	traced bool
	// check, if set, looks at what it has left once it has stopped, and may return a note.
	check func(r *rig, messages int) (note string, err error)
	start func(launch) (*harness.Process, error)
}

// launch is what a subject is given for one run.
type launch struct {
	// dir is empty, and is removed after the run.
	program, dir, listen, backendURL string
	// plugins is a plugins directory with the subject's plugin, if it has one.
	plugins  string
	messages int
	// broker is Kafka's address, or ActiveMQ's. topic does not exist yet, and also names the consumer group or the queue.
	broker, topic string
	// env is added to an esb's environment.
	env []string
}

const (
	intakePath      = "/services/Bench"
	esbPackage      = "cmd/esb"
	chartedScenario = "peers-16"
)

// run starts a relay, with the flags that all of them take.
func (l launch) run(flags ...string) (*harness.Process, error) {
	cmd := exec.Command(l.program, append([]string{"-listen", l.listen, "-backend", l.backendURL}, flags...)...)
	cmd.Dir = l.dir
	return harness.Start(cmd, l.dir)
}

func relay(workers int) subject {
	return subject{name: "relay", pkg: "test/bench/relay", start: func(l launch) (*harness.Process, error) {
		return l.run("-workers", strconv.Itoa(workers), "-room", strconv.Itoa(l.messages))
	}}
}

// esb runs artifacts that deliver to the endpoint "backend".
func esb(artifacts string, flags ...string) subject { return esbWithEndpoint("", artifacts, flags...) }

// esbWithEndpoint gives that endpoint settings, in XML.
func esbWithEndpoint(settings, artifacts string, flags ...string) subject {
	return subject{name: "esb", pkg: esbPackage, start: func(l launch) (*harness.Process, error) {
		config := fmt.Sprintf(`<definitions><endpoint name="backend"><address uri="%s">%s</address></endpoint>%s</definitions>`, l.backendURL, settings, artifacts)
		if err := os.WriteFile(filepath.Join(l.dir, "esb.xml"), []byte(config), 0o600); err != nil {
			return nil, err
		}
		args := append([]string{"--http", l.listen, "--plugins", cmp.Or(l.plugins, "none")}, flags...)
		return harness.Install{Program: l.program, Dir: l.dir, Env: l.env}.Launch(args...)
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

var durableWithKey = `<messageStore name="queue" class="badger"><parameter name="track.key">json-eval($.n)</parameter></messageStore>` + storeAndForward(16)

func storeAndForward(inFlight int) string {
	return fmt.Sprintf(`
		<proxy name="Bench"><target><inSequence><store messageStore="queue"/></inSequence></target></proxy>
		<messageProcessor name="deliver" class="forwarding" messageStore="queue" targetEndpoint="backend">
			<parameter name="interval">0</parameter>
			<parameter name="member.count">%d</parameter>
			<parameter name="max.delivery.attempts">-1</parameter>
		</messageProcessor>`, inFlight)
}
