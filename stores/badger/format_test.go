package badger

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/queue"
)

const (
	// The store number, and then sequence numbers.
	storeSeven = "\x00\x00\x00\x07"
	seqOne     = storeSeven + "\x00\x00\x00\x00\x00\x00\x00\x01"
	seqTwo     = storeSeven + "\x00\x00\x00\x00\x00\x00\x00\x02"
	seqFive    = storeSeven + "\x00\x00\x00\x00\x00\x00\x00\x05"

	groupK       = "\x82\x54\xc3\x29\xa9\x28\x50\xf6\xd5\x39\xdd\x37\x6f\x48\x16\xee"
	recordOneKey = "d" + seqOne + "\x83\xdc\xef\xb7\x00\x00\x00\x04" + groupK + "\x01\x00"
	recordTwoKey = "d" + seqTwo + "\x1a\xd5\xbe\x0d\x00\x00\x00\x04" + groupK + "\x01\x00"
	recordFive   = "m" + seqFive + "\x84\xb1\x2b\xae\x00\x00\x00\x04\x01\x00"
	// The store's clock showed 1 when the wall clock showed the start of 2020.
	pinnedClock = "\x00\x00\x00\x00\x00\x00\x00\x01\x00\x05\x9b\x08\xc1\xfa\x00\x00"
)

// exportTwo is an export of format 2: the store "orders" with the deferred records 1 and 2 of the key "k",
// and the queued record 5. Records 1 and 5 have attempts.
const exportTwo = "esb badger export 2\n" +
	"\x27\x09\x00" + recordOneKey + "\x01\x0a\x011\x42\x03<1>" +
	"\x0d\x03\x00d" + seqOne + "two" +
	"\x27\x09\x00" + recordTwoKey + "\x01\x0a\x012\x42\x03<2>" +
	"\x0d\x13\x00e" + seqOne + "\x09\x00\x02" + groupK +
	"\x0d\x13\x00e" + seqTwo + "\x03\x01\x00" + groupK +
	"\x17\x09\x00" + recordFive + "\x01\x0a\x015\x42\x03<5>" +
	"\x0d\x03\x00m" + seqFive + "one" +
	"\x01\x10\x00c" + pinnedClock +
	"\x05\x06\x00n" + storeSeven + "orders" +
	"\x25\x09\x00" + ordersKey + "\x09\x28\x05\x01\x02\x02\x00\x00\x00" +
	"\x00\x00\x00"

func TestTheKeysAndTheExportOfDeferredRecordsArePinned(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, localData{}.Import(t.Context(), sdk.DataConfig{Dir: dir}, strings.NewReader(exportTwo)))
	var exported bytes.Buffer
	_, err := localData{}.Export(t.Context(), sdk.DataConfig{Dir: dir}, &exported)
	if err != nil || exported.String() != exportTwo {
		t.Errorf("the export is %q: %v", exported.String(), err)
	}

	s := open(t, dir)
	want := [][2]string{
		{"d" + seqOne, "two"},
		{recordOneKey, "\x01\x0a\x011\x42\x03<1>"},
		{recordTwoKey, "\x01\x0a\x012\x42\x03<2>"},
		{"e" + seqOne, "\x09\x00\x02" + groupK},
		{"e" + seqTwo, "\x03\x01\x00" + groupK},
		{"f" + storeSeven + "\x00\x00\x00\x00\x00\x00\x00\x09\x00\x00\x00\x00\x00\x00\x00\x01", ""},
		{"g" + storeSeven + groupK, "\x02"},
		{"m" + seqFive, "one"},
		{recordFive, "\x01\x0a\x015\x42\x03<5>"},
		{ordersKey, "\x09\x28\x05\x01\x02\x02\xfa\x81\xb8\x93\x05\x91\xbf\xf7\x83\x09\x9f\x8b\x9a\xb7\x01"},
		{"t", "\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x32\xe5\x76\x4d" + pinnedClock},
	}
	if got := liveKeys(t, s, "defgmst"); !reflect.DeepEqual(got, want) {
		t.Errorf("the keys are %+q", got)
	}
	depth, err := s.Count(t.Context())
	check(t, err)
	has, err := s.HasDeferred(t.Context(), []string{"k"})
	check(t, err)
	if !has[0] || depth.NextDue.Sub(time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)).Abs() > time.Second {
		t.Errorf("the key is there: %v; the depth is %+v", has, depth)
	}
}

func TestTheValueOfAnUnreadableDeferredRecordIsPinned(t *testing.T) {
	value, err := encodeDeferred(queue.Entry{Record: numbered(1, 3), Unreadable: errors.New("why")})
	if err != nil || string(value) != "\x00\x03why\x01\x0a\x011\x42\x03<1>" {
		t.Errorf("it is %q: %v", value, err)
	}
}

// formatTwo returns a directory as format 2 has it, with the records 5 and 6.
func formatTwo(t *testing.T) string {
	dir := formatOne(t)
	edit(t, dir, func(txn *badger.Txn) error {
		return errors.Join(
			txn.Set([]byte(ordersKey), []byte("\x0a\x08\x05\x01\x03\x01")),
			txn.Set(newRecordKey(7, 9, "6", 4, 9), []byte("\x01\x0a\x016\x42\x03<6>")),
			txn.Set([]byte("t"), []byte("\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\xfb\xbf\x1a\x8f")),
		)
	})
	check(t, os.WriteFile(filepath.Join(dir, formatFile), []byte("2\n"), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, confirmedFile), []byte("\x02\x00\x00\x00\x00\x00\x00\x00\x01\xbf\xf8\f\xbe"), 0o600))
	return dir
}

func TestFormatTwoIsUpgradedAndStillKnowsWhatWasConfirmed(t *testing.T) {
	t.Parallel()
	for _, cutOff := range []bool{false, true} {
		dir := formatTwo(t)
		if cutOff {
			check(t, os.WriteFile(filepath.Join(dir, confirmedFile), encodeConfirmed(1), 0o600))
		}
		s := open(t, dir)
		for name, want := range map[string]string{formatFile: "3\n", confirmedFile: string(encodeConfirmed(1))} {
			if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
				t.Errorf("%s is %q", name, got)
			}
		}
		c := consume(t, s)
		deferAll(t, c, receive(t, c, 2), "one", sdk.Wait{Key: "k"})
		check(t, s.Close())
		wantRange(t, drainDue(t, open(t, dir)), 5, 7)
	}
}

func FuzzDeferredValues(f *testing.F) {
	f.Add([]byte("\x09\x00\x02" + groupK))
	f.Add([]byte("\x00\x03why\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		place := decodePlace(data)
		if again := decodePlace(encodePlace(place)); again != place {
			t.Errorf("%+v came back as %+v", place, again)
		}
		if record, _ := cutUnreadable(data); !bytes.HasSuffix(data, record) {
			t.Errorf("%q is no end of %q", record, data)
		}
	})
}
