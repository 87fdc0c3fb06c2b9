package listener

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxPortConnections = 10_000
	// evictAfter is how long a connection must have been without a request before it is closed to make
	// room. One that has only just been answered may have its next request on the way.
	evictAfter = time.Second
	// crowdedAfter is how long a connection waits for room before the busy ones are asked to close too.
	crowdedAfter = 2 * evictAfter
	// roomPoll is how often a waiting connection looks for one that has become idle.
	roomPoll = 50 * time.Millisecond
)

// Callers bounds the connections of some ports together, so that they leave files for esb's other
// work. At the limit, the connection that has been idle longest makes room for a new one. If none
// is idle, the new one waits, and those behind it wait in the kernel's queue.
type Callers struct {
	limit int
	// freed wakes a port that waits for room.
	freed chan struct{}
	// crowded counts the ports on which a connection has waited for crowdedAfter.
	crowded atomic.Int64

	mu    sync.Mutex
	open  map[*connection]struct{}
	ports map[*Port]int
}

// NewCallers returns a bound of limit connections. One port never has more than 10,000.
func NewCallers(limit int) *Callers {
	return &Callers{limit: limit, freed: make(chan struct{}, 1), open: map[*connection]struct{}{}, ports: map[*Port]int{}}
}

// admit waits for room and counts the connection. It returns false if the port closes first.
func (s *Callers) admit(c *connection) bool {
	if s.tryAdd(c) {
		return true
	}
	if s.awaitRoom(c, time.After(crowdedAfter)) {
		return true
	}
	if c.port.isRefusing() {
		return false
	}
	c.port.logger.Warn("callers are waiting, since all connections are busy; the limit on open files (ulimit -n) sets how many there can be",
		"connections", min(s.limit, maxPortConnections))
	s.crowded.Add(1)
	defer s.crowded.Add(-1)
	return s.awaitRoom(c, nil)
}

// awaitRoom counts the connection, unless the time-out comes or the port closes first.
func (s *Callers) awaitRoom(c *connection, timeout <-chan time.Time) bool {
	for {
		idle := s.longestIdle(c.port)
		if idle != nil {
			idle.cut()
		}
		if s.tryAdd(c) {
			return true
		}
		select {
		case <-s.freed:
		case <-time.After(roomPoll):
		case <-timeout:
			return false
		case <-c.port.refusing:
			return false
		}
	}
}

func (s *Callers) tryAdd(c *connection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.open) >= s.limit || s.ports[c.port] >= maxPortConnections {
		return false
	}
	c.setState(http.StateNew)
	s.open[c] = struct{}{}
	s.ports[c.port]++
	return true
}

func (s *Callers) remove(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, counted := s.open[c]
	if !counted {
		return
	}
	delete(s.open, c)
	s.ports[c.port]--
	if s.ports[c.port] == 0 {
		delete(s.ports, c.port)
	}
	select {
	case s.freed <- struct{}{}:
	default:
	}
}

// longestIdle returns a connection whose closing would make room on a port, or nil.
func (s *Callers) longestIdle(p *Port) *connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	ownOnly := s.ports[p] >= maxPortConnections
	var found *connection
	oldest := time.Now().Add(-evictAfter)
	for c := range s.open {
		state, since := c.currentState()
		if state != http.StateActive && !since.After(oldest) && (c.port == p || !ownOnly) {
			found = c
			oldest = since
		}
	}
	return found
}

// anyCrowded reports whether a connection to any of the ports has long waited for room.
func (s *Callers) anyCrowded() bool { return s.crowded.Load() > 0 }

func (s *Callers) of(p *Port) []*connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []*connection
	for c := range s.open {
		if c.port == p {
			list = append(list, c)
		}
	}
	return list
}

// dismiss closes those connections of a stopping port that have had their time to begin a request.
// It reports whether none is left that may still begin one.
func (s *Callers) dismiss(p *Port, stopping time.Duration) bool {
	done := true
	for _, c := range s.of(p) {
		state, _ := c.currentState()
		switch {
		case state == http.StateNew && stopping >= firstRequestGrace:
			c.cut()
		case state == http.StateNew, state == http.StateIdle && stopping < stopGrace:
			done = false
		}
	}
	return done
}

// cut closes all of a port's connections. Their handlers go on, and can answer nobody.
func (s *Callers) cut(p *Port) {
	for _, c := range s.of(p) {
		c.cut()
	}
}
