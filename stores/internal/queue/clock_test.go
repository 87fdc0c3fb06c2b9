package queue

import (
	"math"
	"testing"
	"time"
)

// machine has clocks that a test sets.
type machine struct {
	wall      time.Time
	monotonic time.Duration
}

func (m *machine) read() (time.Time, time.Duration) { return m.wall, m.monotonic }

func (m *machine) pass(d time.Duration) {
	m.wall = m.wall.Add(d)
	m.monotonic += d
}

func TestAJumpOfTheWallClockNeverLengthensAWait(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	m := &machine{wall: time.Date(2030, time.March, 1, 0, 0, 0, 0, time.UTC)}
	clock := NewClock(Reading{}, m.read)
	due := clock.Read().Now.After(10 * time.Hour)
	wantLeft := func(when string, want time.Duration) {
		t.Helper()
		if got := clock.Read().TimeOf(due).Sub(m.wall); got != want {
			t.Errorf("%s, %v are left; want %v", when, got, want)
		}
	}
	restart := func(away time.Duration) {
		last := clock.Read()
		m.wall = m.wall.Add(away)
		m.monotonic = 0
		clock = NewClock(last, m.read)
	}

	m.pass(time.Hour)
	wantLeft("after an hour", 9*time.Hour)
	m.wall = m.wall.Add(-century)
	wantLeft("with the clock set back", 9*time.Hour)
	m.pass(time.Hour)
	wantLeft("an hour later", 8*time.Hour)
	m.wall = m.wall.Add(time.Hour)
	wantLeft("after an hour's suspension", 7*time.Hour)
	restart(time.Hour)
	wantLeft("after an hour's stop", 6*time.Hour)
	restart(-24 * time.Hour)
	wantLeft("after a stop in which the clock was set back", 6*time.Hour)
	for range 1000 {
		m.wall = m.wall.Add(time.Millisecond)
		clock.Read()
		m.wall = m.wall.Add(-time.Millisecond)
		clock.Read()
	}
	wantLeft("after much noise", 6*time.Hour)

	for range 10 {
		restart(century)
		restart(-century)
	}
	due = clock.Read().Now.After(century)
	wantLeft("a thousand years of jumps later", century)
	if now := clock.Read().Now; now.After(math.MaxInt64) < now {
		t.Error("the longest wait overflows")
	}
}
