package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/test/internal/harness"
)

// BenchmarkTextSearch searches a Badger store for a text that it lacks, through the admin API and the plugin's
// process. The store starts with 200,000 JSON messages of 1 KiB, and 16 callers go on sending as fast as they can.
func BenchmarkTextSearch(b *testing.B) {
	const backlog = 200_000
	e := startForBenchmark(b)
	intake := &benchmarkIntake{url: "http://" + e.HTTP + ordersPath, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}}
	defer intake.client.CloseIdleConnections()
	intake.send(b, 256, func() bool { return intake.sent.Load() < backlog })

	search := func(b *testing.B) {
		var scanned int64
		sent := intake.sent.Load()
		cpu := e.CPUTime()
		for b.Loop() {
			scanned += searchAll(b, e)
		}
		b.ReportMetric(float64(scanned)/b.Elapsed().Seconds(), "scanned/s")
		b.ReportMetric(float64(intake.sent.Load()-sent)/b.Elapsed().Seconds(), "accepted/s")
		b.ReportMetric(float64((e.CPUTime()-cpu)/time.Nanosecond)/float64(scanned), "cpu-ns/scanned")
	}
	b.Run("alone", search)
	b.Run("beside intake", func(b *testing.B) {
		ctx, stop := context.WithCancel(b.Context())
		var sending sync.WaitGroup
		defer sending.Wait()
		defer stop()
		sending.Go(func() { intake.send(b, 16, func() bool { return ctx.Err() == nil }) })
		search(b)
	})
}

func startForBenchmark(b *testing.B) *harness.ESB {
	program, err := buildESB()
	if err != nil {
		b.Fatal(err)
	}
	install := harness.Install{Program: program, Dir: b.TempDir()}
	err = os.WriteFile(filepath.Join(install.Dir, "esb.xml"), []byte("<definitions>"+badgerStore+intake+"</definitions>"), 0o600)
	if err != nil {
		b.Fatal(err)
	}
	e, err := install.Start()
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(e.Kill)
	return e
}

type benchmarkIntake struct {
	url    string
	client *http.Client
	sent   atomic.Int64
}

// send returns once more says no.
func (in *benchmarkIntake) send(b *testing.B, callers int, more func() bool) {
	lines := strings.Repeat(`{"Item":"Widget","Count":12345},`, 31)
	var sending sync.WaitGroup
	for range callers {
		sending.Go(func() {
			for more() {
				body := fmt.Sprintf(`{"order":"%07d","lines":[%s{}]}`, in.sent.Add(1), lines)
				response, err := in.client.Post(in.url, "application/json", strings.NewReader(body))
				if err != nil {
					b.Error(err)
					return
				}
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
				if response.StatusCode != http.StatusAccepted {
					b.Error(response.Status)
					return
				}
			}
		})
	}
	sending.Wait()
}

func searchAll(b *testing.B, e *harness.ESB) (scanned int64) {
	for after := ""; ; {
		var page adminapi.Page
		body, err := e.API(http.MethodGet, "/stores/orders/messages?text=order-4711&after="+after)
		if err == nil {
			err = json.Unmarshal(body, &page)
		}
		if err != nil {
			b.Fatal(err)
		}
		scanned += page.Scanned
		after = page.Next
		if after == "" {
			return scanned
		}
	}
}
