package track

import (
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

const (
	// MinSize leaves room for several segments of several blocks.
	MinSize = 1 << 20

	// maxPending is how many blocks may wait for the writer: 8 MiB, or about 100,000 events.
	maxPending = 256
	// These bound an entry's texts, in bytes.
	maxName  = 256
	maxError = 512
	// maxMasked bounds the work of masking. It is far above maxError, so that no cut leaves half a credential shown.
	maxMasked = 8 << 10

	// closeTimeout is how long a stop waits for a disk that hangs.
	closeTimeout = 10 * time.Second
)

// Options say where a [Tracker] keeps its events, and how many.
type Options struct {
	// Dir is made at need, in a folder that must exist.
	Dir string
	// For is how long an event is kept, and Size the most bytes that all of them take.
	For  time.Duration
	Size int64
	// Room returns how many bytes may be written before the stores come close to lacking them. It is
	// negative if so many should be given back.
	Room   func() int64
	Logger *slog.Logger
}

// Tracker is the [Recorder] that keeps events on disk, and finds them. Its methods may be called concurrently.
type Tracker struct {
	options Options
	started atomic.Bool
	// wake tells the writer of a full block, and looks brings it the look-ups that want a view.
	wake  chan struct{}
	looks chan chan view
	// closing ends the writer, which then closes done.
	closing, done chan struct{}
	lost, bytes   atomic.Int64

	mu sync.Mutex
	// pending are the blocks that the writer has yet to take, of which the last may still grow.
	pending []pendingBlock
	// spare are buffers that the writer has given back.
	spare [][]byte
	// overflow counts the events that pending had no room for.
	overflow int
}

type pendingBlock struct {
	entries []byte
	count   int
}

// New returns a tracker that takes events at once, but touches no file before [Tracker.Start].
func New(o Options) *Tracker {
	return &Tracker{
		options: o,
		wake:    make(chan struct{}, 1),
		looks:   make(chan chan view),
		closing: make(chan struct{}),
		done:    make(chan struct{}),
	}
}

// Start begins to write. It does not wait for the files to be read, and no damage to them fails it.
func (t *Tracker) Start() {
	t.started.Store(true)
	go newWriter(t).run()
}

// Close writes all that has been recorded. Call it once.
func (t *Tracker) Close() {
	close(t.closing)
	if !t.started.Load() {
		return
	}
	select {
	case <-t.done:
	case <-time.After(closeTimeout):
		t.options.Logger.Warn("tracking could not write its last events in time", "limit", closeTimeout)
	}
}

// Lost counts the events that were recorded and not kept, since the start.
func (t *Tracker) Lost() int64 { return t.lost.Load() }

// Bytes is about what the events take on disk.
func (t *Tracker) Bytes() int64 { return t.bytes.Load() }

// Record implements [Recorder].
func (t *Tracker) Record(r *sdk.Record, e Event) {
	var buffer [256]byte
	recorded := entryOf(r, e)
	if t.add(recorded.appendTo(buffer[:0])) {
		select {
		case t.wake <- struct{}{}:
		default:
		}
	}
}

func entryOf(r *sdk.Record, e Event) entry {
	backdated := !e.At.IsZero()
	if !backdated {
		e.At = time.Now()
	}
	if e.Origin == "" && strings.HasPrefix(r.ID, sdk.Unnamed) {
		// Such an ID differs for each lease, and a store's list shows only its start.
		e.Origin, _, _ = strings.Cut(r.ID, "#")
	}
	if e.Origin == r.ID {
		e.Origin = ""
	}
	e.Origin = message.Shorten(e.Origin, maxName)
	e.Store = message.Shorten(e.Store, maxName)
	e.Left = message.Shorten(e.Left, maxName)
	e.Processor = message.Shorten(e.Processor, maxName)
	if e.Error != "" {
		e.Error = cleanError(r, e.Error)
	}
	return entry{
		Event:     e,
		id:        message.Shorten(r.ID, maxName),
		key:       message.Shorten(message.BusinessKey(r), message.MaxBusinessKey),
		backdated: backdated,
		wasParked: e.Kind == Moved && e.Processor == "" && r.Failure != nil && message.FailureCode(r) != sdk.MovedByOperator,
	}
}

// quotesReply starts the part of an endpoint's error that is taken from a backend's reply.
const quotesReply = "answered with the SOAP fault "

func cleanError(r *sdk.Record, text string) string {
	if before, _, quotes := strings.Cut(text, quotesReply); quotes {
		text = before + "answered with a SOAP fault"
	}
	text = message.CredentialsOf(r).Mask(text[:min(len(text), maxMasked)])
	if len(text) > maxError {
		text = strings.ToValidUTF8(text[:maxError], "") + "…"
	}
	return text
}

// add reports whether the entry has filled a block.
func (t *Tracker) add(encoded []byte) (filled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := len(t.pending); n == 0 || len(t.pending[n-1].entries) >= blockTarget {
		if n == maxPending {
			t.overflow++
			t.lost.Add(1)
			return false
		}
		t.pending = append(t.pending, pendingBlock{entries: t.takeSpare()})
	}
	block := &t.pending[len(t.pending)-1]
	block.entries = append(block.entries, encoded...)
	block.count++
	return len(block.entries) >= blockTarget
}

// takeSpare needs mu to be held.
func (t *Tracker) takeSpare() []byte {
	last := len(t.spare) - 1
	if last < 0 {
		return make([]byte, 0, blockTarget+blockTarget/8)
	}
	buffer := t.spare[last]
	t.spare = t.spare[:last]
	return buffer[:0]
}

// takePending returns the blocks to write, and how many events were lost since the last call.
func (t *Tracker) takePending() (blocks []pendingBlock, overflow int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	blocks = t.pending
	overflow = t.overflow
	t.pending = nil
	t.overflow = 0
	return blocks, overflow
}

// giveBack keeps a few buffers, so that steady traffic makes no garbage.
func (t *Tracker) giveBack(blocks []pendingBlock) {
	const maxSpare = 4
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range blocks[:min(len(blocks), maxSpare-len(t.spare))] {
		t.spare = append(t.spare, b.entries)
	}
}
