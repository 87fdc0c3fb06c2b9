package badger

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/need"
)

func TestDiskIsGivenBackAfterADrain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ n, size int }{
		"small messages": {20_000, 1000},
		"large messages": {8, 5 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t, t.TempDir())
			fill(t, s, 0, c.n, c.size)
			if n := used(t, s); n < int64(c.n*c.size) {
				t.Fatalf("only %d bytes are in use", n)
			}
			// The oldest stays, and must not pin the files.
			holder := consume(t, s)
			receive(t, holder, 1)
			rest := consume(t, s)
			check(t, rest.Ack(t.Context(), receipts(receive(t, rest, c.n-1))))
			eventually(t, "the disk is given back", func() bool { return used(t, s) < int64(c.size)+idleGarbage })
			check(t, s.Close())
			wantRange(t, drain(t, open(t, s.partition.db.dir)), 0, 1)
		})
	}
}

func TestTrafficIsHeldUpOnlyForAFullDiskOrTooManyFiles(t *testing.T) {
	const garbage = 1 << 30
	r := reclaimer{busyAt: time.Now().Add(time.Hour), usage: usage{total: garbage, tree: garbage / 2}}
	ample := room{free: 1 << 40, files: 10_000}
	want := func(when string, room room, freed int64, wantTidy, wantFlatten bool) {
		if tidy, flatten := r.plan(room, 0, freed); tidy != wantTidy || flatten != wantFlatten {
			t.Errorf("%s: tidy %v, flatten %v; want %v, %v", when, tidy, flatten, wantTidy, wantFlatten)
		}
	}
	want("under traffic", ample, garbage, false, false)
	want("on a disk that is nearly full", room{free: garbage, reserve: garbage / 2, files: 10_000}, garbage, true, true)
	r.deletedLogs = maxDeletedLogs
	want("with many deleted files open", ample, garbage, true, false)
	r.deletedLogs = 0
	r.busyAt = time.Now().Add(-idleAfter)
	want("in a pause", ample, garbage, true, true)
	want("later in the pause", ample, 0, false, false)
}

