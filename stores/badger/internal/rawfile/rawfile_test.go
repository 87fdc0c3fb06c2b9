package rawfile

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openBadger(t testing.TB, dir string) *badger.DB {
	db, err := badger.Open(badger.DefaultOptions(dir).WithLogger(nil).WithMemTableSize(1 << 20).WithValueLogFileSize(1 << 20).
		WithValueThreshold(128).WithCompression(options.None).WithBlockCacheSize(0))
	check(t, err)
	return db
}

// write commits transactions of five changes each, and notes them in want.
func write(t testing.TB, db *badger.DB, random *rand.Rand, transactions int, want map[string]string) {
	for range transactions {
		check(t, db.Update(func(txn *badger.Txn) error {
			for range 5 {
				key := fmt.Sprintf("key %04d", random.IntN(1500))
				if random.IntN(5) == 0 {
					delete(want, key)
					check(t, txn.Delete([]byte(key)))
					continue
				}
				want[key] = string(bytes.Repeat(fmt.Append(nil, random.Uint32()), 1+random.IntN(20)))
				check(t, txn.Set([]byte(key), []byte(want[key])))
			}
			return nil
		}))
	}
}

func read(t testing.TB, dir, pattern string) (paths []string, contents [][]byte) {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	check(t, err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		check(t, err)
		contents = append(contents, data)
	}
	return paths, contents
}

func valueOf(t testing.TB, dir string, e Entry) string {
	place, inValueLog := e.Pointer()
	if !inValueLog {
		return string(e.Value)
	}
	f, err := os.Open(filepath.Join(dir, fmt.Sprintf("%06d.vlog", place.File)))
	check(t, err)
	defer f.Close()
	data := make([]byte, place.Length)
	_, err = f.ReadAt(data, int64(place.Offset))
	check(t, err)
	value, intact := ValueOf(e.Key, data)
	if !intact {
		t.Fatalf("the value of %q is not intact", e.Key)
	}
	return string(value)
}

func TestFilesAndItemsGiveWhatBadgerWasGiven(t *testing.T) {
	dir, random, want := t.TempDir(), rand.New(rand.NewPCG(1, 2)), map[string]string{}
	for range 3 {
		db := openBadger(t, dir)
		write(t, db, random, 200, want)
		check(t, db.Close())
	}
	db := openBadger(t, dir)
	defer db.Close()
	write(t, db, random, 200, want)

	var tables []TableFile
	paths, contents := read(t, dir, "*.sst")
	for i, path := range paths {
		tables = append(tables, TableFile{Path: path, FirstKey: ReadTable(contents[i]).Entries(0)[0].Key})
	}
	_, logs := read(t, dir, "*.mem")
	got := map[string]string{}
	check(t, Merge(tables, ReadWriteAheadLog(logs[0]).Replayed, func(e Entry) error {
		if !e.Deleted() {
			got[string(e.Key)] = valueOf(t, dir, e)
		}
		return nil
	}))
	if len(tables) != 3 || !maps.Equal(got, want) {
		t.Errorf("%d tables and a log give %d keys, which are not the %d that were written", len(tables), len(got), len(want))
	}

	check(t, db.View(func(txn *badger.Txn) error {
		for key, value := range want {
			item, err := txn.Get([]byte(key))
			check(t, err)
			if valueOf(t, dir, EntryOf(item)) != value {
				t.Fatalf("the item of %q leads to another value", key)
			}
		}
		return nil
	}))
}

// samples returns a table, a write-ahead log of twenty transactions, and a value log, without trailing zeros.
func samples(t testing.TB) (table, log, values []byte) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(3, 4))
	db := openBadger(t, dir)
	write(t, db, random, 20, map[string]string{})
	_, logs := read(t, dir, "*.mem")
	_, valueLogs := read(t, dir, "*.vlog")
	write(t, db, random, 40, map[string]string{})
	check(t, db.Close())
	_, tables := read(t, dir, "*.sst")
	written := func(data []byte) []byte {
		entries := slices.Collect(ScanLog(data))
		return data[:entries[len(entries)-1].End]
	}
	return tables[0], written(logs[0]), written(valueLogs[0])
}

func flipped(data []byte, at int) []byte {
	data = bytes.Clone(data)
	data[at] ^= 1 << (at % 8)
	return data
}

