package main

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"
)

// sink is the backend. It checks every body and ticks off its number.
type sink struct {
	messages payloads
	fail     func(error)
	complete chan struct{}
	// delay is how long a request takes. A message has arrived only after it.
	delay time.Duration

	mu               sync.Mutex
	seen             []bool
	arrived, repeats int
	ended            time.Time
}

func newSink(messages payloads, count int, fail func(error)) *sink {
	return &sink{messages: messages, fail: fail, complete: make(chan struct{}), seen: make([]bool, count)}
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
	request, scratch := newWire(conn), make([]byte, s.messages.size)
	for request.read() == nil {
		time.Sleep(s.delay)
		s.record(request.body, scratch)
		if _, err := conn.Write(ok); err != nil {
			return
		}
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
		if s.arrived++; s.arrived == len(s.seen) {
			s.ended = time.Now()
			close(s.complete)
		}
	}
}

// wait returns when the last message arrived. It gives up once nothing new has come for a while.
func (s *sink) wait(ctx context.Context, patience time.Duration) (ended time.Time, repeats int, err error) {
	for before := -1; ; {
		s.mu.Lock()
		arrived, ended, repeats := s.arrived, s.ended, s.repeats
		s.mu.Unlock()
		switch {
		case ctx.Err() != nil:
			return ended, repeats, fmt.Errorf("after %d of %d messages: %w", arrived, len(s.seen), context.Cause(ctx))
		case arrived == len(s.seen):
			return ended, repeats, nil
		case arrived == before:
			return ended, repeats, fmt.Errorf("%d of %d accepted messages never arrived", len(s.seen)-arrived, len(s.seen))
		}
		before = arrived
		select {
		case <-s.complete:
		case <-ctx.Done():
		case <-time.After(patience):
		}
	}
}
