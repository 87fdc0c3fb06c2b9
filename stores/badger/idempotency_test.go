package badger

import (
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/need"
)

func openKeyed(t *testing.T, c sdk.StoreConfig, params ...string) *store {
	t.Helper()
	c.Logger, c.Params = slog.Default(), sdk.Params{paramKey: "$trp:Key", paramWindow: defaultWindow}
	for pair := range slices.Chunk(params, 2) {
		c.Params[pair[0]] = pair[1]
	}
	s, err := Plugin().OpenStore(t.Context(), c)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s.(*store)
}

func keyed(n int, key string) *sdk.Record {
	r := numbered(n, 20)
	r.Properties = []sdk.Property{{Scope: sdk.ParamScope, Name: paramKey, Value: key}}
	return r
}

func isRepeat(result error) bool {
	_, repeat := errors.AsType[*sdk.RepeatError](result)
	return repeat
}

// accept fails unless each record is stored or is a repeat.
func accept(t *testing.T, s *store, records ...*sdk.Record) {
	t.Helper()
	check(t, errors.Join(slices.DeleteFunc(s.Append(t.Context(), records), isRepeat)...))
}

func TestARepeatIsAcceptedAndNotStored(t *testing.T) {
	c := sdk.StoreConfig{Name: "orders", Dir: t.TempDir()}
	s := openKeyed(t, c)
	first := keyed(0, "a")
	accept(t, s, first, keyed(9, "a"), keyed(1, "b"), keyed(2, ""), keyed(3, ""), numbered(4, 20))
	var all sync.WaitGroup
	for range 50 {
		all.Go(func() {
			if err := s.Append(t.Context(), []*sdk.Record{keyed(5, "c")})[0]; err != nil && !isRepeat(err) {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if r, err := s.Find(t.Context(), "0"); err != nil || len(r.Properties) != 0 || len(first.Properties) != 1 {
		t.Errorf("stored %+v, %v, and left the caller %+v", r, err, first)
	}
	wantRange(t, drain(t, s), 0, 6)

	accept(t, s, keyed(9, "a"))
	check(t, s.Close())
	s = openKeyed(t, c)
	accept(t, s, keyed(9, "b"), keyed(6, "d"))
	wantRange(t, drain(t, s), 6, 7)
}

func TestKeysStayWithTheirRecordsInALargeBatch(t *testing.T) {
	s := openKeyed(t, sdk.StoreConfig{Name: "orders", Dir: t.TempDir()})
	var records []*sdk.Record
	for n := range 9000 {
		records = append(records, keyed(n, strconv.Itoa(n%5000)))
	}
	accept(t, s, records...)
	wantRange(t, drain(t, s), 0, 5000)
}

func TestAFullStoreAcceptsARepeatAndKeepsNoKeyOfWhatItRefuses(t *testing.T) {
	s := openKeyed(t, sdk.StoreConfig{Name: "orders", Dir: t.TempDir()}, "max.messages", "1")
	got := s.Append(t.Context(), []*sdk.Record{keyed(0, "a"), keyed(1, "b"), keyed(1, "b"), keyed(9, "a")})
	if got[0] != nil || !errors.Is(got[1], sdk.ErrFull) || !errors.Is(got[2], sdk.ErrFull) || !isRepeat(got[3]) {
		t.Fatalf("got %v", got)
	}
	accept(t, s, keyed(9, "a"))

	r := &request{window: s.window}
	r.records, r.marks = s.partition.takeMarks([]*sdk.Record{keyed(9, "a"), keyed(1, "b"), keyed(1, "")})
	check(t, s.partition.db.refuseAllButRepeats(r, sdk.ErrFull))
	if !isRepeat(r.results[0]) || !slices.Equal(r.results[1:], []error{sdk.ErrFull, sdk.ErrFull}) {
		t.Errorf("on a full disk: %v", r.results)
	}

	wantRange(t, drain(t, s), 0, 1)
	accept(t, s, keyed(1, "b"))
	wantRange(t, drain(t, s), 1, 2)
}

func TestKeysBelongToOneStoreAndADerivedOneHasNone(t *testing.T) {
	dir := t.TempDir()
	for name, want := range map[string]int{"orders": 1, "bills": 1, "orders.failed": 2} {
		s := openKeyed(t, sdk.StoreConfig{Name: name, Dir: dir, Derived: name == "orders.failed"})
		accept(t, s, keyed(0, "a"), keyed(1, "a"))
		wantRange(t, drain(t, s), 0, want)
	}
}

func TestRepeatsDoNotLengthenTheWindow(t *testing.T) {
	s := openKeyed(t, sdk.StoreConfig{Name: "orders", Dir: t.TempDir()}, paramWindow, "200")
	start := time.Now()
	eventually(t, "the key is forgotten", func() bool {
		accept(t, s, keyed(0, "a"))
		return count(t, s) == 2
	})
	if took := time.Since(start); took < 200*time.Millisecond {
		t.Errorf("forgotten after %v", took)
	}
}

func TestExpiredKeysLeaveTheDiskWithoutTrafficAndLiveOnesStay(t *testing.T) {
	need.Slow(t, "waits for a compaction")
	before := expireEvery
	t.Cleanup(func() { expireEvery = before })
	dir := t.TempDir()
	lasting := openKeyed(t, sdk.StoreConfig{Name: "bills", Dir: dir})
	accept(t, lasting, keyed(0, "a"))
	s := openKeyed(t, sdk.StoreConfig{Name: "orders", Dir: dir}, paramWindow, "3s")
	var records []*sdk.Record
	for n := range 50_000 {
		records = append(records, keyed(n, strconv.Itoa(n)))
	}
	accept(t, s, records...)
	drain(t, s)
	// Expiry starts only now: during the drain it would leave the drain's last garbage, which may stay.
	check(t, s.Close())
	check(t, lasting.Close())
	expireEvery = 0
	lasting = openKeyed(t, sdk.StoreConfig{Name: "bills", Dir: dir})
	s = openKeyed(t, sdk.StoreConfig{Name: "orders", Dir: dir}, paramWindow, "3s")
	eventually(t, "the tree is small", func() bool {
		u, err := s.partition.db.disk.survey()
		check(t, err)
		return u.total < 256<<10
	})
	accept(t, lasting, keyed(9, "a"))
	wantRange(t, drain(t, lasting), 0, 1)
}

func TestAWindowNeedsAKeyAndALength(t *testing.T) {
	for want, given := range map[sdk.Code]sdk.Params{sdk.Ignored: {paramWindow: "1h"}, sdk.Invalid: {paramKey: "//id", paramWindow: "0"}} {
		if got := Plugin().Check(given); len(got) != 1 || got[0].Code != want {
			t.Errorf("%v: got %v, want %s", given, got, want)
		}
	}
}
