package track

import (
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

const week = 7 * 24 * time.Hour

// rig is a running tracker, on a disk whose room the test sets.
type rig struct {
	*Tracker
	t testing.TB
	// capacity is what the tracker's files may take before the stores lack room.
	capacity atomic.Int64
}

func newRig(t testing.TB, size int64) *rig {
	r := &rig{t: t}
	r.capacity.Store(math.MaxInt64)
	dir := filepath.Join(t.TempDir(), "tracking")
	r.Tracker = New(Options{
		Dir: dir, For: week, Size: size, Logger: slog.New(slog.DiscardHandler),
		Room: func() int64 { return r.capacity.Load() - bytesIn(dir) },
	})
	t.Cleanup(func() { r.Close() })
	return r
}

func startRig(t testing.TB, size int64) *rig {
	r := newRig(t, size)
	r.Start()
	return r
}

// restart stops cleanly, and runs meanwhile before it starts again.
func (r *rig) restart(meanwhile ...func()) {
	r.Close()
	for _, do := range meanwhile {
		do()
	}
	r.Tracker = New(r.options)
	r.Start()
}

func (r *rig) file(name string) string { return filepath.Join(r.options.Dir, name) }

func bytesIn(dir string) (total int64) {
	files, _ := os.ReadDir(dir)
	for _, f := range files {
		if info, err := f.Info(); err == nil {
			total += info.Size()
		}
	}
	return total
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func order(id, key string) *sdk.Record { return message.WithBusinessKey(&sdk.Record{ID: id}, key) }

func (r *rig) deliver(id, key string) {
	record := order(id, key)
	r.Record(record, Event{Kind: Stored, Store: "orders"})
	r.Record(record, Event{Kind: Delivered, Store: "orders", Processor: "deliver", Attempt: 1, Status: 200})
}

// deliverMany gives each message a number as its ID. It lets the writer keep up.
func (r *rig) deliverMany(from, to int, key string) {
	for i := from; i < to; i++ {
		r.deliver(fmt.Sprint(i), key)
		if i%5000 == 0 {
			r.flush()
		}
	}
}

func (r *rig) flush() {
	_, err := r.view(r.t.Context())
	check(r.t, err)
}

func (r *rig) find(text string) Found {
	r.t.Helper()
	found, err := r.Find(r.t.Context(), text)
	check(r.t, err)
	return found
}

// one returns the only message that matches a text.
func (r *rig) one(text string) adminapi.Tracked {
	r.t.Helper()
	found := r.find(text)
	if len(found.Messages) != 1 {
		r.t.Fatalf("%.40q finds %+v", text, found)
	}
	return found.Messages[0]
}

func (r *rig) wantNone(text string) {
	r.t.Helper()
	if found := r.find(text); len(found.Messages) > 0 {
		r.t.Errorf("%.40q finds %+v", text, found)
	}
}

// wantPartial takes "" for an answer that must be whole.
func (r *rig) wantPartial(text, want string) {
	r.t.Helper()
	if got := r.find(text).Partial; !strings.Contains(got, want) || want == "" && got != "" {
		r.t.Errorf("the answer for %q has the note %q, want %q", text, got, want)
	}
}

func kindsOf(m adminapi.Tracked) string {
	var kinds []string
	for _, e := range m.Events {
		kinds = append(kinds, e.Kind)
	}
	return strings.Join(kinds, " ")
}
