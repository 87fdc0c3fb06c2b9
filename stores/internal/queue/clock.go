package queue

import (
	"sync"
	"time"
)

// Instant is a time by a [Clock], in microseconds, so that no wait overflows it. It is above zero.
type Instant int64

// After returns the instant at which a wait ends.
func (i Instant) After(wait time.Duration) Instant {
	return i + Instant(max(wait, 0).Microseconds())
}

// Reading is what a [Clock] and the wall clock showed at one moment.
type Reading struct {
	Now Instant `json:"now"`
	// Wall is in Unix microseconds.
	Wall int64 `json:"wall"`
}

// TimeOf returns when the wall clock shows an instant, unless it is set meanwhile.
func (r Reading) TimeOf(i Instant) time.Time { return time.UnixMicro(r.Wall + int64(i-r.Now)) }

// TimeSource returns the wall clock's time, and a monotonic time since any fixed moment.
type TimeSource func() (wall time.Time, monotonic time.Duration)

// SystemTime returns the machine's own clocks.
func SystemTime() TimeSource {
	start := time.Now()
	return func() (time.Time, time.Duration) {
		now := time.Now()
		return now, now.Sub(start)
	}
}

// Clock measures waits, and never goes back. It follows the monotonic clock, and also the wall clock
// when that jumps ahead, since only the wall clock counts the time that a machine is suspended or off.
type Clock struct {
	source TimeSource

	mu sync.Mutex
	// anchor is the reading at the monotonic time anchoredAt.
	anchor     Reading
	anchoredAt time.Duration
}

// NewClock continues from the last reading of an earlier clock, which is zero if there was none.
func NewClock(last Reading, source TimeSource) *Clock {
	wall, monotonic := source()
	away := max(wall.UnixMicro()-last.Wall, 0)
	anchor := Reading{Now: max(last.Now+Instant(away), 1), Wall: wall.UnixMicro()}
	return &Clock{source: source, anchor: anchor, anchoredAt: monotonic}
}

// Read returns the time.
func (c *Clock) Read() Reading {
	// Smaller differences are noise, which would add up if the clock followed each.
	const leastJump = int64(100 * time.Millisecond / time.Microsecond)

	c.mu.Lock()
	defer c.mu.Unlock()
	wall, monotonic := c.source()
	elapsed := (monotonic - c.anchoredAt).Microseconds()
	r := Reading{Now: c.anchor.Now + Instant(elapsed), Wall: wall.UnixMicro()}
	jump := r.Wall - c.anchor.Wall - elapsed
	if jump >= leastJump || jump <= -leastJump {
		r.Now += Instant(max(jump, 0))
		c.anchor = r
		c.anchoredAt = monotonic
	}
	return r
}
