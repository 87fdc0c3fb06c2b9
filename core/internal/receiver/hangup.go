package receiver

import (
	"errors"
	"os"
	"sync"
	"time"
)

// watchAfter is how long a handler runs before its caller is watched. Most have ended by then, and
// so cost no second goroutine.
const watchAfter = 200 * time.Millisecond

// hangUpWatch reads from a connection whose request is whole, to learn whether the caller has left.
type hangUpWatch struct {
	mu sync.Mutex
	// timer is left running between requests, since to reset it for each would wake the network poller.
	timer *time.Timer
	armed bool
	// wanted is set while a handler runs, and reading, if not nil, is closed when the read has returned.
	wanted  bool
	since   time.Time
	reading chan struct{}
}

// watchForHangUp is called once all of a request has been read.
func (c *connection) watchForHangUp() {
	w := &c.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wanted = true
	w.since = time.Now()
	if w.timer == nil {
		w.timer = time.AfterFunc(watchAfter, c.awaitHangUp)
	} else if !w.armed {
		w.timer.Reset(watchAfter)
	}
	w.armed = true
}

func (c *connection) awaitHangUp() {
	w := &c.watch
	w.mu.Lock()
	left := watchAfter - time.Since(w.since)
	w.armed = w.wanted && left > 0
	if w.armed {
		w.timer.Reset(left)
	}
	if w.armed || !w.wanted || w.reading != nil {
		w.mu.Unlock()
		return
	}
	reading := make(chan struct{})
	defer close(reading)
	w.reading = reading
	c.deadline = time.Time{}
	_ = c.socket.SetReadDeadline(time.Time{}) // fails only on a closed connection, as the read then does
	w.mu.Unlock()

	// The start of a next request stays in the buffer.
	_, err := c.in.Peek(1)
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.hungUp()
	}
}

// stopWatching returns once the connection's own goroutine is its only reader again.
func (c *connection) stopWatching() {
	w := &c.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wanted = false
	if w.reading != nil {
		_ = c.socket.SetReadDeadline(time.Now()) // fails only on a closed connection, as the read then does
		<-w.reading
		w.reading = nil
	}
}
