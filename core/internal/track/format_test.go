package track

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "write the files of testdata/v1, which only a new version may need")

// pinned has each kind, each field and each form of a name.
func pinned() []entry {
	at := time.Date(2026, 1, 2, 3, 4, 5, 6000, time.UTC)
	entries := []entry{{Event: Event{At: at, Kind: gap, Error: causeBehind, Attempt: 7}}}
	for i, kind := range []Kind{Stored, Repeat, Failed, Delivered, Parked, Moved, Replayed, Corrected, Dropped} {
		entries = append(entries, entry{
			id: someUUID, key: "4711", wasParked: kind == Moved, backdated: kind == Stored,
			Event: Event{
				At: at.Add(time.Duration(i) * time.Second), Kind: kind, Store: "orders", Left: "intake", Processor: "deliver",
				Attempt: i, Status: 422, Error: "refused", Origin: "request",
			},
		})
	}
	return entries
}

func encoded(entries []entry) (b []byte) {
	for _, e := range entries {
		b = e.appendTo(b)
	}
	return b
}

// The compressed bytes are not compared, since a later library may compress otherwise.
func TestVersion1IsReadAndWrittenAsItWas(t *testing.T) {
	s := segment{dir: filepath.Join("testdata", "v1"), number: 1}
	if *update {
		check(t, os.MkdirAll(s.dir, 0o755))
		check(t, os.WriteFile(s.path(logSuffix), appendBlock(nil, encoded(pinned())), 0o644))
		written := s
		written.readLog()
		check(t, written.writeIndex())
	}
	log, err := os.ReadFile(s.path(logSuffix))
	check(t, err)
	var read []entry
	eachBlock(log, func(_ int64, entries []byte) {
		eachEntry(entries, func(r *rawEntry) { read = append(read, r.entry()) })
		if !bytes.Equal(entries, encoded(pinned())) {
			t.Errorf("entries are written as %x, and were %x", encoded(pinned()), entries)
		}
	})
	if !slices.Equal(read, pinned()) {
		t.Errorf("read %+v", read)
	}

	index, err := os.ReadFile(s.path(indexSuffix))
	check(t, err)
	rebuilt := s
	if !rebuilt.readLog() || !bytes.Equal(encodeIndex(&rebuilt.summary, rebuilt.postings), index) {
		t.Error("the index is not written as it was")
	}
	check(t, s.readIndex())
	found := (&search{ctx: t.Context(), segments: []segment{s}}).answer(view{}, "4711")
	if len(found.Messages) != 1 || len(found.Messages[0].Events) != len(pinned())-1 {
		t.Errorf("found %+v", found)
	}
}

// FuzzReader takes its input as a block's entries, since no checksum then stands in the way, as a log, and as an index.
func FuzzReader(f *testing.F) {
	entries := encoded(pinned())
	var s segment
	s.note(0, entries)
	f.Add(entries)
	f.Add(appendBlock(appendBlock(nil, entries), entries))
	f.Add(encodeIndex(&s.summary, s.postings))
	f.Fuzz(func(t *testing.T, data []byte) {
		var told story
		readable := eachEntry(data, func(r *rawEntry) { told.add(r.entry()) })
		if state := told.tell().State; state == "" {
			t.Error("no state")
		}
		var s segment
		if s.note(0, data) != readable {
			t.Error("the index and a look-up disagree on what is readable")
		}
		eachBlock(data, func(offset int64, entries []byte) {
			if len(entries) > maxBlock {
				t.Errorf("a block of %d bytes", len(entries))
			}
		})
		header, err := readSummary(bytes.NewReader(data))
		if err != nil {
			header.buckets = 1
		}
		var reader indexReader
		_ = reader.find(bytes.NewReader(data), header, []term{gapTerm}, func(p posting) {
			if p.term() != gapTerm {
				t.Errorf("found the posting %x", p)
			}
		})
	})
}
