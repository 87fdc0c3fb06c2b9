package badger

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
)

// writerFunc lets a test act in the middle of an export.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAnExportOfAnOpenStoreIsAsOfItsStart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := openKeyed(t, sdk.StoreConfig{Name: "orders", Dir: dir})
	accept(t, s, keyed(0, "a"))
	fill(t, s, 1, 20, 1<<20)
	fill(t, s, 20, 21, 2*partSize)
	fill(t, s, 21, 30, 10)

	var exported bytes.Buffer
	var done, total int64
	config := sdk.DataConfig{Dir: dir, Progress: func(d, t int64) { done, total = d, t }}
	report, err := localData{}.Export(t.Context(), config, writerFunc(func(p []byte) (int, error) {
		if exported.Len() == 0 {
			wantRange(t, drain(t, s), 0, 30)
			fill(t, s, 30, 50, 1<<20)
			r := reclaimer{db: s.partition.db}
			check(t, r.step())
		}
		return exported.Write(p)
	}))
	check(t, err)
	if want := (sdk.DataReport{Stores: []sdk.StoreReport{{Name: "orders", Messages: 30}}}); !reflect.DeepEqual(report, want) || done != 30 || total != 30 {
		t.Errorf("the report is %+v, after %d of %d", report, done, total)
	}

	restored := t.TempDir()
	check(t, localData{}.Import(t.Context(), sdk.DataConfig{Dir: restored}, &exported))
	s = openKeyed(t, sdk.StoreConfig{Name: "orders", Dir: restored})
	if err := s.Append(t.Context(), []*sdk.Record{keyed(99, "a")})[0]; !errors.As(err, new(*sdk.RepeatError)) {
		t.Errorf("a repeat gives %v", err)
	}
	fill(t, s, 30, 31, 10)
	wantRange(t, drain(t, s), 0, 31)
}

func TestAnExportNamesADamagedMessage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	fill(t, s, 0, 5, 1000)
	overwrite(t, dir, "*.vlog", []byte("<3>"), []byte("rot"))
	want := sdk.DataReport{
		Stores: []sdk.StoreReport{{Name: "orders", Messages: 4, Lost: 1, LostIDs: []string{"3"}}},
		Damage: []sdk.Damage{{File: "000002.vlog", Problem: failsChecksum}},
	}
	for _, state := range []string{"open", "closed"} {
		got, err := localData{}.Export(t.Context(), sdk.DataConfig{Dir: dir}, nil)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", state, got, err)
		}
		check(t, s.Close())
	}
}

func TestAMessageThatSalvageLostIsNoRepeatWhenItIsSentAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	lost := numbered(0, 1000).WithIdempotency("a", nil)
	orders := openKeyed(t, sdk.StoreConfig{Name: "orders", Dir: dir})
	whole := openKeyed(t, sdk.StoreConfig{Name: "whole", Dir: dir})
	accept(t, orders, lost)
	accept(t, whole, keyed(1, "a"))
	check(t, errors.Join(orders.Close(), whole.Close()))
	overwrite(t, dir, "*.vlog", []byte("<0>"), []byte("rot"))

	salvaged, _ := salvage(t, dir)
	orders = openKeyed(t, sdk.StoreConfig{Name: "orders", Dir: salvaged})
	check(t, orders.Append(t.Context(), []*sdk.Record{lost})[0])
	wantRange(t, drain(t, orders), 0, 1)
	whole = openKeyed(t, sdk.StoreConfig{Name: "whole", Dir: salvaged})
	if err := whole.Append(t.Context(), []*sdk.Record{keyed(1, "a")})[0]; !isRepeat(err) {
		t.Errorf("in a store that lost nothing, a repeat gives %v", err)
	}
}

// exportOne is an export of format 1: the store "orders" with the record 5.
const exportOne = "esb badger export 1\n" +
	"\x17\x09\x00m\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00\x05\x84\xb1\x2b\xae\x00\x00\x00\x04\x01\x00\x01\x0a\x015\x42\x03<5>" +
	"\x05\x06\x00n\x00\x00\x00\x07orders" +
	"\x25\x04\x00" + ordersKey + "\x09\x04\x05\x01" +
	"\x00\x00\x00"

const ordersKey = "s\x00\x00\x00\x07\x1c\x16\x8a\xdb\x00\xd2\x08\xe4\x2f\x93\x31\x45\x29\xf1\xfa\x9c\x04\x27\xeb\x63\x23\x3c\xed\xa9\x5a\x5d\xb5\x2b\x70\x12\xa7\x19"

// formatOne returns a directory as the first release wrote it, with what [exportOne] has.
func formatOne(t *testing.T) string {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, formatFile), []byte("1\n"), 0o600))
	edit(t, dir, func(txn *badger.Txn) error {
		return errors.Join(
			txn.Set([]byte(ordersKey), []byte("\x09\x04\x05\x01")),
			txn.Set([]byte("m\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00\x05\x84\xb1\x2b\xae\x00\x00\x00\x04\x01\x00"), []byte("\x01\x0a\x015\x42\x03<5>")),
		)
	})
	return dir
}

