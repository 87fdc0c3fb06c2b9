package badger

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/queue"
)

// inUse returns a database that has been through two runs, and is still open. Its records have all
// sizes, and some have been acknowledged out of order. The oldest are deferred. queued has the others' sizes by number.
func inUse(t *testing.T) (s *store, queued map[int]int) {
	dir := t.TempDir()
	queued = map[int]int{}
	for run := range 2 {
		if s != nil {
			check(t, s.Close())
		}
		s = open(t, dir)
		for n := run * 300; n < (run+1)*300; n += 10 {
			size := []int{12, 700, 3000}[n/10%3]
			fill(t, s, n, n+10, size)
			for i := range 10 {
				queued[n+i] = size
			}
		}
		c := consume(t, s)
		ack := func(c sdk.Consumer, leases []sdk.Lease, every int) (rest []sdk.Lease) {
			var acked []sdk.Lease
			for _, l := range leases {
				if n := numberOf(t, l); n%every == 0 {
					acked = append(acked, l)
					delete(queued, n)
				} else {
					rest = append(rest, l)
				}
			}
			check(t, c.Ack(t.Context(), receipts(acked)))
			return rest
		}
		rest := ack(c, receive(t, c, 200), run+2)
		deferAll(t, c, rest[:30], "one", sdk.Wait{Key: "k"})
		deferAll(t, c, rest[30:60], "one", sdk.Wait{For: time.Hour})
		saveAttempts(t, c, rest[60], longAttempts("one"))
		operator := consumeOf(t, s, sdk.TakesDeferred)
		ack(operator, receive(t, operator, 60), 5+2*run)
		check(t, errors.Join(c.Close(), operator.Close()))
	}
	return s, queued
}

// damageOne flips a bit among the written bytes of a file, cuts it short, or removes it.
func damageOne(t *testing.T, dir string, random *rand.Rand) (name, how string) {
	paths := files(t, dir, "*")
	// The files with the messages get most of the trials.
	for range 3 {
		paths = slices.Concat(paths, files(t, dir, "*.sst"), files(t, dir, "*.mem"))
	}
	path := paths[random.IntN(len(paths))]
	data, err := os.ReadFile(path)
	check(t, err)
	at := random.IntN(max(len(trimZeros(data)), 1))
	switch random.IntN(4) {
	case 0:
		check(t, os.Remove(path))
		return filepath.Base(path), "removed"
	case 1:
		check(t, os.Truncate(path, int64(at)))
		return filepath.Base(path), fmt.Sprint("cut at ", at)
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(t, err)
	_, err = f.WriteAt([]byte{data[at] ^ 1<<random.IntN(8)}, int64(at))
	check(t, errors.Join(err, f.Close()))
	return filepath.Base(path), fmt.Sprint("flipped at ", at)
}

// takeAll returns the numbers of the whole records in their order, and how many are unreadable.
func takeAll(t *testing.T, s *store) (numbers []int, unreadable int) {
	contents := s.partition.queue.Contents()
	deferred := receive(t, consumeOf(t, s, sdk.TakesDeferred), int(contents.Deferred))
	for _, l := range append(deferred, receive(t, consume(t, s), int(contents.Messages))...) {
		if l.Unreadable != nil {
			unreadable++
		} else {
			numbers = append(numbers, numberOf(t, l))
		}
	}
	return numbers, unreadable
}

// salvage exports one directory into a new one.
func salvage(t *testing.T, dir string, names ...string) (string, sdk.DataReport) {
	t.Helper()
	var exported bytes.Buffer
	report, err := localData{}.Export(t.Context(), sdk.DataConfig{Dir: dir, Names: names}, &exported)
	check(t, err)
	to := t.TempDir()
	check(t, localData{}.Import(t.Context(), sdk.DataConfig{Dir: to}, &exported))
	return to, report
}

func TestDamageIsNeverDeliveredOrPassedOverAndSalvageGetsTheRest(t *testing.T) {
	t.Parallel()
	s, queued := inUse(t)
	killed := crashed(t, s.partition.db.dir)
	check(t, s.Close())
	stopped := crashed(t, s.partition.db.dir)
	want := slices.Sorted(maps.Keys(queued))

	refusals := 0
	const trials = 16 // The crash test runs hundreds.
	for seed := range trials {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			dir := crashed(t, []string{stopped, killed}[seed%2])
			name, how := damageOne(t, dir, rand.New(rand.NewPCG(uint64(seed), 0)))
			t.Log(name, how)
			before := snapshot(t, dir)
			var names []string
			if name == checkpointFile {
				names = []string{"orders"}
			}
			salvaged, report := salvage(t, dir, names...)
			s, err := tryOpen(dir, "orders")
			if err != nil {
				refusals++
				kind := strings.TrimLeft(name, "0123456789")
				if !strings.Contains(err.Error(), kind) || !strings.Contains(err.Error(), "esb data salvage") || len(report.Damage) == 0 {
					t.Errorf("the refusal is %q, and the check found %v", err, report.Damage)
				}
				if !maps.Equal(before, snapshot(t, dir)) {
					t.Error("a file was changed")
				}
			} else {
				defer s.Close()
				got, unreadable := takeAll(t, s)
				if len(got)+unreadable != len(want) || unreadable > 1 || unreadable != len(report.Damage) || !isSubsequence(got, want) {
					t.Errorf("%d whole and %d unreadable of %d; the check found %v", len(got), unreadable, len(want), report.Damage)
				}
				if unreadable == 0 {
					return
				}
			}

			s = open(t, salvaged)
			got, unreadable := takeAll(t, s)
			// A record whose deferral is lost may come back in both sections, so each has its own order.
			deferred := min(int(s.partition.queue.Contents().Deferred), len(got))
			inOrder := slices.IsSorted(got[:deferred]) && slices.IsSorted(got[deferred:])
			missing := slices.DeleteFunc(slices.Clone(want), func(n int) bool { return slices.Contains(got, n) })
			var said sdk.StoreReport
			if len(report.Stores) > 0 {
				said = report.Stores[0]
			}
			if unreadable > 0 || !inOrder || said.Name != "orders" || int(said.Messages) != len(got) {
				t.Errorf("salvage gave %d whole and %d unreadable, and says %+v", len(got), unreadable, report)
			}
			if !said.Uncertain && (int(said.Lost) != len(missing) || !isSubsequence(got, want)) {
				t.Errorf("%d are missing, and %d repeated, but salvage says %+v", len(missing), len(got)+len(missing)-len(want), report)
			}
			// Large records are in the value logs alone, and small ones in all other files.
			untouched := slices.DeleteFunc(slices.Clone(missing), func(n int) bool { return (queued[n] > valueThreshold) == strings.HasSuffix(name, valueLogSuffix) })
			if len(untouched) > 0 || strings.HasPrefix(how, "flipped") && !strings.HasSuffix(name, tableSuffix) && len(missing) > 1 {
				t.Errorf("salvage left out %v", missing)
			}
		})
	}
	if refusals < trials/4 || refusals == trials {
		t.Errorf("%d of %d trials were refused", refusals, trials)
	}
}

