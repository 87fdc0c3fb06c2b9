package badger

import (
	"bytes"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/need"
)

func TestSurvivorsAreMovedUnderTrafficAndStayWholeAndInOrder(t *testing.T) {
	need.Slow(t, "fills many value logs")
	t.Parallel()
	dir := t.TempDir()
	fast := open(t, dir)
	slow, err := tryOpen(dir, "slow")
	check(t, err)
	defer slow.Close()
	engine := fast.partition.db.engine

	var browsing sync.WaitGroup
	done := make(chan struct{})
	browsing.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(5 * time.Millisecond):
			}
			page, err := slow.Browse(t.Context(), "", 50)
			if err != nil || slices.ContainsFunc(page.Records, func(r *sdk.Record) bool { return r.Failure != nil }) {
				t.Errorf("a record could not be read while it moved: %v", err)
			}
		}
	})
	random := rand.New(rand.NewPCG(5, 6))
	n := 0
	eventually(t, "the first two value logs have gone", func() bool {
		fill(t, slow, n, n+1, []int{10, 500, 20_000}[random.IntN(3)])
		fill(t, fast, n, n+1, 1<<20)
		wantRange(t, drain(t, fast), n, n+1)
		n++
		return n > 32 && len(files(t, dir, "00000[23].vlog")) == 0
	})
	close(done)
	browsing.Wait()
	if engine.IsClosed() {
		t.Error("the database was reopened under traffic")
	}
	check(t, errors.Join(fast.Close(), slow.Close()))
	slow, err = tryOpen(dir, "slow")
	check(t, err)
	defer slow.Close()
	wantRange(t, drain(t, slow), 0, n)
}

func TestContentsInAValueLogOutliveIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fill(t, s, 0, 1000, 10)
	c := consume(t, s)
	even := slices.DeleteFunc(receipts(receive(t, c, 1000)), func(r sdk.Receipt) bool { return r%2 == 1 })
	check(t, errors.Join(c.Ack(t.Context(), even), s.Close()))
	for range 2 {
		holder := largest(t, dir, "*.vlog")
		s = open(t, dir)
		eventually(t, "the value log has gone", func() bool { return isRemoved(holder) })
		check(t, s.Close())
	}
	if got := drain(t, open(t, dir)); len(got) != 500 {
		t.Errorf("%d records are left; want 500", len(got))
	}
}

func TestADamagedValueCostsNoOtherWhenItsFileIsCollected(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fill(t, s, 0, 100, 1000)
	c := consume(t, s)
	check(t, errors.Join(c.Ack(t.Context(), receipts(receive(t, c, 90))), s.Close()))
	overwrite(t, dir, "*.vlog", []byte("<95>"), []byte("rot"))
	damaged := largest(t, dir, "*.vlog")

	s = open(t, dir)
	d := s.partition.db
	d.exporting.RLock() // This keeps the collector away, so that the test can be it.
	err := collectNow(t, d)
	log, _ := d.valueLogs.get(2)
	if err != nil || !log.damaged {
		t.Errorf("the collector has not met the damage: %v", err)
	}
	d.exporting.RUnlock()
	c = consume(t, s)
	leases := receive(t, c, 10)
	for i, l := range leases {
		if i != 5 && numberOf(t, l) != 90+i || i == 5 && !bytes.Contains(l.Record.Body, []byte("rot")) {
			t.Errorf("record %d is %q: %v", 90+i, l.Record.ID, l.Unreadable)
		}
	}
	check(t, c.Ack(t.Context(), receipts(leases[5:6])))
	eventually(t, "the value log has gone", func() bool { return isRemoved(damaged) })
	check(t, c.Close())
	if got := drain(t, s); len(got) != 9 {
		t.Errorf("delivered %v", got)
	}
}

// Badger's own collector needs statistics that it syncs only when it closes.
func TestSpaceThatWasFreedBeforeACrashIsGivenBack(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir())
	s.partition.db.exporting.RLock() // This keeps the collector away.
	fill(t, s, 0, 40, 1<<20)
	drain(t, s)
	dir := crashed(t, s.partition.db.dir)
	s.partition.db.exporting.RUnlock()
	check(t, os.Remove(filepath.Join(dir, "DISCARD")))
	s = open(t, dir)
	eventually(t, "the disk is given back", func() bool { return used(t, s) < 1<<20 })
}

// collectedByHand returns a store whose collector is kept away. The value logs 2, 4 and 6 have ten records
// each, of which only record 0 is still queued.
func collectedByHand(t *testing.T, log *slog.Logger) *store {
	dir := t.TempDir()
	var s *store
	for run := range 4 {
		if s != nil {
			fill(t, s, (run-1)*10, run*10, 1000)
			check(t, s.Close())
		}
		opened, err := Plugin().OpenStore(t.Context(), sdk.StoreConfig{Name: "orders", Dir: dir, Logger: log})
		check(t, err)
		s = opened.(*store)
		s.partition.db.exporting.RLock()
	}
	t.Cleanup(func() { check(t, s.Close()) })
	c := consume(t, s)
	check(t, c.Ack(t.Context(), receipts(receive(t, c, 30)[1:])))
	return s
}

// collectNow makes one pass, on a disk so tight that the collector waits for nothing.
func collectNow(t *testing.T, d *database) error {
	usage, err := d.disk.survey()
	check(t, err)
	_, err = d.collect(usage.byName, room{free: 1 << 30, reserve: 1 << 30})
	return err
}

func TestAValueLogThatCannotBeReadDoesNotKeepTheLaterOnes(t *testing.T) {
	t.Parallel()
	d := collectedByHand(t, slog.Default()).partition.db
	// A directory in the file's place fails each read, as a bad sector would.
	first := filepath.Join(d.dir, valueLogName(2))
	check(t, errors.Join(os.Remove(first), os.Mkdir(first, 0o700)))
	usage, err := d.disk.survey()
	check(t, err)
	usage.byName[valueLogName(2)] = 1 << 20
	_, err = d.collect(usage.byName, room{free: 1 << 30, reserve: 1 << 30})
	left := files(t, d.dir, "00000[246].vlog")
	if !errors.Is(err, syscall.EISDIR) || !slices.Equal(left, []string{first}) {
		t.Errorf("%v are left: %v", left, err)
	}
}

func TestTheCollectorNamesADamagedValueLogOnce(t *testing.T) {
	t.Parallel()
	var logged bytes.Buffer
	d := collectedByHand(t, slog.New(slog.NewTextHandler(&logged, nil))).partition.db
	overwrite(t, d.dir, valueLogName(2), []byte("<0>"), []byte("rot"))
	check(t, errors.Join(collectNow(t, d), collectNow(t, d)))
	if strings.Count(logged.String(), valueLogName(2)+" "+failsChecksum) != 1 {
		t.Errorf("the log has %q", logged.String())
	}
}

// A table that is damaged while the database is open can hide a moved record's key, and show the one before.
func TestAValueLogIsKeptIfTheKeyThatLeadsToItIsLost(t *testing.T) {
	t.Parallel()
	d := collectedByHand(t, slog.New(slog.DiscardHandler)).partition.db
	d.valueLogs.note(4, 1, 0, 1000) // as the move of record 0 from value log 2 would
	check(t, d.deleteValueLog(2))
	err := collectNow(t, d)
	if !errors.Is(err, sdk.ErrUnavailable) || isRemoved(filepath.Join(d.dir, valueLogName(4))) {
		t.Errorf("the only copy of a record is deleted: %v", err)
	}
}
