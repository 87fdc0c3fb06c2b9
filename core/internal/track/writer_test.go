package track

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestRecordDropsAndCountsWhatTheWriterDoesNotTake(t *testing.T) {
	// A writer that has not started is like one on a disk that hangs.
	r := newRig(t, 1<<30)
	record := order("a", "")
	event := Event{Kind: Stored, Store: fmt.Sprintf("%250s", "")}
	for r.Lost() < 5 {
		r.Record(record, event)
	}
	if _, err := os.Stat(r.options.Dir); err == nil {
		t.Error("a tracker that has not started made its folder")
	}
	r.Start()
	for range 2 {
		r.wantPartial("b", "At least 5 events before")
		r.wantPartial("b", causeBehind)
		r.restart()
	}
	// The loss says nothing of a message that came afterwards.
	r.deliver("later", "")
	r.wantPartial("later", "")
}

func TestACleanStopLosesNothingOfManyWriters(t *testing.T) {
	r := startRig(t, 4*MinSize)
	var writers sync.WaitGroup
	for w := range 4 {
		writers.Go(func() { r.deliverMany(w*2000, (w+1)*2000, "") })
	}
	writers.Wait()
	r.restart()
	for i := 7999; i >= 0; i -= 125 {
		if m := r.one(fmt.Sprint(i)); kindsOf(m) != "stored delivered" {
			t.Fatalf("got %+v", m)
		}
	}
	r.wantPartial("none", "")
}

func TestACrashKeepsAllButTheLastSecondAndIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, MinSize)
		r.deliver("a", "")
		time.Sleep(time.Second)
		synctest.Wait()
		left := filepath.Join(t.TempDir(), "left")
		check(t, os.CopyFS(left, os.DirFS(r.options.Dir)))
		r.restart(func() {
			check(t, os.RemoveAll(r.options.Dir))
			check(t, os.Rename(left, r.options.Dir))
		})
		for range 2 {
			r.one("a")
			r.wantPartial("a", causeCrash)
			r.restart()
		}
	})
}

func TestDamageCostsOnlyWhatItTouchesAndIsTold(t *testing.T) {
	flip := func(at func(size int) int) func(string) error {
		return func(path string) error {
			content, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			content[at(len(content))] ^= 1
			return os.WriteFile(path, content, 0o600)
		}
	}
	early := flip(func(int) int { return blockHeader + 2 })
	last := flip(func(size int) int { return size - 1 })
	cut := func(size int64) func(string) error {
		return func(path string) error { return os.Truncate(path, size) }
	}
	for name, c := range map[string]struct {
		changes map[string]func(string) error
		// kept are the messages that are still found, of a and b in the first segment.
		kept, told string
	}{
		"a bit of the log":        {map[string]func(string) error{logSuffix: early}, "b", "damaged"},
		"a bit, and no index":     {map[string]func(string) error{logSuffix: early, indexSuffix: os.Remove}, "b", "half written"},
		"a torn log":              {map[string]func(string) error{logSuffix: cut(20), indexSuffix: os.Remove}, "", "half written"},
		"an empty log":            {map[string]func(string) error{logSuffix: cut(0)}, "", "damaged"},
		"no log":                  {map[string]func(string) error{logSuffix: os.Remove}, "", "damaged"},
		"a bit of the postings":   {map[string]func(string) error{indexSuffix: last}, "", "damaged"},
		"the header of the index": {map[string]func(string) error{indexSuffix: early}, "ab", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startRig(t, MinSize)
			r.deliver("a", "")
			r.flush()
			r.deliver("b", "")
			r.restart()
			r.deliver("c", "")
			r.restart(func() {
				for suffix, change := range c.changes {
					check(t, change(r.file("00000001"+suffix)))
				}
			})
			r.deliver("d", "")
			for _, id := range c.kept + "cd" {
				r.one(string(id))
			}
			r.wantPartial("a", c.told)
		})
	}
}

func TestASegmentThatIsGoneIsTold(t *testing.T) {
	r := startRig(t, MinSize)
	for _, id := range []string{"a", "b", "c"} {
		r.deliver(id, "")
		r.restart()
	}
	r.restart(func() { check(t, (&segment{dir: r.options.Dir, number: 2}).remove()) })
	r.wantPartial("b", "damaged or gone")
}

