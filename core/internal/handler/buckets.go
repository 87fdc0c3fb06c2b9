package handler

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

const (
	// maxBuckets bounds the names, and the addresses, that one handler tells apart at a time.
	maxBuckets = 20_000
	// evictionTries is how many buckets one newcomer looks at for one that can go.
	evictionTries = 8
)

// buckets has a token bucket for each caller. Only a bucket that has filled up again is ever
// forgotten, so no flood of newcomers gives another caller its tokens back.
type buckets[K comparable] struct {
	rate     rate.Limit
	burst    int
	capacity int

	mu    sync.Mutex
	known *simplelru.LRU[K, *rate.Limiter]
	// overflow is shared by the newcomers for whom there is no room.
	overflow *rate.Limiter
}

func newBuckets[K comparable](limit rate.Limit, burst, capacity int) *buckets[K] {
	known, _ := simplelru.NewLRU[K, *rate.Limiter](capacity, nil) // fails only for a capacity below 1
	return &buckets[K]{rate: limit, burst: burst, capacity: capacity, known: known, overflow: rate.NewLimiter(limit, burst)}
}

// take takes a token and returns 0, or else returns how long it is until there is one.
func (b *buckets[K]) take(caller K, now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	bucket := b.bucketOf(caller, now)
	if bucket.AllowN(now, 1) {
		return 0
	}
	seconds := (1 - bucket.TokensAt(now)) / float64(b.rate)
	return max(time.Duration(seconds*float64(time.Second)), 1)
}

func (b *buckets[K]) bucketOf(caller K, now time.Time) *rate.Limiter {
	bucket, found := b.known.Get(caller)
	if found {
		return bucket
	}
	if b.known.Len() >= b.capacity && !b.forgetOne(now) {
		return b.overflow
	}
	bucket = rate.NewLimiter(b.rate, b.burst)
	b.known.Add(caller, bucket)
	return bucket
}

// forgetOne reports whether it has found a full bucket among those that have been unused longest.
func (b *buckets[K]) forgetOne(now time.Time) bool {
	for range evictionTries {
		caller, bucket, _ := b.known.GetOldest()
		if bucket.TokensAt(now) >= float64(b.burst) {
			return b.known.Remove(caller)
		}
		b.known.Get(caller) // moves it to the back, so the next try sees another
	}
	return false
}
