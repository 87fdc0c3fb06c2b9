package traffic

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func TestStatusesHaveAFixedListOfLabels(t *testing.T) {
	if len(resultLabels) > maxResults {
		t.Fatalf("%d results need more room than %d", len(resultLabels), maxResults)
	}
	for status, want := range map[int]string{
		-1: "other", 99: "other", 100: "100", 200: "200", 299: "2xx", 429: "429", 460: "4xx", 499: "499", 599: "5xx", 600: "other", 999: "other",
	} {
		if got := resultLabels[Status(status)]; got != want {
			t.Errorf("%d counts as %q, want %q", status, got, want)
		}
	}
}

func TestAHistogramHasEachTimeOnce(t *testing.T) {
	counts := &Counts{kind: Endpoint, name: "erp"}
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for range 100 {
				counts.Observe(Status(200), 250*time.Millisecond)
				counts.Observe(Timeout, time.Hour)
				counts.Count(Suspended)
			}
		})
	}
	senders.Wait()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(Collector(func() []*Counts { return []*Counts{counts} }))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	histogram := families[0].GetMetric()[0].GetHistogram()
	if histogram.GetSampleCount() != 800 || histogram.GetSampleSum() != 400*3600.25 {
		t.Errorf("the histogram is %v", histogram)
	}
	for _, bucket := range histogram.GetBucket() {
		var want uint64
		if bucket.GetUpperBound() >= 0.25 {
			want = 400
		}
		if bucket.GetCumulativeCount() != want {
			t.Errorf("the bucket %v should have %d", bucket, want)
		}
	}
}

func TestWhatHasHadNoRequestHasNoSeries(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(Collector(func() []*Counts { return []*Counts{{kind: Endpoint, name: "e"}, {kind: Proxy, name: "p"}} }))
	families, err := registry.Gather()
	if err != nil || len(families) > 0 {
		t.Errorf("got %v, %v", families, err)
	}
}

func TestALineIsBoundedAndIsOneLineAtAnyLevel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		recorder := NewRecorder(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError}))
		long := "\nlevel=ERROR \x1b[2J" + strings.Repeat("é", 30_000)
		request := Request{Began: time.Now(), Caller: long, Method: long, Path: long, Status: 202, HungUp: true, TraceID: "abc"}
		time.Sleep(1500 * time.Microsecond)
		recorder.Record(&request)
		line := log.String()
		if len(line) > 1000 || strings.Count(line, "\n") != 1 || strings.Contains(line, "\x1b") {
			t.Errorf("the line is %q", line)
		}
		want := ` kind=none service=none status=499 bytes_in=0 bytes_out=0 duration_ms=1.5 id="" trace_id=abc unsent_status=202` + "\n"
		if !strings.HasSuffix(line, want) {
			t.Errorf("the line is %q, and should end in %q", line, want)
		}
	})
}

func TestCountingAllocatesNothing(t *testing.T) {
	recorder := NewRecorder(nil)
	service := &Counts{kind: Proxy, name: "P"}
	allocations := testing.AllocsPerRun(100, func() {
		recorder.Record(&Request{Began: time.Now(), Service: service, Status: 202})
	})
	if allocations != 0 {
		t.Errorf("a request takes %v allocations", allocations)
	}
}
