package admin

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// A reading of a store is used again for a second, and for much longer than it took to make. So
// neither the charts nor a caller of /metrics, who needs no token, can keep a broker busy.
const (
	leastReadingLife = time.Second
	readingLifeRatio = 20
	mostReadingLife  = 10 * time.Second
)

// reading is what a store held at one time.
type reading struct {
	sdk.Depth
	// counted is false if the store cannot count, or did not, and away says which.
	counted, away bool
	// oldest is when the first message was stored, if that was asked for and is known.
	oldest time.Time
	// oldestIsParked tells of a store that was parked in before a restart.
	oldestIsParked bool
}

// gauge keeps the latest readings of all stores, or of all processors, by name.
type gauge[R any] struct {
	mu       sync.Mutex
	until    time.Time
	readings map[string]R
}

func (g *gauge[R]) read(ctx context.Context, readers map[string]func(context.Context) R) map[string]R {
	g.mu.Lock()
	defer g.mu.Unlock()
	began := time.Now()
	if began.Before(g.until) {
		return g.readings
	}
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	names := slices.Collect(maps.Keys(readers))
	all := make([]R, len(names))
	var reading sync.WaitGroup
	for i, name := range names {
		reading.Go(func() { all[i] = readers[name](ctx) })
	}
	reading.Wait()
	g.readings = make(map[string]R, len(names))
	for i, name := range names {
		g.readings[name] = all[i]
	}
	g.until = time.Now().Add(min(max(leastReadingLife, readingLifeRatio*time.Since(began)), mostReadingLife))
	return g.readings
}

func storeReaders(stores []Store, withOldest bool) map[string]func(context.Context) reading {
	readers := make(map[string]func(context.Context) reading, len(stores))
	for _, s := range stores {
		readers[s.Name] = func(ctx context.Context) reading { return s.read(ctx, withOldest) }
	}
	return readers
}

func deferredReaders(processors []Processor) map[string]func(context.Context) deferred {
	readers := make(map[string]func(context.Context) deferred, len(processors))
	for _, p := range processors {
		readers[p.Name] = p.countDeferred
	}
	return readers
}

func (s Store) read(ctx context.Context, withOldest bool) (r reading) {
	r.away = s.Unreachable != nil
	if s.Counter != nil {
		var err error
		r.Depth, err = s.Counter.Count(ctx)
		r.counted, r.away = err == nil, err != nil
	}
	if r.counted && s.LastRefused != nil {
		// The depth at a refusal is then known even if no operator was looking.
		s.LastRefused.HasShrunk(r.Messages)
	}
	if r.BrowsingDisturbs {
		r.oldest = r.OldestStoredAt
		return r
	}
	if s.Browser != nil && withOldest && r.Messages > 0 {
		if page, err := s.Browser.Browse(ctx, "", 1); err == nil && len(page.Records) > 0 {
			r.oldest = page.Records[0].StoredAt
			r.oldestIsParked = store.IsParked(page.Records[0])
		}
	}
	return r
}
