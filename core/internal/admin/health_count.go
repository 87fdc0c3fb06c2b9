package admin

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/esb/esb/sdk"
)

// countLife is how long after it began a count is good enough to judge a store's processors by.
const countLife = time.Second

// count is a store's answer to the question of how much it holds.
type count struct {
	sdk.Depth
	began time.Time
	// counted is false if the store cannot count, or failed to.
	counted bool
	// failure says why it failed, with no secret in it. away tells a store that is out of reach from one that answered with an error.
	failure string
	away    bool
}

func (s Store) count(ctx context.Context) count {
	c := count{began: time.Now()}
	if s.Unreachable != nil {
		c.failure = s.maskSecrets(s.Unreachable.Error())
		c.away = true
	}
	if s.Counter == nil {
		return c
	}
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	depth, err := s.Counter.Count(ctx)
	if err != nil {
		c.failure = s.explain(ctx, err)
		c.away = ctx.Err() != nil || errors.Is(err, sdk.ErrUnavailable)
		return c
	}
	c.Depth = depth
	c.counted = true
	return c
}

// counts lets processors share the latest count of their store, which can be costly for a broker.
type counts struct {
	mu     sync.Mutex
	latest map[string]*sharedCount
}

type sharedCount struct {
	began time.Time
	// result is set once done is closed.
	done   chan struct{}
	result count
}

// fresh counts now.
func (c *counts) fresh(ctx context.Context, s Store) count {
	c.mu.Lock()
	shared := c.begin(ctx, s)
	c.mu.Unlock()
	<-shared.done
	return shared.result
}

// recent is fresh, unless a count has just begun.
func (c *counts) recent(ctx context.Context, s Store) count {
	c.mu.Lock()
	shared := c.latest[s.Name]
	if shared == nil || shared.isOld() {
		shared = c.begin(ctx, s)
	}
	c.mu.Unlock()
	<-shared.done
	return shared.result
}

func (s *sharedCount) isOld() bool { return time.Since(s.began) >= countLife }

// begin needs mu to be held.
func (c *counts) begin(ctx context.Context, s Store) *sharedCount {
	if c.latest == nil {
		c.latest = map[string]*sharedCount{}
	}
	maps.DeleteFunc(c.latest, func(_ string, shared *sharedCount) bool { return shared.isOld() })
	shared := &sharedCount{began: time.Now(), done: make(chan struct{})}
	c.latest[s.Name] = shared
	go func() {
		defer close(shared.done)
		// A caller that leaves must not make the store look away to the others.
		shared.result = s.count(context.WithoutCancel(ctx))
	}()
	return shared
}
