package badger

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/stores/internal/queue"
)

// The first release ran Badger's collector, which copies a value under the same version and deletes its
// file. The tree then has two entries for one key, of which one leads nowhere.
func TestFormatOneOpensWholeAfterBadgersCollectorHasRun(t *testing.T) {
	t.Parallel()
	const records, keepEvery = 1000, 10
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, formatFile), []byte("1\n"), 0o600))
	options := badger.DefaultOptions(dir).WithLogger(nil).WithMemTableSize(memTableSize).WithValueLogFileSize(1 << 20).
		WithValueThreshold(valueThreshold).WithCompression(0).WithBlockCacheSize(0).WithCompactL0OnClose(true)
	engine, err := badger.Open(options)
	check(t, err)

	// With so many holes, the contents are in the value log too.
	contents := queue.Contents{Next: records}
	var delivered []recordKey
	check(t, engine.Update(func(txn *badger.Txn) error {
		for seq := range uint64(records) {
			r := numbered(int(seq)/keepEvery, 500)
			value, err := r.MarshalBinary()
			check(t, err)
			key := newRecordKey(7, seq, r.ID, int64(r.Size()), len(value))
			check(t, txn.Set(key, value))
			if seq%keepEvery > 0 {
				delivered = append(delivered, key)
				continue
			}
			contents.Held.Add(queue.Run{From: seq, To: seq + 1})
			contents.Bytes += int64(r.Size())
		}
		return txn.Set([]byte(ordersKey), encodeContents(contents))
	}))
	check(t, engine.Update(func(txn *badger.Txn) error {
		for _, key := range delivered {
			check(t, txn.Delete(key))
		}
		return nil
	}))
	// The collector picks a file only after a compaction has dropped its keys, and the first may spare them.
	check(t, engine.Close())
	engine, err = badger.Open(options)
	check(t, err)
	check(t, engine.Update(func(txn *badger.Txn) error { return txn.Delete(delivered[0]) }))
	check(t, engine.Close())

	engine, err = badger.Open(options)
	check(t, err)
	check(t, engine.RunValueLogGC(0.5))
	killed := crashed(t, dir)
	check(t, engine.Close())
	for _, dir := range []string{killed, dir} {
		if !isRemoved(filepath.Join(dir, valueLogName(1))) {
			t.Fatal("Badger's collector has not run")
		}
		salvaged, _ := salvage(t, dir, "orders")
		wantRange(t, drain(t, open(t, salvaged)), 0, records/keepEvery)
		wantRange(t, drain(t, open(t, dir)), 0, records/keepEvery)
	}
}
