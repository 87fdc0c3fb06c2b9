package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	broker "github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/internal/harness"
)

// The Go peers have a module of their own, so that esb's does not depend on them.
const peersModule = "test/bench/peers"

const camelClass = "CamelRelay"

//go:embed CamelRelay.java
var camelSource string

var camelArtifacts = []string{
	"org.apache.camel:camel-main:4.22.3", "org.apache.camel:camel-jms:4.22.3", "org.apache.camel:camel-http:4.22.3",
	"org.apache.camel:camel-netty-http:4.22.3", "org.apache.activemq:activemq-client:6.3.3", "org.messaginghub:pooled-jms:3.2.6",
	"org.slf4j:slf4j-simple:2.0.17",
}

func goPeer(name, folder string, workers int, flags ...string) subject {
	return subject{name: name, pkg: peersModule + "/" + folder, start: func(l launch) (*harness.Process, error) {
		return l.run(append([]string{"-path", intakePath, "-workers", strconv.Itoa(workers)}, flags...)...)
	}}
}

func benthos(workers int, flags ...string) subject {
	s := goPeer("Benthos, stock", "benthos", workers, flags...)
	s.volatile = true
	return s
}

func tunedBenthos(workers int) subject { return benthos(workers, "-tuned").called("Benthos, tuned") }

func nats(workers int) subject {
	s := goPeer("NATS JetStream", "nats", workers)
	s.slow = true
	return s
}

// camel's JVM is set for its rate, or else for a quick start and little memory.
func camel(workers int, forRate bool) subject {
	return subject{name: "Camel with ActiveMQ", pkg: camelClass, activeMQ: true, slow: true, start: func(l launch) (*harness.Process, error) {
		args := broker.JavaArgs(l.program, camelClass, "http://"+l.listen+intakePath, l.backendURL, l.broker, strconv.Itoa(workers), l.topic)
		if forRate {
			args = broker.FullJIT(args)
		}
		cmd := exec.Command("java", args...)
		cmd.Dir = l.dir
		return harness.Start(cmd, l.dir)
	}}
}

func (r *rig) startActiveMQ() (addr string, err error) {
	server, err := broker.ActiveMQ6(r.ctx, filepath.Join(r.dir, "activemq"), broker.ActiveMQConfig{FullJIT: true})
	if err != nil {
		return "", err
	}
	r.onClose(server.Close)
	if err := server.Start(r.ctx); err != nil {
		return "", err
	}
	r.all = append(r.all, server.Process())
	return server.Addr, nil
}

// comparePeers keeps all subjects running side by side, and warms each first, since a JVM takes
// tens of thousands of messages to reach its speed.
func (b *bench) comparePeers(ctx context.Context, sc scenario) error {
	rigs := make([]*rig, len(sc.subjects))
	for i, sub := range sc.subjects {
		r, err := b.newRig(ctx, sc, sub)
		defer r.close()
		if err == nil {
			_, err = r.relay(b.messages)
		}
		if err != nil {
			return fmt.Errorf("warming %s: %w", sub.name, err)
		}
		rigs[i] = r
	}
	results, err := b.inTurns(sc, func(i int) (result, error) {
		count := b.messages
		if sc.subjects[i].slow {
			count = max(count/5, 1)
		}
		return rigs[i].relay(count)
	})
	writeRows(b.out, sc, results)
	if err == nil && b.chart != "" && sc.name == chartedScenario {
		title := fmt.Sprintf("Messages accepted and delivered a second: %d bytes each, %d clients, %d cores", b.size, b.connections, runtime.NumCPU())
		err = os.WriteFile(b.chart, chart(title, sc.subjects, results), 0o644)
	}
	return err
}

// compareStarts times a start up to the first accepted message, and then takes the memory at rest.
func (b *bench) compareStarts(ctx context.Context, sc scenario) error {
	type figures struct{ seconds, anonymous, resident []float64 }
	all := make([]figures, len(sc.subjects))
	// The broker's own start is not Camel's, so one serves all runs and is used once before them.
	warm, err := b.newRig(ctx, sc, sc.subjects[len(sc.subjects)-1])
	defer warm.close()
	if err == nil {
		_, err = warm.relay(1)
	}
	if err != nil {
		return err
	}
	warm.nodes[0].Kill()
	sc.broker = warm.broker
	_, err = b.inTurns(sc, func(i int) (result, error) {
		r, err := b.newRig(ctx, sc, sc.subjects[i])
		defer r.close()
		if err != nil {
			return result{}, err
		}
		first, err := r.accept(1)
		if err != nil {
			return result{}, err
		}
		first.elapsed += first.began.Sub(r.launched)
		if _, _, err := r.backend.wait(r.ctx, 1, harness.Patience); err != nil {
			return result{}, r.withLogs(err)
		}
		time.Sleep(b.rest)
		anonymous, _ := r.nodes[0].AnonymousMemory() // 0 where it cannot be read
		f := &all[i]
		f.seconds, f.anonymous = append(f.seconds, first.elapsed.Seconds()), append(f.anonymous, float64(anonymous)/1e6)
		f.resident = append(f.resident, float64(r.nodes[0].ResidentMemory())/1e6)
		return first, nil
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(&b.notes, "\n| %s | Seconds to the first 202 | Idle MB, anonymous | Idle MB, resident |\n|---|---:|---:|---:|\n", sc.name)
	for i, f := range all {
		fmt.Fprintf(&b.notes, "| %s | %s | %s | %s |\n", sc.subjects[i].name, spread("%.2f", f.seconds), spread("%.0f", f.anonymous), spread("%.0f", f.resident))
	}
	return nil
}
