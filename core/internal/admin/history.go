package admin

import (
	"context"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/internal/adminapi"
)

// The history is an hour long, so that an operator who is woken sees how the trouble began.
const (
	sampleEvery = 5 * time.Second
	maxSamples  = 720
)

// unknown stands for a depth or a rate that was not measured.
const unknown = -1

// sample is the depths at one time, and the rates since the sample before.
type sample struct {
	at         time.Time
	stores     map[string]storeSample
	processors map[string]processorSample
}

type storeSample struct {
	depth            int64
	atLeast          bool
	accepted, stored float64
}

type processorSample struct{ delivered, retried, parked, dropped float64 }

var (
	unknownStore     = storeSample{depth: unknown, accepted: unknown, stored: unknown}
	unknownProcessor = processorSample{delivered: unknown, retried: unknown, parked: unknown, dropped: unknown}
)

// totals is the counts at one time.
type totals struct {
	at         time.Time
	stores     map[string]Store
	processors map[string]loopTotals
}

type loopTotals struct {
	// loop is another after a reload that changed the processor, and then counts from 0.
	loop Loop
	delivery.Status
}

type history struct {
	gauge gauge[reading]

	mu      sync.Mutex
	samples []sample
}

func (a *api) keepHistory(ctx context.Context) {
	before := a.readTotals()
	for ticks := time.Tick(sampleEvery); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		now := a.readTotals()
		s := sampleOf(before, now, a.history.gauge.read(ctx, storeReaders(a.Stores(), false)))
		before = now
		a.history.mu.Lock()
		a.history.samples = append(lastSamples(a.history.samples, maxSamples-1), s)
		a.history.mu.Unlock()
	}
}

func lastSamples(samples []sample, n int) []sample { return samples[max(0, len(samples)-n):] }

func (a *api) readTotals() totals {
	t := totals{at: time.Now(), stores: map[string]Store{}, processors: map[string]loopTotals{}}
	for _, s := range a.Stores() {
		t.stores[s.Name] = s
	}
	for _, p := range a.Processors() {
		t.processors[p.Name] = loopTotals{loop: p.Loop, Status: p.Loop.Status()}
	}
	return t
}

// sampleOf gives a rate only where both of its ends were read from one counter.
func sampleOf(before, now totals, readings map[string]reading) sample {
	rate := func(from, to int64) float64 {
		return math.Round(100*float64(to-from)/now.at.Sub(before.at).Seconds()) / 100
	}
	s := sample{at: now.at, stores: map[string]storeSample{}, processors: map[string]processorSample{}}
	for name, is := range now.stores {
		measured := unknownStore
		if r := readings[name]; r.counted {
			measured.depth = r.Messages
			measured.atLeast = r.AtLeast
		}
		// A store that is not configured shows no counts.
		if was, known := before.stores[name]; known && was.Unconfigured == is.Unconfigured {
			measured.accepted = rate(was.Accepted, is.Accepted)
			measured.stored = rate(was.Stored, is.Stored)
		}
		s.stores[name] = measured
	}
	for name, is := range now.processors {
		if was := before.processors[name]; was.loop == is.loop {
			s.processors[name] = processorSample{
				delivered: rate(was.Delivered, is.Delivered),
				retried:   rate(was.Retried, is.Retried),
				parked:    rate(was.Parked, is.Parked),
				dropped:   rate(was.Dropped, is.Dropped),
			}
		}
	}
	return s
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
	samples := slices.Clone(lastSamples(a.history.samples, wanted))
	a.history.mu.Unlock()
	h := adminapi.History{
		IntervalSeconds: int(sampleEvery.Seconds()), Times: make([]time.Time, len(samples)),
		Stores: map[string]adminapi.StoreSeries{}, Processors: map[string]adminapi.ProcessorSeries{},
	}
	for i, s := range samples {
		h.Times[i] = s.at.UTC().Truncate(time.Second)
	}
	for _, s := range a.Stores() {
		if only == "" || s.Name == only {
			h.Stores[s.Name] = storeSeries(samples, s.Name)
		}
	}
	for _, p := range a.Processors() {
		if only == "" || p.Store == only {
			h.Processors[p.Name] = processorSeries(samples, p.Name)
		}
	}
	return h, nil
}

func storeSeries(samples []sample, name string) adminapi.StoreSeries {
	n := len(samples)
	series := adminapi.StoreSeries{Depth: make([]int64, n), DepthAtLeast: make([]bool, n), Accepted: make([]float64, n), Stored: make([]float64, n)}
	for i, s := range samples {
		measured, known := s.stores[name]
		if !known {
			measured = unknownStore
		}
		series.Depth[i] = measured.depth
		series.DepthAtLeast[i] = measured.atLeast
		series.Accepted[i] = measured.accepted
		series.Stored[i] = measured.stored
	}
	if !slices.Contains(series.DepthAtLeast, true) {
		series.DepthAtLeast = nil
	}
	return series
}

func processorSeries(samples []sample, name string) adminapi.ProcessorSeries {
	n := len(samples)
	series := adminapi.ProcessorSeries{Delivered: make([]float64, n), Retried: make([]float64, n), Parked: make([]float64, n), Dropped: make([]float64, n)}
	for i, s := range samples {
		measured, known := s.processors[name]
		if !known {
			measured = unknownProcessor
		}
		series.Delivered[i] = measured.delivered
		series.Retried[i] = measured.retried
		series.Parked[i] = measured.parked
		series.Dropped[i] = measured.dropped
	}
	return series
}
