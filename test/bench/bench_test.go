package main

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/need"
)

func TestEveryScenarioRunsAndIsReported(t *testing.T) {
	t.Run("Go alone", func(t *testing.T) {
		need.Slow(t, "runs the whole benchmark")
		t.Parallel()
		runAndReport(t, false)
	})
	t.Run("Kafka", func(t *testing.T) {
		t.Parallel()
		brokertest.KafkaClasspath(t)
		runAndReport(t, true)
	})
}

func TestPeersAreMeasuredBesideESB(t *testing.T) {
	t.Parallel()
	brokertest.ActiveMQ6Classpath(t)
	s, err := parse([]string{"-scenarios=peers-16,peers-1,peers-pass-through,peers-start", "-messages=100", "-connections=8", "-rounds=1", "-rest=1ms", "-timeout=5m", "-dir", t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), s, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	rates := regexp.MustCompile(`(?m)^\| peers-\S+ \| (Camel|NATS|Benthos)[^|]* \| (20|100) \| 1 \| [1-9]\d* \| esb: [\d.]+ \| [\d.]+, \d+, \d+ \|.* \| 0 \|$`)
	starts := regexp.MustCompile(`(?m)^\| (esb|Camel with ActiveMQ) \| [\d.]+ \| [1-9]\d* \| [1-9]\d* \|$`)
	if len(rates.FindAllString(out.String(), -1)) != 6 || len(starts.FindAllString(out.String(), -1)) != 2 {
		t.Errorf("want six rates of peers and two starts in\n%s", &out)
	}
}

func TestJMSIsReportedForWritingAndDraining(t *testing.T) {
	t.Parallel()
	brokertest.ActiveMQClasspath(t)
	s, err := parse([]string{"-scenarios=jms", "-messages=1500", "-connections=8", "-rounds=1", "-timeout=2m", "-dir", t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), s, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile(`(?m)^\| jms-(write|drain) \| (Java client|store) \| 300 \| 1 \| [1-9]\d* \|.* \| 0 \|$`)
	if len(rows.FindAllString(out.String(), -1)) != 4 {
		t.Errorf("want four rows in\n%s", &out)
	}
}

func TestKafkaScenariosAreLeftOutWithoutJava(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	s, err := parse([]string{"-scenarios=kafka,durable-1,kafka-nodes"})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	b := &bench{settings: s, work: t.TempDir()}
	if _, err := b.startKafka(t.Context(), &out); err != nil || len(b.scenarios) != 1 || b.scenarios[0].name != "durable-1" {
		t.Fatalf("%d scenarios remain, and the error is %v", len(b.scenarios), err)
	}
	if !regexp.MustCompile(`(?s)kafka is left out.*Java.*kafka-nodes is left out`).MatchString(out.String()) {
		t.Errorf("the note is %q", &out)
	}
}

func runAndReport(t *testing.T, onKafka bool) {
	s, err := parse([]string{"-messages=200", "-backlog=300", "-clients=2", "-soak=100ms", "-connections=8", "-rounds=1", "-timeout=2m", "-dir", t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	s.scenarios = slices.DeleteFunc(s.scenarios, func(sc scenario) bool {
		return sc.name == "jms" || strings.HasPrefix(sc.name, "peers") || sc.kafka != onKafka
	})
	var out strings.Builder
	if err := run(t.Context(), s, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	for _, sc := range s.scenarios {
		for _, sub := range sc.subjects {
			row := fmt.Sprintf(`(?m)^\| %s(-browse|-xml|-delivery|-intake)? \| %s \| [23]0{0,3} \| 1 \| \d+ \|.* \| 0 \|$`, sc.name, sub.name)
			if sub.name == "during a backup" {
				// It sends for as long as the backup takes.
				row = `(?m)^\| backup-intake \| during a backup \| [1-9]\d* \| 1 \| \d+ \|.* \| 0 \|$`
			}
			if !regexp.MustCompile(row).MatchString(out.String()) {
				t.Errorf("no row matches %s in\n%s", row, &out)
			}
		}
	}
}

func TestAuditCatchesLostAndChangedMessages(t *testing.T) {
	messages := newPayloads(flat, 100)
	first, second := messages.append(nil, 0), messages.append(nil, 1)
	if len(first) != 100 || !json.Valid(first) {
		t.Fatalf("a payload is not 100 bytes of JSON: %s", first)
	}
	changed := messages.append(nil, 1)
	changed[50] ^= 1
	for name, c := range map[string]struct {
		bodies  [][]byte
		repeats int
		err     string
	}{
		"all":      {bodies: [][]byte{second, first}},
		"repeated": {bodies: [][]byte{first, first, second}, repeats: 1},
		"lost":     {bodies: [][]byte{first, first}, repeats: 1, err: "1 of 2 accepted messages never arrived"},
		"changed":  {bodies: [][]byte{first, changed, second}, err: "never sent"},
		"cut":      {bodies: [][]byte{first, second[:99]}, err: "never sent"},
		"invented": {bodies: [][]byte{first, messages.append(nil, 2)}, err: "never sent"},
	} {
		ctx, fail := context.WithCancelCause(t.Context())
		s := newSink(messages, fail)
		s.expect(2)
		for _, body := range c.bodies {
			s.record(body, nil)
		}
		_, repeats, err := s.wait(ctx, 2, time.Millisecond)
		if repeats != c.repeats || (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
			t.Errorf("%s: %d repeats and error %v, want %d and %q", name, repeats, err, c.repeats, c.err)
		}
		fail(nil)
	}
}

func TestWireReadsSizedAndChunkedBodies(t *testing.T) {
	w := newWire(strings.NewReader("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n" +
		"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nde" + "HTTP/1.1 204 No Content\r\n\r\n"))
	for _, want := range []string{"POST / HTTP/1.1|abc", "HTTP/1.1 200 OK|de", "HTTP/1.1 204 No Content|"} {
		if err := w.read(); err != nil || string(w.first)+"|"+string(w.body) != want {
			t.Fatalf("read %s|%s, %v; want %s", w.first, w.body, err, want)
		}
	}
}

func TestTheChartsBarsAreTheMediansToScale(t *testing.T) {
	svg := string(chart("a < b", []subject{{name: "a"}, {name: "b", volatile: true}}, [][]result{rounds(100, 200, 400), rounds(50, 40, 300)}))
	bars := regexp.MustCompile(`width="(\d+)" height="20"`).FindAllStringSubmatch(svg, -1)
	if len(bars) != 2 || bars[0][1] != "190" || bars[1][1] != "48" || !strings.Contains(svg, "in memory only") || xml.Unmarshal([]byte(svg), new(struct{})) != nil {
		t.Errorf("got\n%s", svg)
	}
}

func rounds(rates ...int) (results []result) {
	for _, rate := range rates {
		results = append(results, result{messages: 1200, elapsed: 1200 * time.Second / time.Duration(rate), memory: int64(rate) * 1e6})
	}
	return results
}

func TestRatioIsTheMedianOfEachRoundsRatio(t *testing.T) {
	var out strings.Builder
	writeRows(&out, scenario{name: "s", subjects: []subject{{name: "a"}, {name: "b"}}}, [][]result{rounds(100, 200, 400), rounds(50, 40, 300)})
	want := "| s | a | 1200 | 3 | 200 (100 to 400) |  |  |  | 400 MB | 0 |\n| s | b | 1200 | 3 | 50 (40 to 300) | 0.50 (0.20 to 0.75) |  |  | 300 MB | 0 |\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
	out.Reset()
	writeRows(&out, scenario{peers: true, subjects: []subject{{}, {}}}, [][]result{rounds(100, 200, 400), rounds(50, 40, 300)})
	if !strings.Contains(out.String(), "| esb: 2.00 (1.33 to 5.00) |") {
		t.Errorf("beside a peer, got\n%s", &out)
	}
}
