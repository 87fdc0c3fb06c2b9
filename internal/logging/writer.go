package logging

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxWaiting is how many bytes may wait for a slow reader. The line that crosses it waits too.
	maxWaiting = 8 << 20
	// closeTimeout is how long [Writer.Close] waits for a reader that takes nothing.
	closeTimeout = 2 * time.Second
)

// Writer passes lines on from a goroutine of its own, so that a reader which stalls or goes away
// holds up no message. It counts the lines that it cannot pass on.
type Writer struct {
	to io.Writer
	// resumed is told how many lines were lost, once one has got through again. It may write.
	resumed func(lost int64)
	lost    atomic.Int64
	// written ticks for each line that has been dealt with, and done is closed after the last.
	written, done chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	waiting [][]byte
	size    int
	closed  bool
}

// NewWriter returns a writer that must be closed.
func NewWriter(to io.Writer, resumed func(lost int64)) *Writer {
	w := &Writer{to: to, resumed: resumed, written: make(chan struct{}, 1), done: make(chan struct{})}
	w.changed.L = &w.mu
	go w.run()
	return w
}

// Write takes one line. It never waits for the reader, and never fails.
func (w *Writer) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.size >= maxWaiting {
		w.lost.Add(1)
		return len(line), nil
	}
	w.waiting = append(w.waiting, bytes.Clone(line))
	w.size += len(line)
	w.changed.Signal()
	return len(line), nil
}

// Lost counts the lines that the reader never got.
func (w *Writer) Lost() int64 { return w.lost.Load() }

func (w *Writer) run() {
	defer close(w.done)
	var reported int64
	for {
		line, ok := w.next()
		if !ok {
			return
		}
		_, err := w.to.Write(line)
		if err != nil {
			w.lost.Add(1)
		}
		// Waiting for the backlog's end leaves room for the notice.
		if lost := w.Lost(); err == nil && lost > reported && w.isEmpty() {
			w.resumed(lost - reported)
			reported = lost
		}
		select {
		case w.written <- struct{}{}:
		default:
		}
	}
}

// next waits for the oldest line. It returns false once the writer is closed and has none left.
func (w *Writer) next() (line []byte, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.waiting) == 0 && !w.closed {
		w.changed.Wait()
	}
	if len(w.waiting) == 0 {
		return nil, false
	}
	line = w.waiting[0]
	w.waiting[0] = nil
	w.waiting = w.waiting[1:]
	w.size -= len(line)
	return line, true
}

func (w *Writer) isEmpty() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.waiting) == 0
}

// Close waits for the lines that are left, for as long as the reader keeps taking them.
func (w *Writer) Close() {
	w.mu.Lock()
	w.closed = true
	w.changed.Signal()
	w.mu.Unlock()
	for {
		select {
		case <-w.written:
		case <-w.done:
			return
		case <-time.After(closeTimeout):
			return
		}
	}
}