func isSubsequence(part, whole []int) bool {
	for _, n := range whole {
		if len(part) > 0 && part[0] == n {
			part = part[1:]
		}
	}
	return len(part) == 0
}

func wantRefusal(t *testing.T, dir, says string) {
	t.Helper()
	before := snapshot(t, dir)
	s, err := tryOpen(dir, "orders")
	if err == nil {
		check(t, s.Close())
	}
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v; want a refusal that says %q", err, says)
	}
	if !maps.Equal(before, snapshot(t, dir)) {
		t.Error("a file was changed")
	}
}

func TestConfirmedWritesThatHaveGoneAreToldFromATornOne(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir())
	for n := range 10 {
		fill(t, s, n, n+1, 1000)
	}
	tear := func(seq, confirmed uint64) string {
		dir := crashed(t, s.partition.db.dir)
		overwrite(t, dir, "*.mem", seqKey(recordKind, s.partition.id, seq), []byte("rot"))
		check(t, os.WriteFile(filepath.Join(dir, confirmedFile), encodeConfirmed(confirmed), 0o600))
		return dir
	}
	wantRefusal(t, tear(9, 10), "00001.mem is damaged or cut short, or a later one is missing; esb cannot find commits 10 to 10")
	// After a power cut CONFIRMED may be behind, and the log itself then tells.
	wantRefusal(t, tear(8, 3), "00001.mem is damaged after byte")
	wantRange(t, drain(t, open(t, tear(9, 9))), 0, 9)
}

func TestALostWriteAheadLogBeforeAnotherIsFound(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir())
	dir := s.partition.db.dir
	fill(t, s, 0, 5, 10)
	check(t, s.Close())
	older := crashed(t, dir)
	s = open(t, dir)
	fill(t, s, 5, 10, 10)
	check(t, s.Close())
	fill(t, open(t, dir), 10, 15, 10)
	for _, name := range []string{"00001.mem", confirmedFile} {
		check(t, os.Rename(filepath.Join(crashed(t, dir), name), filepath.Join(older, name)))
	}
	wantRefusal(t, older, "*.mem is missing, and with it commits 2 to 2")
}

// A compaction that meets a damaged block drops the rest of its table, and leaves files that pass their checksums.
func TestKeysThatHaveGoneFromIntactTablesAreFoundAndSalvaged(t *testing.T) {
	t.Parallel()
	for says, lose := range map[string]func(*store, queue.Entry) []byte{
		"cannot give the keys of messages that store \"orders\" holds": func(_ *store, e queue.Entry) []byte { return e.Key },
		"cannot give the list of a store's messages":                   func(s *store, _ queue.Entry) []byte { return s.partition.contentsKey },
	} {
		s := open(t, t.TempDir())
		dir := s.partition.db.dir
		fill(t, s, 0, 9, 1000)
		entries, err := s.partition.Load(queue.Queued, queue.Runs{{From: 4, To: 5}})
		check(t, errors.Join(err, s.Close()))
		edit(t, dir, func(txn *badger.Txn) error { return txn.Delete(lose(s, entries[0])) })
		wantRefusal(t, dir, says)
		salvaged, _ := salvage(t, dir)
		wantRange(t, drain(t, open(t, salvaged)), 0, 9)
	}
}