func TestTheExportFormatIsPinned(t *testing.T) {
	t.Parallel()
	dir := formatOne(t)
	before := snapshot(t, dir)
	var exported bytes.Buffer
	_, err := localData{}.Export(t.Context(), sdk.DataConfig{Dir: dir, Names: []string{"orders"}}, &exported)
	if err != nil || exported.String() != strings.Replace(exportOne, "export 1", "export 2", 1) || !maps.Equal(before, snapshot(t, dir)) {
		t.Errorf("got %q, %v", exported.String(), err)
	}
	restored := t.TempDir()
	check(t, localData{}.Import(t.Context(), sdk.DataConfig{Dir: restored}, strings.NewReader(exportOne)))
	wantRange(t, drain(t, open(t, restored)), 5, 6)
}

func TestImportRefusesWhatIsNotWhole(t *testing.T) {
	t.Parallel()
	for says, export := range map[string]string{
		"cut short":   exportOne[:len(exportOne)-3],
		"newer esb":   strings.Replace(exportOne, "export 1", "export 3", 1),
		"is damaged":  "PK\n",
		"cannot give": "esb badger export 1\n\x25\x04\x00" + ordersKey + "\x09\x04\x05\x01\x00\x00\x00",
	} {
		err := localData{}.Import(t.Context(), sdk.DataConfig{Dir: t.TempDir()}, strings.NewReader(export))
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v; want an error that says %q", err, says)
		}
	}
	if err := (localData{}).Import(t.Context(), sdk.DataConfig{Dir: formatOne(t)}, strings.NewReader(exportOne)); err == nil {
		t.Error("a directory that is not empty was written to")
	}
}

func TestAStoreThatFormatOneHasNoNameForCanBeListedAndOpened(t *testing.T) {
	t.Parallel()
	dir := formatOne(t)
	wantListed := func(name string) {
		t.Helper()
		got, err := localData{}.Stores(t.Context(), sdk.DataConfig{Dir: dir})
		if err != nil || !reflect.DeepEqual(got, []sdk.StoreReport{{Name: name, Messages: 1}}) {
			t.Errorf("listed %+v, %v; want %s", got, err, name)
		}
	}
	wantListed("unnamed-7")
	for _, name := range []string{"unnamed-7", "orders"} {
		s, err := tryOpen(dir, name)
		check(t, err)
		if count(t, s) != 1 {
			t.Errorf("%s holds %d records", name, count(t, s))
		}
		check(t, s.Close())
		wantListed(name)
	}
}

func TestAnUpgradeThatIsCutOffAtAnyStepStartsOver(t *testing.T) {
	t.Parallel()
	steps := [][2]string{
		{confirmedFile + ".new", "\x03"},
		{confirmedFile, string(encodeConfirmed(0))},
		{formatFile + ".new", ""},
		{formatFile, "3\n"},
		{"000009.vlog", ""},
	}
	for done := range steps {
		dir := formatOne(t)
		for _, step := range steps[:done+1] {
			check(t, os.WriteFile(filepath.Join(dir, step[0]), []byte(step[1]), 0o600))
		}
		s := open(t, dir)
		fill(t, s, 6, 7, 10)
		check(t, s.Close())
		wantRange(t, drain(t, open(t, dir)), 5, 7)
	}
}

func TestTheFilesArePinned(t *testing.T) {
	t.Parallel()
	dir := formatOne(t)
	s := open(t, dir)
	fill(t, s, 6, 7, 3)
	check(t, s.partition.db.view(func(txn *badger.Txn) error {
		item, err := txn.Get([]byte("t"))
		check(t, err)
		if value, _ := item.ValueCopy(nil); string(value) != "\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\xfb\xbf\x1a\x8f" {
			t.Errorf("the last commit is %q", value)
		}
		return nil
	}))
	check(t, s.Close())
	for name, want := range map[string]string{
		formatFile:    "3\n",
		confirmedFile: "\x03\x00\x00\x00\x00\x00\x00\x00\x01\xa8\x83\x18\xfd",
		checkpointFile: `{"commit":{"number":1,"digest":4223605391},"stores":[{"name":"orders",` +
			`"key":"cwAAAAccForbANII5C+TMUUp8fqcBCfrYyM87alaXbUrcBKnGQ==","contents":"CggFAQMB"}]}` + "\n533d5fb2\n",
	} {
		if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
			t.Errorf("%s is %q", name, got)
		}
	}
}

func FuzzExport(f *testing.F) {
	f.Add([]byte(exportOne))
	f.Add([]byte(exportTwo))
	f.Fuzz(func(t *testing.T, data []byte) {
		var keys [][]byte
		err := readExport(bytes.NewReader(data), func(e *badger.Entry) error {
			keys = append(keys, e.Key)
			return nil
		})
		if errors.Is(err, io.EOF) || slices.ContainsFunc(keys, func(key []byte) bool { return !bytes.Contains(data, key) }) {
			t.Errorf("got the keys %q, and %v", keys, err)
		}
	})
}
