package store

import (
	"sync/atomic"

	"github.com/esb/esb/core/internal/lograte"
)

// stats is what is counted for a store's name. It outlives a reload.
type stats struct {
	accepted atomic.Int64
	repeats  atomic.Int64
	// Each store has its own limits, so that a flood at one does not hide the lines of another.
	keyLog    lograte.Limiter
	repeatLog lograte.Limiter
}

func (s *Set) statsOf(name string) *stats {
	found, known := s.stats.Load(name)
	if !known {
		found, _ = s.stats.LoadOrStore(name, new(stats))
	}
	return found.(*stats)
}

// Accepted counts the messages that a store has taken since the server started.
func (s *Set) Accepted(name string) int64 { return s.statsOf(name).accepted.Load() }

// Repeats counts the messages that a store did not take because they repeated an earlier request.
func (s *Set) Repeats(name string) int64 { return s.statsOf(name).repeats.Load() }
