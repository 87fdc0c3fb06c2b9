package oauth

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/esb/esb/internal/budget"
)

const (
	// maxSources and maxFetches bound what messages with ever new credentials can claim.
	maxSources = 1000
	maxFetches = 256
)

var errTooManyFetches = &Error{text: fmt.Sprintf("%d other token requests are under way", maxFetches), cause: budget.ErrBusy}

// Cache has the sources of grants that are made from messages. It forgets the least recently used.
type Cache struct {
	fetches   *fetches
	sources   *lru.Cache[[sha256.Size]byte, *Source]
	refreshes *lru.Cache[[sha256.Size]byte, *Refresh]
}

// NewCache returns an empty cache. Close it after use, and not its sources.
func NewCache() (*Cache, error) {
	sources, err := lru.New[[sha256.Size]byte, *Source](maxSources)
	if err != nil {
		return nil, err
	}
	refreshes, err := lru.New[[sha256.Size]byte, *Refresh](maxSources)
	return &Cache{fetches: newFetches(), sources: sources, refreshes: refreshes}, err
}

// Source returns the source of a grant. The key must cover all of the grant.
func (c *Cache) Source(key [sha256.Size]byte, grant *Grant) *Source {
	var refresh *Refresh
	if grant.Form.Has(RefreshParameter) {
		// It is looked up each time, so that it is not forgotten before its sources.
		refresh = getOrAdd(c.refreshes, grant.RefreshKey(), NewRefresh)
	}
	return getOrAdd(c.sources, key, func() *Source { return newSource(c.fetches, refresh) })
}

func getOrAdd[V any](cache *lru.Cache[[sha256.Size]byte, V], key [sha256.Size]byte, create func() V) V {
	value, found := cache.Get(key)
	if found {
		return value
	}
	value = create()
	earlier, found, _ := cache.PeekOrAdd(key, value)
	if found {
		return earlier
	}
	return value
}

// Close ends the requests that are under way.
func (c *Cache) Close() error { return c.fetches.Close() }

// fetches runs token requests, which outlive the senders that cause them.
type fetches struct {
	ctx    context.Context
	cancel context.CancelFunc
	slots  chan struct{}
}

func newFetches() *fetches {
	ctx, cancel := context.WithCancel(context.Background())
	return &fetches{ctx: ctx, cancel: cancel, slots: make(chan struct{}, maxFetches)}
}

// start runs a request on a goroutine of its own, or returns false if too many are running.
func (f *fetches) start(timeout time.Duration, run func(context.Context)) bool {
	select {
	case f.slots <- struct{}{}:
	default:
		return false
	}
	go func() {
		ctx, cancel := context.WithTimeout(f.ctx, timeout)
		defer cancel()
		run(ctx)
		<-f.slots
	}()
	return true
}

func (f *fetches) Close() error {
	f.cancel()
	return nil
}
