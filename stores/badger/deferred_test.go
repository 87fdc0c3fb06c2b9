package badger

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger/internal/rawfile"
	"github.com/esb/esb/stores/internal/queue"
)

// fillDeferred defers the records with some numbers, of 1000 bytes each, from an empty queue.
func fillDeferred(t *testing.T, s *store, from, to int, wait sdk.Wait) {
	t.Helper()
	fill(t, s, from, to, 1000)
	c := consume(t, s)
	deferAll(t, c, receive(t, c, to-from), "one", wait)
	check(t, c.Close())
}

// drainDue acknowledges records of one key, and returns their numbers in their order.
func drainDue(t *testing.T, s *store) (numbers []int) {
	t.Helper()
	c := consumeOf(t, s, sdk.TakesDue)
	defer c.Close()
	for count(t, s) > 0 {
		leases, err := c.Receive(t.Context(), 10)
		if err != nil || len(leases) != 1 {
			t.Fatalf("%d records of one key are lent: %v", len(leases), err)
		}
		numbers = append(numbers, numberOf(t, leases[0]))
		check(t, c.Ack(t.Context(), receipts(leases)))
	}
	return numbers
}

// liveKeys returns the keys of some kinds, with the values that are in the tree.
func liveKeys(t *testing.T, s *store, kinds string) (all [][2]string) {
	t.Helper()
	check(t, s.partition.db.view(func(txn *badger.Txn) error {
		for _, kind := range []byte(kinds) {
			check(t, visitKind(txn, kind, func(e rawfile.Entry) error {
				all = append(all, [2]string{string(e.Key), string(e.Value)})
				return nil
			}))
		}
		return nil
	}))
	return all
}

func longAttempts(word string) string { return strings.Repeat(word, 200) }

func TestAcknowledgementsLeaveNoKeyAndNoByte(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir())
	fillDeferred(t, s, 0, 3, sdk.Wait{Key: "k"})
	due := consumeOf(t, s, sdk.TakesDue)
	deferAll(t, due, receive(t, due, 1), longAttempts("two"), sdk.Wait{})
	fill(t, s, 3, 5, 1000)
	c := consume(t, s)
	leases := receive(t, c, 2)
	saveAttempts(t, c, leases[0], longAttempts("one"))
	saveAttempts(t, c, leases[1], longAttempts("one"))
	deferAll(t, c, leases[1:], "two", sdk.Wait{Key: "k"})
	check(t, c.Ack(t.Context(), receipts(leases[:1])))

	// With a record left, the size is not simply reset.
	fill(t, s, 5, 6, 10)
	operator := consumeOf(t, s, sdk.TakesDeferred)
	check(t, operator.Ack(t.Context(), receipts(receive(t, operator, 4))))
	contents := s.partition.queue.Contents()
	if keys := liveKeys(t, s, "defgm"); len(keys) != 1 || contents.Bytes != 11 || contents.Checksums != (checksums{}) {
		t.Errorf("%q are left, and the contents are %+v", keys, contents)
	}
	if left := s.partition.db.valueLogs.summedIn(2); left != (valueCount{}) {
		t.Errorf("the value log still counts %+v", left)
	}
}

func TestOnlyTheFirstDeferralCopiesABody(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	s := open(t, t.TempDir())
	fill(t, s, 0, 1, size)
	c := consume(t, s)
	leases := receive(t, c, 1)
	for range 5 {
		saveAttempts(t, c, leases[0], longAttempts("one"))
	}
	deferAll(t, c, leases, "two", sdk.Wait{})
	due := consumeOf(t, s, sdk.TakesDue)
	for range 5 {
		deferAll(t, due, receive(t, due, 1), longAttempts("three"), sdk.Wait{})
	}
	if n := used(t, s); n > 3*size {
		t.Errorf("%d bytes are in use", n)
	}
}

func TestAWaitIsNoLongerAfterTheClockIsSetBackBetweenRuns(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fillDeferred(t, s, 0, 1, sdk.Wait{For: time.Hour})
	deferredAt := s.partition.db.lastCommit.Clock
	// stopFor makes it look as if the wall clock has moved so far during a stop, and returns what is left of the wait.
	stopFor := func(away time.Duration) time.Duration {
		check(t, s.Close())
		last := s.partition.db.lastCommit
		if last.Clock.Now <= deferredAt.Now {
			t.Error("a stop does not save the time that has been waited")
		}
		last.Clock.Wall -= away.Microseconds()
		edit(t, dir, func(txn *badger.Txn) error { return txn.Set(commitKey, last.encode()) })
		s = open(t, dir)
		depth, err := s.Count(t.Context())
		check(t, err)
		return time.Until(depth.NextDue).Round(10 * time.Minute)
	}
	if left := stopFor(-24 * time.Hour); left != time.Hour {
		t.Errorf("with the clock set back a day, %v are left", left)
	}
	if left := stopFor(40 * time.Minute); left != 20*time.Minute {
		t.Errorf("after a stop of 40 minutes, %v are left", left)
	}
	stopFor(100 * 365 * 24 * time.Hour)
	wantRange(t, drainDue(t, s), 0, 1)
}