func TestAFolderThatCannotBeWrittenCostsOnlyEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, MinSize)
		check(t, os.WriteFile(r.options.Dir, nil, 0o600))
		r.Start()
		r.deliver("a", "")
		r.wantPartial("a", causeUnwritable)
		check(t, os.Remove(r.options.Dir))
		time.Sleep(2 * openAgainAfter)
		r.deliver("b", "")
		r.one("b")
		if r.Lost() != 2 {
			t.Errorf("%d events count as lost", r.Lost())
		}
	})
}

func TestEventsExpireWithTheirFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, MinSize)
		r.options.For = 32 * time.Second
		r.Start()
		r.deliver("old", "")
		time.Sleep(time.Second)
		r.deliver("young", "")
		time.Sleep(r.options.For - tick)
		r.wantNone("old")
		r.one("young")
		if since := r.find("old").Since; time.Since(since) != r.options.For {
			t.Errorf("since is %v ago", time.Since(since))
		}
		time.Sleep(time.Second)
		if found := r.find("young"); len(found.Messages) > 0 || !found.Since.IsZero() || bytesIn(r.options.Dir) > 0 {
			t.Errorf("%d bytes are left, and %+v", bytesIn(r.options.Dir), found)
		}
	})
}

func TestTheOldestEventsGoAtTheSizeLimit(t *testing.T) {
	r := startRig(t, MinSize)
	began := time.Now()
	const step, count = 2000, 50_000
	for i := 0; i < count; i += step {
		r.deliverMany(i, i+step, "")
		r.flush()
		if size := bytesIn(r.options.Dir); size > MinSize {
			t.Fatalf("the files take %d bytes", size)
		}
	}
	r.wantNone("0")
	r.one(fmt.Sprint(count - 10_000))
	if found := r.find("0"); !found.Since.After(began) || found.Partial != "" {
		t.Errorf("got %+v", found)
	}
}

func TestTrackingGivesWayOnATightDiskAndComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, MinSize)
		r.deliverMany(0, 10_000, "")
		r.flush()
		half := bytesIn(r.options.Dir) / 2
		r.capacity.Store(half)
		time.Sleep(2 * tick)
		r.wantNone("0")
		r.one("9999")
		if size := bytesIn(r.options.Dir); size > half {
			t.Errorf("the files take %d bytes of %d", size, half)
		}

		r.capacity.Store(-MinSize)
		time.Sleep(2 * tick)
		r.deliver("unseen", "")
		r.wantPartial("unseen", "Nothing is being tracked now")
		if size := bytesIn(r.options.Dir); size > 0 || r.Bytes() > 0 || r.Lost() != 2 {
			t.Errorf("%d bytes are left, and %d events lost", size, r.Lost())
		}

		r.capacity.Store(math.MaxInt64)
		time.Sleep(2 * tick)
		r.deliver("seen", "")
		r.one("seen")
		r.wantPartial("unseen", causeTight)
	})
}

func TestRoomLeavesTwiceTheStoresTables(t *testing.T) {
	dir := t.TempDir()
	before := RoomBeside(dir, dir)()
	const size = 1 << 40
	table := filepath.Join(dir, "badger", "000001.sst")
	check(t, os.Mkdir(filepath.Dir(table), 0o700))
	check(t, os.WriteFile(table, nil, 0o600))
	check(t, os.Truncate(table, size))
	// Others use the disk meanwhile, but by far less.
	if taken := before - RoomBeside(dir, dir)(); math.Round(float64(taken)/size) != 2 {
		t.Errorf("a table of %d bytes takes %d of the room", int64(size), taken)
	}
}

func TestEraseDeletesOnlyTrackingsFiles(t *testing.T) {
	r := startRig(t, MinSize)
	r.deliver("a", "")
	r.restart(func() {
		check(t, os.WriteFile(r.file("notes.log"), []byte("mine"), 0o600))
		check(t, os.WriteFile(r.file(".00000002.index.123"), []byte("unfinished"), 0o600))
		check(t, Erase(r.options.Dir))
		if size := bytesIn(r.options.Dir); size != int64(len("mine")) {
			t.Errorf("%d bytes are left", size)
		}
	})
	r.wantNone("a")
}
