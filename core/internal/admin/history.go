package admin

import (
	"context"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/esb/esb/internal/adminapi"
)

// The history is an hour long, so that an operator who is woken sees how the trouble began.
const (
	sampleEvery = 5 * time.Second
	maxSamples  = 720
)

// sample is the counts at one time.
type sample struct {
	at time.Time
	// stores has the depth and the accepted, and processors the delivered, retried and parked.
	stores     map[string][2]int64
	processors map[string][3]int64
}

type history struct {
	gauge gauge[reading]

	mu      sync.Mutex
	samples []sample
}

func (a *api) keepHistory(ctx context.Context) {
	for ticks := time.Tick(sampleEvery); ctx.Err() == nil; {
		stores := a.Stores()
		readings := a.history.gauge.read(ctx, storeReaders(stores, false))
		s := sample{at: time.Now(), stores: map[string][2]int64{}, processors: map[string][3]int64{}}
		for _, store := range a.Stores() {
			depth := int64(-1)
			if r := readings[store.Name]; r.counted {
				depth = r.Messages
			}
			s.stores[store.Name] = [2]int64{depth, store.Accepted}
		}
		for _, p := range a.Processors() {
			status := p.Loop.Status()
			s.processors[p.Name] = [3]int64{status.Delivered, status.Retried, status.Parked}
		}
		a.history.mu.Lock()
		a.history.samples = append(a.history.samples[max(0, len(a.history.samples)-maxSamples):], s)
		a.history.mu.Unlock()
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
}

func (a *api) showHistory(r *http.Request) (any, error) {
	wanted, only := maxSamples, r.URL.Query().Get("store")
	if text := r.URL.Query().Get("samples"); text != "" {
		var err error
		if wanted, err = strconv.Atoi(text); err != nil || wanted < 1 || wanted > maxSamples {
			return nil, refuse(http.StatusBadRequest, "samples is %q; write a number from 1 to %d", text, maxSamples)
		}
	}
	if r.SetPathValue("name", only); only != "" {
		if _, err := a.store(r); err != nil {
			return nil, err
		}
	}
	a.history.mu.Lock()
	// A rate needs the sample before.
	samples := slices.Clone(a.history.samples[max(0, len(a.history.samples)-wanted-1):])
	a.history.mu.Unlock()
	n := max(len(samples)-1, 0)
	rates := func(count func(sample) int64) []float64 {
		out := make([]float64, n)
		for i := range out {
			grown := count(samples[i+1]) - count(samples[i])
			if grown < 0 {
				grown = count(samples[i+1]) // a reload has started the count again
			}
			out[i] = math.Round(100*float64(grown)/samples[i+1].at.Sub(samples[i].at).Seconds()) / 100
		}
		return out
	}
	h := adminapi.History{
		IntervalSeconds: int(sampleEvery.Seconds()), Times: make([]time.Time, n),
		Stores: map[string]adminapi.StoreSeries{}, Processors: map[string]adminapi.ProcessorSeries{},
	}
	for i := range n {
		h.Times[i] = samples[i+1].at.UTC().Truncate(time.Second)
	}
	for _, store := range a.Stores() {
		if only != "" && store.Name != only {
			continue
		}
		series := adminapi.StoreSeries{Depth: slices.Repeat([]int64{-1}, n), Accepted: rates(func(s sample) int64 { return s.stores[store.Name][1] })}
		for i := range n {
			if counts, known := samples[i+1].stores[store.Name]; known {
				series.Depth[i] = counts[0]
			}
		}
		h.Stores[store.Name] = series
	}
	for _, p := range a.Processors() {
		of := func(i int) []float64 { return rates(func(s sample) int64 { return s.processors[p.Name][i] }) }
		if only == "" || p.Store == only {
			h.Processors[p.Name] = adminapi.ProcessorSeries{Delivered: of(0), Retried: of(1), Parked: of(2)}
		}
	}
	return h, nil
}
