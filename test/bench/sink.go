package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// sink is the backend. It checks every body and ticks off its number.
type sink struct {
	messages payloads
	fail     func(error)
	// delay is how long a request takes. A message has arrived only after it.
	delay time.Duration
	// Messages with numbers under refuseBelow never arrive. They get 500, or no answer if hangs is set.
	refuseBelow atomic.Int64
	hangs       atomic.Bool

	mu               sync.Mutex
	seen             []bool
	arrived, repeats int
	// last is the time of the latest arrival, or of the one that made wanted, which then signals enough.
	last   time.Time
	wanted int
	enough chan struct{}
	// order has the numbers as they first arrived, and longestPause is the longest time between two.
	order        []int32
	longestPause time.Duration
}

func newSink(messages payloads, fail func(error)) *sink {
	return &sink{messages: messages, fail: fail, enough: make(chan struct{}, 1)}
}

// expect says that so many more messages are about to be sent.
func (s *sink) expect(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = append(s.seen, make([]bool, count)...)
}

// count is how many different messages have arrived.
func (s *sink) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.arrived
}

// listen serves until ctx ends.
func (s *sink) listen(ctx context.Context, addr string) {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		s.fail(err)
		return
	}
	context.AfterFunc(ctx, func() { _ = l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				s.fail(err)
				return
			}
			go s.serve(conn)
		}
	}()
}

// serve ends when the subject closes the connection, so that the last message gets its answer too.
func (s *sink) serve(conn net.Conn) {
	defer conn.Close()
	ok := []byte("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
	refusal := []byte("HTTP/1.1 500 Internal Server Error\r\nContent-Length: 0\r\n\r\n")
	request, scratch := newWire(conn), make([]byte, s.messages.size)
	for request.read() == nil {
		time.Sleep(s.delay)
		answer := ok
		switch {
		case !s.refuses(request.body, scratch):
			s.recordAll(request.body, scratch)
		case s.hangs.Load():
			continue
		default:
			answer = refusal
		}
		if _, err := conn.Write(answer); err != nil {
			return
		}
	}
}

func (s *sink) refuses(body, scratch []byte) bool {
	below := s.refuseBelow.Load()
	if below == 0 {
		return false
	}
	n, unchanged := s.messages.number(body, scratch)
	return unchanged && int64(n) < below
}

// recordAll takes a message, or a batch. It cuts that by size, which costs far less than parsing.
func (s *sink) recordAll(body, scratch []byte) {
	elements, isBatch := bytes.CutPrefix(body, []byte("["))
	if !isBatch {
		s.record(body, scratch)
		return
	}
	// A comma follows each element, or the closing bracket.
	for element := range slices.Chunk(elements, s.messages.size+1) {
		s.record(element[:len(element)-1], scratch)
	}
}

func (s *sink) record(body, scratch []byte) {
	n, unchanged := s.messages.number(body, scratch)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !unchanged || n >= len(s.seen):
		s.fail(fmt.Errorf("a message arrived that was never sent: %d bytes, %.60q", len(body), body))
	case s.seen[n]:
		s.repeats++
	default:
		s.seen[n] = true
		s.order = append(s.order, int32(n))
		s.arrived++
		if s.wanted == 0 || s.arrived <= s.wanted {
			s.noteArrival(time.Now())
		}
		if s.arrived == s.wanted {
			select {
			case s.enough <- struct{}{}:
			default:
			}
		}
	}
}

func (s *sink) noteArrival(now time.Time) {
	if !s.last.IsZero() {
		s.longestPause = max(s.longestPause, now.Sub(s.last))
	}
	s.last = now
}

// takeLongestPause returns that figure, and measures it afresh from the next arrival.
func (s *sink) takeLongestPause() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	longest := s.longestPause
	s.longestPause = 0
	s.last = time.Time{}
	return longest
}

// takeOrder returns the numbers that have arrived, and expects them all again.
func (s *sink) takeOrder() []int32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	order := s.order
	s.order = nil
	s.arrived = 0
	clear(s.seen)
	return order
}

// wait returns when so many messages in all had arrived, and the repeats since the last wait. It
// gives up once nothing new has come for a while.
func (s *sink) wait(ctx context.Context, total int, patience time.Duration) (ended time.Time, repeats int, err error) {
	for before := -1; ; {
		s.mu.Lock()
		arrived, ended := s.arrived, s.last
		repeats, s.repeats = repeats+s.repeats, 0
		if s.wanted = total; arrived >= total {
			s.wanted = 0
		}
		s.mu.Unlock()
		switch {
		case ctx.Err() != nil:
			return ended, repeats, fmt.Errorf("after %d of %d messages: %w", arrived, total, context.Cause(ctx))
		case arrived >= total:
			return ended, repeats, nil
		case arrived == before:
			return ended, repeats, fmt.Errorf("%d of %d accepted messages never arrived", total-arrived, total)
		}
		select {
		case <-s.enough:
		case <-ctx.Done():
		case <-time.After(patience):
			before = arrived
		}
	}
}
