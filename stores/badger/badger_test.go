package badger

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/queue"
)

func TestAnUnknownFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fill(t, s, 0, 3, 1000)
	check(t, s.Close())
	check(t, os.Remove(filepath.Join(dir, ballastFile)))
	for text, says := range map[string]string{"4\n": "run the release that wrote it", "": "does not hold a format version"} {
		check(t, os.WriteFile(filepath.Join(dir, formatFile), []byte(text), 0o600))
		before := snapshot(t, dir)
		if _, err := tryOpen(dir, "orders"); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("format %q: %v; want an error that says %q", text, err, says)
		}
		if !maps.Equal(before, snapshot(t, dir)) {
			t.Errorf("format %q: the directory was changed", text)
		}
	}
	check(t, os.WriteFile(filepath.Join(dir, formatFile), []byte("2 \r\n"), 0o600))
	wantRange(t, drain(t, open(t, dir)), 0, 3)
}

// edit changes a closed database behind the store's back.
func edit(t *testing.T, dir string, change func(*badger.Txn) error) {
	t.Helper()
	db, err := badger.Open(badger.DefaultOptions(dir).WithLogger(nil).WithMemTableSize(memTableSize).WithValueThreshold(128).WithCompression(0).WithBlockCacheSize(0))
	check(t, err)
	check(t, errors.Join(db.Update(change), db.Close()))
}

func TestFormatOneIsStillRead(t *testing.T) {
	t.Parallel()
	s := open(t, formatOne(t))
	if _, err := s.Find(t.Context(), "5"); err != nil {
		t.Error(err)
	}
	if got, want := s.partition.queue.Contents(), (queue.Contents{Next: 9, Held: queue.Runs{{From: 5, To: 6}}, Messages: 1, Bytes: 4}); !reflect.DeepEqual(got, want) {
		t.Errorf("contents are %+v; want %+v", got, want)
	}
	wantRange(t, drain(t, s), 5, 6)
}

func TestOpenWaitsBrieflyForTheLock(t *testing.T) {
	defer func(d time.Duration) { lockTimeout = d }(lockTimeout)
	dir := t.TempDir()
	other, err := lockDir(t.Context(), dir)
	check(t, err)
	lockTimeout = 50 * time.Millisecond
	if _, err := tryOpen(dir, "orders"); err == nil || !strings.Contains(err.Error(), "another process is using it") {
		t.Fatalf("opening a locked directory: %v", err)
	}
	lockTimeout = time.Minute
	time.AfterFunc(100*time.Millisecond, func() { _ = other.Close() })
	open(t, dir)
}

func TestBadRecordsBecomeUnreadableLeasesAndBlockNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fill(t, s, 0, 4, 1000)
	fill(t, s, 4, 5, partSize+1000)
	fill(t, s, 5, 6, 1000)
	entries, err := s.partition.Load(queue.Queued, queue.Runs{{From: 1, To: 2}})
	check(t, errors.Join(err, s.Close()))
	edit(t, dir, func(txn *badger.Txn) error { return txn.Set(entries[0].Key, []byte("\x09from the future")) })
	overwrite(t, dir, "*.vlog", []byte("<3><3>"), []byte("rot"))
	overwrite(t, dir, "*.vlog", []byte("<4><4>"), []byte("rot"))

	s = open(t, dir)
	shown, err := s.Find(t.Context(), "unreadable-1")
	if err != nil || string(shown.Body) != "\x09from the future" || !strings.Contains(shown.Failure.Error, "format 9") {
		t.Errorf("Find: %+v, %v", shown, err)
	}
	page, err := s.Browse(t.Context(), "", 2)
	if err != nil || !reflect.DeepEqual(page.Records[1], shown) {
		t.Errorf("Browse: %+v, %v", page, err)
	}
	c := consume(t, s)
	leases := receive(t, c, 6)
	if numberOf(t, leases[0]) != 0 || numberOf(t, leases[2]) != 2 || numberOf(t, leases[5]) != 5 {
		t.Error("the good records are out of place")
	}
	if l := leases[1]; l.Unreadable == nil || !bytes.Equal(l.Record.Body, shown.Body) {
		t.Errorf("the undecodable record: %v, %q", l.Unreadable, l.Record.Body)
	}
	for n, size := range map[int]int{3: 1000, 4: partSize + 1000} {
		l := leases[n]
		if !errors.Is(l.Unreadable, errDamaged) || !strings.Contains(l.Unreadable.Error(), "000002.vlog") {
			t.Errorf("record %d: %v; want damage that names its file", n, l.Unreadable)
		}
		if l.Record.ID != strconv.Itoa(n) || len(l.Record.Body) != size || !bytes.Contains(l.Record.Body, []byte("rot")) {
			t.Errorf("record %d is kept as %q, with %d bytes", n, l.Record.ID, len(l.Record.Body))
		}
	}
	check(t, c.Ack(t.Context(), receipts(leases)))
	if messages, size := s.partition.queue.Size(); messages != 0 || size != 0 {
		t.Errorf("%d messages and %d bytes are left", messages, size)
	}
}