// onSmallDisk runs the calling test again, on a file system of its own. It is true in that run.
func onSmallDisk(t *testing.T, options string) bool {
	if childDir != "" {
		return true
	}
	t.Parallel()
	dir := t.TempDir()
	wrapper := []string{"unshare", "-Urm", "sh", "-c", `mount -t tmpfs -o "$1" small "$2" && shift 2 && exec "$@"`, "sh", options, dir}
	need.Tool(t, "to mount a small file system", append(wrapper, "true")...)
	if out, err := child(t, dir, wrapper...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

// fillUp appends until the store is full, and returns the next number.
func fillUp(t *testing.T, s *store, n, size int) int {
	for ; ; n++ {
		if err := s.Append(t.Context(), []*sdk.Record{numbered(n, size)})[0]; errors.Is(err, sdk.ErrFull) {
			return n
		} else {
			check(t, err)
		}
	}
}

// hog takes all the free space, as another program might, and returns how to give it back.
func hog(t *testing.T) (undo func()) {
	f, err := os.CreateTemp(childDir, "hog")
	check(t, err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = f.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	return func() { check(t, errors.Join(f.Close(), os.Remove(f.Name()))) }
}

func subdir(t *testing.T) string {
	dir := filepath.Join(childDir, "badger")
	check(t, os.Mkdir(dir, 0o700))
	return dir
}

func TestAFullDiskRefusesKeepsDeliveringAndRecovers(t *testing.T) {
	if !onSmallDisk(t, "size=128m") {
		return
	}
	dir := subdir(t)
	s, from := open(t, dir), 0
	for _, size := range []int{20_000, 3 << 20} {
		to := fillUp(t, s, from, size)
		if (to-from)*size < 40<<20 {
			t.Fatalf("full after %d records of %d bytes", to-from, size)
		}
		if whyFull(t, s) == "" {
			t.Errorf("it refuses records of %d bytes, and says that it has room", size)
		}
		check(t, s.Close())
		s = open(t, dir)
		wantRange(t, drain(t, s), from, to)
		from = to
		eventually(t, "the disk is given back", func() bool { return used(t, s) < 5<<20 })
	}
}

func whyFull(t *testing.T, s *store) string {
	depth, err := s.Count(t.Context())
	check(t, err)
	return depth.Full
}

func TestADiskFilledByOthersCountsAsFullWithNoWriteTried(t *testing.T) {
	if !onSmallDisk(t, "size=128m") {
		return
	}
	s := open(t, subdir(t))
	undo := hog(t)
	if whyFull(t, s) == "" {
		t.Error("it says that it has room")
	}
	undo()
	if why := whyFull(t, s); why != "" {
		t.Errorf("there is room again, and it says: %s", why)
	}
}

func TestTrafficFarBeyondTheDiskSizeGetsThrough(t *testing.T) {
	if !onSmallDisk(t, "size=128m") {
		return
	}
	s := open(t, subdir(t))
	for n := range 250 {
		eventually(t, "there is room", func() bool { return s.Append(t.Context(), []*sdk.Record{numbered(n, 1<<20)})[0] == nil })
		wantRange(t, drain(t, s), n, n+1)
	}
}

func TestADiskFilledByOthersCanStillBeDrained(t *testing.T) {
	if !onSmallDisk(t, "size=128m") {
		return
	}
	dir := subdir(t)
	s := open(t, dir)
	fill(t, s, 0, 1000, 1000)
	check(t, s.Close())

	undoFirst := hog(t)
	s = open(t, dir)
	if n := fillUp(t, s, 1000, 1000); n != 1000 {
		t.Fatalf("a full disk took %d records", n-1000)
	}
	c := consume(t, s)
	check(t, c.Ack(t.Context(), receipts(receive(t, c, 500))))
	eventually(t, "the disk is given back", func() bool { return used(t, s) < 700_000 })
	check(t, s.Close())

	// With the ballast taken too, an acknowledgement waits, and nothing is written. To take it
	// during a write would be the crash that no check can prevent.
	reclaimEvery = time.Hour
	s = open(t, dir)
	c = consume(t, s)
	undoSecond := hog(t)
	lease := receive(t, c, 1)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := c.Ack(ctx, receipts(lease)); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, sdk.ErrFull) {
		t.Fatalf("Ack with no room: %v", err)
	}
	acked := make(chan error)
	go func() { acked <- c.Ack(t.Context(), receipts(lease)) }()
	undoSecond()
	check(t, <-acked)

	undoSecond = hog(t)
	check(t, s.Close())
	undoSecond()
	undoFirst()
	s = open(t, dir)
	fill(t, s, 1000, 1001, 1000)
	wantRange(t, drain(t, s), 501, 1001)
	check(t, s.Close())

	check(t, os.Remove(filepath.Join(dir, ballastFile)))
	undo := hog(t)
	if _, err := tryOpen(dir, "orders"); !errors.Is(err, sdk.ErrFull) {
		t.Fatalf("opening with no room: %v", err)
	}
	undo()
	open(t, dir)
}

func TestDeliveredMessagesAreGivenBackOnADiskWithNoRoomAtAll(t *testing.T) {
	if !onSmallDisk(t, "size=160m") {
		return
	}
	reclaimEvery = time.Hour // The collector is behind, as after a backup.
	s := open(t, subdir(t))
	d := s.partition.db
	fill(t, s, 0, 40, 1<<20)
	drain(t, s)
	defer hog(t)()
	_, err := d.disk.room() // This gives up the ballast.
	check(t, err)
	defer hog(t)()
	r := reclaimer{db: d}
	check(t, r.step())
	if n := used(t, s); n > valueLogSize {
		t.Errorf("%d bytes are still in use", n)
	}
}

func TestRunningOutOfInodesRefuses(t *testing.T) {
	if !onSmallDisk(t, "size=1g,nr_inodes=145") {
		return
	}
	s := open(t, subdir(t))
	n := fillUp(t, s, 0, 4<<20)
	if n == 0 || n > 50 {
		t.Fatalf("full after %d records", n)
	}
	wantRange(t, drain(t, s), 0, n)
	eventually(t, "there is room", func() bool { return s.Append(t.Context(), []*sdk.Record{numbered(n, 10)})[0] == nil })
}
