package admin

import (
	"context"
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

// gauge keeps the latest readings of all stores.
type gauge struct {
	withOldest bool

	mu       sync.Mutex
	until    time.Time
	readings map[string]reading
}

func (g *gauge) read(ctx context.Context, stores []Store) map[string]reading {
	g.mu.Lock()
	defer g.mu.Unlock()
	began := time.Now()
	if began.Before(g.until) {
		return g.readings
	}
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	all := make([]reading, len(stores))
	var reading sync.WaitGroup
	for i, s := range stores {
		reading.Go(func() { all[i] = s.read(ctx, g.withOldest) })
	}
	reading.Wait()
	g.readings = byStore(stores, all)
	g.until = time.Now().Add(min(max(leastReadingLife, readingLifeRatio*time.Since(began)), mostReadingLife))
	return g.readings
}

func byStore(stores []Store, all []reading) map[string]reading {
	readings := make(map[string]reading, len(stores))
	for i, s := range stores {
		readings[s.Name] = all[i]
	}
	return readings
}

func (s Store) read(ctx context.Context, withOldest bool) (r reading) {
	r.away = s.Unreachable != nil
	if s.Counter != nil {
		var err error
		r.Depth, err = s.Counter.Count(ctx)
		r.counted, r.away = err == nil, err != nil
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