// Badger's collector, which format 1 used, could bring a deleted key back.
func TestAKeyThatHasComeBackIsNotDelivered(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fill(t, s, 0, 3, 1000)
	entries, err := s.partition.Load(queue.Queued, queue.Runs{{From: 1, To: 2}})
	check(t, err)
	c := consume(t, s)
	check(t, c.Ack(t.Context(), receipts(receive(t, c, 2)[1:])))
	check(t, s.Close())
	value, _ := entries[0].Record.MarshalBinary()
	edit(t, dir, func(txn *badger.Txn) error { return txn.Set(entries[0].Key, value) })

	s = open(t, dir)
	if _, err := s.Find(t.Context(), "1"); !errors.Is(err, sdk.ErrNotFound) {
		t.Errorf("Find: %v", err)
	}
	if got := drain(t, s); !slices.Equal(got, []int{0, 2}) {
		t.Errorf("delivered %v", got)
	}
}

func TestThousandsOfHolesSurviveAReopen(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fill(t, s, 0, 10_000, 10)
	c := consume(t, s)
	even := slices.DeleteFunc(receipts(receive(t, c, 10_000)), func(r sdk.Receipt) bool { return r%2 == 1 })
	check(t, errors.Join(c.Ack(t.Context(), even), s.Close()))
	got := drain(t, open(t, dir))
	if len(got) != 5000 || slices.ContainsFunc(got, func(n int) bool { return n%2 == 0 }) {
		t.Errorf("%d records are left; want the 5000 odd ones", len(got))
	}
}

func TestRecordsAroundThePartSizeAndBeyondALogFileSurvive(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	empty, _ := numbered(0, partSize).MarshalBinary()
	exact := 2*partSize - len(empty)
	sizes := []int{exact - 1, exact, exact + 1, 2*valueLogSize + 1}
	for n, size := range sizes {
		fill(t, s, n, n+1, size)
	}
	for n, l := range receive(t, consume(t, s), len(sizes)) {
		if numberOf(t, l) != n || len(l.Record.Body) != sizes[n] {
			t.Errorf("record %d has %d bytes; want %d", n, len(l.Record.Body), sizes[n])
		}
	}
}

func TestAConsumerThatKeepsUpIsServedFromBoundedMemory(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir())
	c, r := consume(t, s), numbered(0, 1000)
	check(t, s.Append(t.Context(), []*sdk.Record{r})[0])
	if receive(t, c, 1)[0].Record != r {
		t.Error("a fresh record was read from disk")
	}
	fill(t, s, 1, 200, 100_000)
	if n := len(s.partition.db.tail.entries); n*100_000 > tailBytes {
		t.Errorf("%d records of 100 kB are in memory", n)
	}
}

func TestWaitingWritersOfAllStoresShareACommit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a := open(t, dir)
	b, err := tryOpen(dir+"/.", strings.Repeat("another\x00", 10_000))
	check(t, err)
	defer b.Close()
	var writers sync.WaitGroup
	for n := range 64 {
		writers.Go(func() {
			for range 10 {
				if err := []*store{a, b}[n%2].Append(t.Context(), []*sdk.Record{numbered(n, 1000)})[0]; err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if commits := a.partition.db.commits.Load(); a.partition.db != b.partition.db || commits > 320 || count(t, a) != 320 || count(t, b) != 320 {
		t.Errorf("%d commits for %d and %d records", commits, count(t, a), count(t, b))
	}
}

func FuzzContents(f *testing.F) {
	f.Add([]byte("\x09\x04\x05\x01"))
	f.Add([]byte("\x09\x04\x05\x01\x02\x02\x07"))
	f.Add([]byte("\x09\x04\x01\x02\x00\x01\x02\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, ok := decodeContents(data); ok {
			if again, _ := decodeContents(encodeContents(c)); !reflect.DeepEqual(c, again) {
				t.Errorf("%+v came back as %+v", c, again)
			}
		}
	})
}
