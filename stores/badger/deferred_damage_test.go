package badger

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
)

func browseIDs(t *testing.T, s *store) (ids []string) {
	t.Helper()
	page, err := s.Browse(t.Context(), "", 1000)
	check(t, err)
	for _, r := range page.Records {
		ids = append(ids, r.ID)
	}
	return ids
}

func writeAheadLogEnd(t *testing.T, dir string) int {
	t.Helper()
	data, err := os.ReadFile(largest(t, dir, "*.mem"))
	check(t, err)
	return len(trimZeros(data))
}

func zeroRange(t *testing.T, path string, from, to int) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	check(t, err)
	_, err = f.WriteAt(make([]byte, to-from), int64(from))
	check(t, errors.Join(err, f.Close()))
}

func TestSalvageFindsADeferralThatWasLostWithAnAcknowledgement(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fillDeferred(t, s, 0, 1, sdk.Wait{})
	fill(t, s, 1, 2, 1000)
	from := writeAheadLogEnd(t, dir)
	due := consumeOf(t, s, sdk.TakesDue)
	check(t, due.Ack(t.Context(), receipts(receive(t, due, 1))))
	c := consume(t, s)
	deferAll(t, c, receive(t, c, 1), "one", sdk.Wait{For: time.Hour})
	to := writeAheadLogEnd(t, dir)
	fill(t, s, 2, 3, 1000)
	fill(t, s, 3, 4, 1000)
	killed := crashed(t, dir)
	zeroRange(t, largest(t, killed, "*.mem"), from, to)
	salvaged, report := salvage(t, killed)
	if got := browseIDs(t, open(t, salvaged)); !slices.Equal(got, []string{"0", "1", "2", "3"}) || !report.Stores[0].Uncertain {
		t.Errorf("salvage gave %v, and says %+v", got, report)
	}
}

func TestSalvageTakesTheNewestContentsThoughOnlyTheirChecksumsDiffer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fillDeferred(t, s, 0, 5, sdk.Wait{})
	due := consumeOf(t, s, sdk.TakesDue)
	check(t, due.Ack(t.Context(), receipts(receive(t, due, 4))))
	check(t, s.Close())
	s = open(t, dir)
	due = consumeOf(t, s, sdk.TakesDue)
	deferAll(t, due, receive(t, due, 1), "two", sdk.Wait{})
	from := writeAheadLogEnd(t, dir)
	for range 3 {
		deferAll(t, due, receive(t, due, 1), "more", sdk.Wait{})
	}
	killed := crashed(t, dir)
	zeroRange(t, largest(t, killed, "*.mem"), from+8, from+10)
	salvaged, report := salvage(t, killed)
	if got := browseIDs(t, open(t, salvaged)); report.Stores[0].Uncertain || !slices.Equal(got, []string{"4"}) {
		t.Errorf("salvage gave %v, and says %+v", got, report)
	}
}

func TestTimersAndGroupsThatRotWhileTheStoreIsOpenAreFound(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir())
	var records []sdk.DeferredRecord
	for i := range sdk.MaxDeferrals {
		r := numbered(i, 10)
		records = append(records, sdk.DeferredRecord{Record: r, Wait: sdk.Wait{Key: "k" + r.ID}})
	}
	check(t, s.AppendDeferred(t.Context(), records))
	check(t, s.Close())
	for _, kind := range []byte{timerKind, groupKind} {
		dir := crashed(t, s.partition.db.dir)
		s := quietly(t, dir)
		table := largest(t, dir, "*.sst")
		data, err := os.ReadFile(table)
		check(t, err)
		at := bytes.Index(data, prefix(kind, s.partition.id))
		zeroRange(t, table, at, at+1)
		eventually(t, "the store shows as down", func() bool {
			_, err := s.Count(t.Context())
			return errors.Is(err, sdk.ErrUnavailable)
		})
		if _, err := s.HasDeferred(t.Context(), []string{"k0"}); !errors.Is(err, sdk.ErrUnavailable) {
			t.Errorf("with damaged %q keys, HasDeferred gives %v", kind, err)
		}
	}
}

func TestATimerWithNoRecordMarksTheStoreAsDamaged(t *testing.T) {
	t.Parallel()
	s := quietly(t, t.TempDir())
	fillDeferred(t, s, 0, 1, sdk.Wait{})
	for _, lost := range liveKeys(t, s, "de") {
		check(t, s.partition.db.engine.Update(func(txn *badger.Txn) error { return txn.Delete([]byte(lost[0])) }))
	}
	_, err := consumeOf(t, s, sdk.TakesDue).Receive(t.Context(), 1)
	if !errors.Is(err, sdk.ErrUnavailable) || s.partition.db.fault() == nil {
		t.Errorf("Receive gives %v", err)
	}
}

func TestARecordIsNotDeferredIntoARemovedValueLog(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fill(t, s, 0, 1, 1000)
	check(t, s.Close())
	s = quietly(t, dir)
	s.partition.db.exporting.RLock() // The collector would move the record.
	defer s.partition.db.exporting.RUnlock()
	c := consume(t, s)
	leases := receive(t, c, 1)
	check(t, os.Remove(filepath.Join(dir, valueLogName(s.partition.db.valueLogs.getCurrent()))))
	err := c.(sdk.DeferringConsumer).Defer(t.Context(), []sdk.Deferral{deferral(leases[0], "one", sdk.Wait{})})
	if !errors.Is(err, sdk.ErrFull) || !strings.Contains(err.Error(), wasRemoved) {
		t.Errorf("Defer gives %v", err)
	}
	salvaged, _ := salvage(t, crashed(t, dir))
	wantRange(t, drain(t, open(t, salvaged)), 0, 1)
}

func TestDamagedAttemptsDoNotParkAnIntactRecord(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := quietly(t, dir)
	defer s.Close()
	fill(t, s, 0, 1, 1000)
	c := consume(t, s)
	leases := receive(t, c, 1)
	saveAttempts(t, c, leases[0], longAttempts("one"))
	overwrite(t, dir, "*.vlog", []byte("oneone"), []byte("rot"))
	deferAll(t, c, leases, "two", sdk.Wait{})
	wantRange(t, drainDue(t, s), 0, 1)
}

func TestAValueLogWithDamagedDeferredRecordsIsReportedOnceWithItsStore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fillDeferred(t, s, 0, 3, sdk.Wait{})
	check(t, s.Close())
	overwrite(t, dir, "*.vlog", []byte("<0>"), []byte("rot"))
	overwrite(t, dir, "*.vlog", []byte("<1>"), []byte("rot"))
	var logged bytes.Buffer
	opened, err := Plugin().OpenStore(t.Context(), sdk.StoreConfig{Name: "orders", Dir: dir, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	check(t, err)
	s = opened.(*store)
	d := s.partition.db
	d.exporting.RLock() // This keeps the collector away, so that the test can be it.
	check(t, collectNow(t, d))
	due := consumeOf(t, s, sdk.TakesDue)
	check(t, due.Ack(t.Context(), receipts(receive(t, due, 1))))
	check(t, collectNow(t, d))
	d.exporting.RUnlock()
	check(t, s.Close())
	if text := logged.String(); strings.Count(text, "is damaged on disk") != 1 || !strings.Contains(text, "store=orders") {
		t.Errorf("the log has %s", text)
	}
}