func TestADamagedDeferredRecordIsLentAsUnreadableAndFreesItsKey(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fillDeferred(t, s, 0, 3, sdk.Wait{Key: "k"})
	due := consumeOf(t, s, sdk.TakesDue)
	deferAll(t, due, receive(t, due, 1), longAttempts("two"), sdk.Wait{})
	overwrite(t, dir, "*.vlog", []byte("twotwo"), []byte("rot"))
	overwrite(t, dir, "*.vlog", []byte("<1>"), []byte("rot"))

	salvaged, report := salvage(t, dir)
	if want := []sdk.StoreReport{{Name: "orders", Messages: 2, Lost: 1, LostIDs: []string{"1"}}}; !reflect.DeepEqual(report.Stores, want) {
		t.Errorf("salvage says %+v", report)
	}
	if got := drainDue(t, open(t, salvaged)); !slices.Equal(got, []int{0, 2}) {
		t.Errorf("salvage gave %v", got)
	}

	// Of the first, only the attempts are damaged.
	for _, id := range []string{"0", "1"} {
		leases := receive(t, due, 1)
		if l := leases[0]; errors.Is(l.Unreadable, errDamaged) != (id == "1") || l.Record.ID != id || l.Record.Attempts() != "one" {
			t.Errorf("record %s is lent as %q, with the attempts %.9q: %v", id, l.Record.ID, l.Record.Attempts(), l.Unreadable)
		}
		check(t, due.Ack(t.Context(), receipts(leases)))
	}
	wantRange(t, drainDue(t, s), 2, 3)
}

func TestADamagedRecordDoesNotPassForIntactOnceItIsDeferred(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fill(t, s, 0, 1, 1000)
	check(t, s.Close())
	s = open(t, dir)
	c := consume(t, s)
	leases := receive(t, c, 1)
	overwrite(t, dir, valueLogName(2), []byte("<0>"), []byte("rot"))
	deferAll(t, c, leases, "one", sdk.Wait{})
	l := receive(t, consumeOf(t, s, sdk.TakesDue), 1)[0]
	if l.Unreadable == nil || !strings.Contains(l.Unreadable.Error(), failsChecksum) || l.Record.ID != "0" || !bytes.Contains(l.Record.Body, []byte("rot")) {
		t.Errorf("it is lent as %q: %v", l.Record.ID, l.Unreadable)
	}
	_, report := salvage(t, dir)
	if want := []sdk.StoreReport{{Name: "orders", Lost: 1, LostIDs: []string{"0"}}}; !reflect.DeepEqual(report.Stores, want) || len(report.Damage) != 1 {
		t.Errorf("salvage says %+v", report)
	}
}

func TestAnyKeyOfADeferredRecordThatHasGoneIsFoundAndSalvaged(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir())
	fillDeferred(t, s, 0, 4, sdk.Wait{Key: "k"})
	due := consumeOf(t, s, sdk.TakesDue)
	check(t, due.Ack(t.Context(), receipts(receive(t, due, 1))))
	deferAll(t, due, receive(t, due, 1), "two", sdk.Wait{})
	keys := liveKeys(t, s, "defg")
	whole := crashed(t, s.partition.db.dir)
	for _, lost := range keys {
		dir := crashed(t, whole)
		edit(t, dir, func(txn *badger.Txn) error { return txn.Delete([]byte(lost[0])) })
		wantRefusal(t, dir, "cannot give the keys of messages")
		salvaged, report := salvage(t, dir)
		s := open(t, salvaged)
		if depth, err := s.Count(t.Context()); err != nil || time.Since(depth.NextDue) > time.Hour {
			t.Errorf("without the key %q, the depth is %+v: %v", lost[0], depth, err)
		}
		got := drainDue(t, s)
		// The record that was delivered is still in the value log, which is searched only for a lost record.
		if isRecordKey([]byte(lost[0])) && report.Stores[0].Uncertain && got[0] == 0 {
			got = got[1:]
		}
		if !slices.Equal(got, []int{1, 2, 3}) || len(report.Damage) == 0 {
			t.Errorf("without the key %q, salvage gave %v, and says %+v", lost[0], got, report)
		}
	}
}