func TestFormatOneIsNotOpenedWithoutItsTablesInItsManifest(t *testing.T) {
	t.Parallel()
	dir := formatOne(t)
	check(t, os.Truncate(filepath.Join(dir, manifestFile), 16))
	wantRefusal(t, dir, "MANIFEST has lost its end")
	check(t, os.Remove(filepath.Join(dir, manifestFile)))
	wantRefusal(t, dir, "MANIFEST is missing")
}

func TestAManifestThatHasLostATableIsNamedThoughTheLogIsNewer(t *testing.T) {
	t.Parallel()
	s, _ := inUse(t)
	dir := crashed(t, s.partition.db.dir)
	check(t, os.Truncate(filepath.Join(dir, manifestFile), 16))
	wantRefusal(t, dir, "MANIFEST has lost its end")
}

// quietly opens a store that logs nothing. A damaged database stays open, so it is not closed.
func quietly(t *testing.T, dir string) *store {
	s, err := Plugin().OpenStore(t.Context(), sdk.StoreConfig{Name: "orders", Dir: dir, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	return s.(*store)
}

func TestAStoreWhoseFilesAreRemovedAcceptsNothingAndDeliversWhatItHas(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"*", "*.mem", "*.vlog", "000002.vlog", "*.sst", manifestFile, confirmedFile, "."} {
		t.Run(pattern, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			s := open(t, dir)
			fill(t, s, 0, 5, 1000)
			check(t, s.Close())
			s = quietly(t, dir)
			fill(t, s, 5, 10, 1000)
			for _, path := range files(t, dir, pattern) {
				check(t, os.RemoveAll(path))
			}
			// What is written next does not depend on these two, so they are noticed in the background.
			if pattern == "000002.vlog" || pattern == "*.sst" {
				eventually(t, "the removal is noticed", func() bool { return s.partition.db.fault() != nil })
			}
			for n := 10; n < 12; n++ {
				err := s.Append(t.Context(), []*sdk.Record{numbered(n, 1000)})[0]
				if !errors.Is(err, sdk.ErrUnavailable) || !strings.Contains(err.Error(), wasRemoved) {
					t.Fatalf("an append gives %v", err)
				}
			}
			wantRange(t, drain(t, s)[:10], 0, 10)
		})
	}
}

func TestAValueLogThatIsCutUnderARunningStoreParksNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fill(t, s, 0, 5, 1000)
	fill(t, s, 5, 10, 1000)
	check(t, s.Close())
	s = quietly(t, dir)
	check(t, os.Truncate(filepath.Join(dir, "000002.vlog"), 5500))
	c := consume(t, s)
	receive(t, c, 5)
	_, err := c.Receive(t.Context(), 10)
	if !errors.Is(err, sdk.ErrUnavailable) || !strings.Contains(err.Error(), "000002.vlog is cut short") || count(t, s) != 10 {
		t.Errorf("got %v, with %d records left", err, count(t, s))
	}
}

func TestADamagedStoreDoesNotVouchForARepeat(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := quietly(t, dir)
	s.window = time.Hour
	check(t, os.Remove(filepath.Join(dir, "00001.mem")))
	for try := range 2 {
		err := s.Append(t.Context(), []*sdk.Record{keyed(0, "a")})[0]
		if !errors.Is(err, sdk.ErrUnavailable) {
			t.Errorf("try %d gives %v", try, err)
		}
	}
}

// To copy a directory over a running one leaves every name in place, while Badger writes to files that have none.
func TestAStoreWhoseLogIsReplacedByACopyAcceptsNothing(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"00001.mem", "000002.vlog"} {
		dir := t.TempDir()
		s := quietly(t, dir)
		fill(t, s, 0, 5, 1000)
		path := filepath.Join(dir, name)
		data, err := readStart(path, 64<<10)
		check(t, err)
		check(t, os.WriteFile(path+".copy", data, 0o600))
		check(t, os.Rename(path+".copy", path))
		err = s.Append(t.Context(), []*sdk.Record{numbered(5, 1000)})[0]
		if !errors.Is(err, sdk.ErrUnavailable) || !strings.Contains(err.Error(), name+" was replaced") {
			t.Errorf("with a copy of %s, an append gives %v", name, err)
		}
	}
}

func TestADamagedStoreSaysSoWhenItIsCounted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := quietly(t, dir)
	fill(t, s, 0, 5, 1000)
	check(t, os.Remove(filepath.Join(dir, manifestFile)))
	eventually(t, "the removal is noticed", func() bool { return s.partition.db.fault() != nil })
	_, err := s.Count(t.Context())
	if !errors.Is(err, sdk.ErrUnavailable) || !strings.Contains(err.Error(), "MANIFEST "+wasRemoved) || !strings.Contains(err.Error(), "messages left: 5") {
		t.Errorf("got %v", err)
	}
}