func TestADamagedTableLosesOnlyTheBlocksThatAreTouched(t *testing.T) {
	data, _, _ := samples(t)
	whole := ReadTable(data)
	if whole.Damaged || whole.Blocks() < 3 {
		t.Fatalf("the table has %d blocks, and damage: %v", whole.Blocks(), whole.Damaged)
	}
	for at := 0; at < len(data); at += 1 + (len(data)-at)/100 {
		for _, damaged := range [][]byte{flipped(data, at), data[:at]} {
			got := ReadTable(damaged)
			var want [][]byte
			for _, block := range whole.blocks {
				start := bytes.Index(data, block)
				end := start + len(block) + 1
				for !looksLikeBlockEnd(data[:end]) {
					end++
				}
				if end <= len(damaged) && bytes.Equal(damaged[start:end], data[start:end]) {
					want = append(want, block)
				}
			}
			if !got.Damaged || !slices.EqualFunc(got.blocks, want, bytes.Equal) {
				t.Fatalf("at byte %d of %d: %d blocks, want %d; damage found: %v", at, len(damaged), got.Blocks(), len(want), got.Damaged)
			}
		}
	}
}

func TestADamagedLogLosesOnlyTheEntryThatIsTouched(t *testing.T) {
	_, _, data := samples(t)
	whole := slices.Collect(ScanLog(data))
	for _, e := range whole[:8] {
		for bit := e.Offset * 8; bit < e.End*8; bit++ {
			damaged := bytes.Clone(data)
			damaged[bit/8] ^= 1 << (bit % 8)
			if got := slices.Collect(ScanLog(damaged)); len(got) != len(whole)-1 {
				t.Fatalf("bit %d: %d of %d entries", bit, len(got), len(whole))
			}
			if value, intact := ValueOf(e.Key, damaged[e.Offset:e.End]); intact || len(value) != len(e.Value) {
				t.Fatalf("bit %d: a value of %d bytes, want %d; intact: %v", bit, len(value), len(e.Value), intact)
			}
		}
	}
}

func TestALogInsideADamagedValueIsNotTakenForEntries(t *testing.T) {
	_, _, inner := samples(t)
	dir := t.TempDir()
	db := openBadger(t, dir)
	for _, key := range []string{"holds a log", "next"} {
		check(t, db.Update(func(txn *badger.Txn) error { return txn.Set([]byte(key), inner) }))
	}
	check(t, db.Close())
	_, logs := read(t, dir, "*.vlog")
	got := slices.Collect(ScanLog(flipped(logs[0], LogHeaderLen+30)))
	if len(got) != 1 || string(got[0].Key) != "next" {
		t.Errorf("%d entries were found", len(got))
	}
}

func TestOnlyTheLastTransactionCanBeTorn(t *testing.T) {
	_, data, _ := samples(t)
	var ends []int
	for e := range ScanLog(data) {
		if e.flags&flagEndTransaction != 0 {
			ends = append(ends, e.End)
		}
	}
	lastStart := ends[len(ends)-2]
	for at := LogHeaderLen; at < len(data); at += 7 {
		got := ReadWriteAheadLog(flipped(data, at))
		if got.DropsConfirmed != (at < lastStart) || got.End > at || got.End != LogHeaderLen && !slices.Contains(ends, got.End) {
			t.Fatalf("byte %d, where the last transaction starts at %d: replayed to %d; confirmed writes dropped: %v", at, lastStart, got.End, got.DropsConfirmed)
		}
		if ReadWriteAheadLog(data[:at]).DropsConfirmed {
			t.Fatalf("a log that ends at byte %d is taken for damaged", at)
		}
	}
}

func FuzzFiles(f *testing.F) {
	table, log, values := samples(f)
	f.Add(table)
	f.Add(ReadTable(table).blocks[0])
	f.Add(log)
	f.Add(values[:1000])
	f.Fuzz(func(t *testing.T, data []byte) {
		ReadWriteAheadLog(data)
		ValueOf([]byte("key"), data)
		entries := new(blockDecoder).decode(data)
		for table, i := ReadTable(data), 0; i < table.Blocks(); i++ {
			entries = append(entries, table.Entries(i)...)
		}
		for e := range ScanLog(data) {
			entries = append(entries, e.Entry)
		}
		if slices.ContainsFunc(entries, func(e Entry) bool { return len(e.Key) == 0 }) {
			t.Error("an entry has no key")
		}
	})
}