func TestDeferredRecordsAndAttemptsOutliveTheirValueLog(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fillDeferred(t, s, 0, 3, sdk.Wait{Key: "k"})
	// With this garbage, the file is read in several windows.
	fill(t, s, 0, 3, partSize-100)
	c := consume(t, s)
	check(t, c.Ack(t.Context(), receipts(receive(t, c, 3))))
	due := consumeOf(t, s, sdk.TakesDue)
	for _, attempts := range []string{"two", "three"} {
		deferAll(t, due, receive(t, due, 1), longAttempts(attempts), sdk.Wait{})
	}
	fillDeferred(t, s, 3, 5, sdk.Wait{Key: "k"})
	fill(t, s, 5, 6, 1000)
	saveAttempts(t, c, receive(t, c, 1)[0], longAttempts("one"))
	check(t, s.Close())

	holder := largest(t, dir, "*.vlog")
	s = open(t, dir)
	eventually(t, "the value log has gone", func() bool { return isRemoved(holder) })
	check(t, s.Close())
	s = open(t, dir)
	for id, want := range map[string]string{"0": longAttempts("three"), "4": "one", "5": longAttempts("one")} {
		if r, err := s.Find(t.Context(), id); err != nil || r.Attempts() != want {
			t.Errorf("record %s has lost its attempts: %v", id, err)
		}
	}
	c = consume(t, s)
	check(t, c.Ack(t.Context(), receipts(receive(t, c, 1))))
	wantRange(t, drainDue(t, s), 0, 5)
}

func TestAMoveDoesNotBringBackAttemptsThatHaveBeenReplaced(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir())
	fill(t, s, 0, 1, 1000)
	c := consume(t, s)
	lease := receive(t, c, 1)[0]
	saveAttempts(t, c, lease, longAttempts("one"))
	records, err := s.partition.locate(queue.Queued, queue.Runs{{From: 0, To: 1}}, 1)
	check(t, err)
	from, _ := records[0].attempts.Pointer()
	stale := move{key: records[0].attempts.Key, value: []byte(longAttempts("one")), from: from}
	saveAttempts(t, c, lease, "two")
	check(t, s.partition.db.submit(t.Context(), &request{partition: s.partition, moving: true, moves: []move{stale}}))
	if r, err := s.Find(t.Context(), "0"); err != nil || r.Attempts() != "two" {
		t.Errorf("the attempts are %.9q: %v", r.Attempts(), err)
	}
}

func TestAValueLogIsKeptForADamagedDeferredRecord(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fillDeferred(t, s, 0, 3, sdk.Wait{})
	check(t, s.Close())
	overwrite(t, dir, "*.vlog", []byte("<1>"), []byte("rot"))
	damaged := largest(t, dir, "*.vlog")
	s = open(t, dir)
	d := s.partition.db
	d.exporting.RLock() // This keeps the collector away, so that the test can be it.
	err := collectNow(t, d)
	d.exporting.RUnlock()
	if err != nil || isRemoved(damaged) || d.valueLogs.summedIn(2).values != 1 {
		t.Fatalf("the value log counts %+v: %v", d.valueLogs.summedIn(2), err)
	}
	due := consumeOf(t, s, sdk.TakesDue)
	check(t, due.Ack(t.Context(), receipts(receive(t, due, 3)[1:2])))
	eventually(t, "the value log has gone", func() bool { return isRemoved(damaged) })
}

func TestADamagedStoreCopiesNoRecordAndKeepsItsLease(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := quietly(t, dir)
	fill(t, s, 0, 1, 1000)
	c := consume(t, s)
	leases := receive(t, c, 1)
	check(t, os.Remove(filepath.Join(dir, manifestFile)))
	if err := s.AppendDeferred(t.Context(), []sdk.DeferredRecord{{Record: numbered(1, 10)}}); !errors.Is(err, sdk.ErrUnavailable) {
		t.Errorf("AppendDeferred gives %v", err)
	}
	err := c.(sdk.DeferringConsumer).Defer(t.Context(), []sdk.Deferral{deferral(leases[0], "one", sdk.Wait{})})
	if !errors.Is(err, sdk.ErrFull) || !strings.Contains(err.Error(), wasRemoved) {
		t.Errorf("Defer gives %v", err)
	}
	check(t, c.Ack(t.Context(), receipts(leases)))
}

func TestAFullDiskStillDefersALittleAndThenKeepsTheLeases(t *testing.T) {
	if !onSmallDisk(t, "size=128m") {
		return
	}
	s := open(t, subdir(t))
	s.partition.db.exporting.RLock() // The collector would make room.
	n := fillUp(t, s, 0, 1<<20)
	c := consume(t, s)
	leases := receive(t, c, n)
	var err error
	for err == nil {
		if err = c.(sdk.DeferringConsumer).Defer(t.Context(), []sdk.Deferral{deferral(leases[0], "one", sdk.Wait{Key: "k"})}); err == nil {
			leases = leases[1:]
		}
	}
	deferred := n - len(leases)
	if !errors.Is(err, sdk.ErrFull) || deferred == 0 || deferred<<20 > deferralShare+1<<20 {
		t.Fatalf("after %d deferrals: %v", deferred, err)
	}
	check(t, c.Ack(t.Context(), receipts(leases)))
	wantRange(t, drainDue(t, s), 0, deferred)
}
