package badger

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
)

const (
	paramKey      = sdk.ParamIdempotencyKey
	paramWindow   = sdk.ParamIdempotencyWindow
	defaultWindow = "24h"
)

// expireEvery is how often the marks are read through to see how many have expired.
var expireEvery = 10 * time.Minute

var idempotencyParams = []sdk.Param{
	{Name: paramKey, Type: sdk.Expression, Help: "A request whose value repeats an earlier one's is not stored again. A missing, empty or null value is no key."},
	{Name: paramWindow, Type: sdk.Duration, Default: defaultWindow, Help: "How long a key is remembered, from when its message was stored."},
}

func checkIdempotency(p sdk.Params) []sdk.Finding {
	report := func(code sdk.Code, text string) []sdk.Finding {
		return []sdk.Finding{{Param: paramWindow, Code: code, Message: fmt.Sprintf("parameter %q %s", paramWindow, text)}}
	}
	switch {
	case p[paramWindow] == "" || p[paramWindow] == defaultWindow:
	case p[paramKey] == "":
		return report(sdk.Ignored, "has no effect without "+paramKey)
	case p.Duration(paramWindow) == 0:
		return report(sdk.Invalid, "is 0: write how long a key is remembered, such as "+defaultWindow)
	}
	return nil
}

// windowOf returns 0 for a store that takes repeats, as a derived one must: it may get one message
// many times.
func windowOf(c sdk.StoreConfig) time.Duration {
	if c.Derived || c.Params[paramKey] == "" {
		return 0
	}
	return c.Params.Duration(paramWindow)
}

// mark says that an idempotency key was seen. Its value is under the engine's threshold, so it
// lives in the tree, and in no value log.
type mark struct {
	// key is the database key, or "" for a record that has no idempotency key.
	key  string
	note []byte
}

// A mark's value is the exact time, since Badger's own expiry counts in whole seconds. The version
// and the note follow, except in the marks of releases that kept no notes.
const (
	markTimeLen = 8
	markVersion = 1
)

// takeMarks returns the records without their idempotency keys, and a mark for each.
func (s *partition) takeMarks(records []*sdk.Record) ([]*sdk.Record, []mark) {
	plain := make([]*sdk.Record, len(records))
	marks := make([]mark, len(records))
	for i, r := range records {
		rest, key, note := r.CutIdempotency()
		plain[i] = rest
		if key != "" {
			hash := sha256.Sum256([]byte(key))
			marks[i] = mark{key: string(append(prefix(markKind, s.id), hash[:]...)), note: note}
		}
	}
	return plain, marks
}

// newMark is a mark that the commit in progress adds.
type newMark struct {
	mark
	window time.Duration
}

func (m newMark) entry(now time.Time) *badger.Entry {
	value := binary.BigEndian.AppendUint64(nil, uint64(now.UnixNano()))
	value = append(value, markVersion)
	return &badger.Entry{
		Key:       []byte(m.key),
		Value:     append(value, m.note...),
		ExpiresAt: uint64(now.Add(m.window).Unix() + 1),
	}
}

// decodeMark returns a time long past for a value that it cannot read, so that the message is stored.
func decodeMark(value []byte) (at time.Time, note []byte) {
	if len(value) < markTimeLen {
		return time.Time{}, nil
	}
	at = time.Unix(0, int64(binary.BigEndian.Uint64(value)))
	switch rest := value[markTimeLen:]; {
	case len(rest) == 0:
		return at, nil
	case rest[0] == markVersion:
		return at, slices.Clone(rest[1:])
	}
	return time.Time{}, nil
}

// seen returns the answer to a repeat, or nil if the key is new. It is for the writer alone, so that
// no commit comes between its answer and the next.
func (d *database) seen(m mark, window time.Duration) (repeat *sdk.RepeatError, err error) {
	// The answer promises that the first record is durable, which a damaged database cannot.
	if err := d.fault(); err != nil {
		return nil, err
	}
	err = d.view(func(txn *badger.Txn) error {
		item, err := txn.Get([]byte(m.key))
		if errors.Is(err, badger.ErrKeyNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		return item.Value(func(value []byte) error {
			at, note := decodeMark(value)
			if time.Since(at) < window {
				repeat = &sdk.RepeatError{Note: note}
			}
			return nil
		})
	})
	return repeat, err
}

// addOnce adds a record and its mark, or neither. A repeat needs no room.
func (w *writer) addOnce(c *change, r *request, record *sdk.Record, m mark, room room) error {
	first, inThisCommit := c.marked[m.key]
	if inThisCommit {
		return &sdk.RepeatError{Note: first.note}
	}
	repeat, err := w.db.seen(m, r.window)
	if err != nil {
		return err
	}
	if repeat != nil {
		return repeat
	}
	if err := w.add(c, r, record, room); err != nil {
		return err
	}
	if c.marked == nil {
		c.marked = map[string]newMark{}
	}
	c.marked[m.key] = newMark{m, r.window}
	return nil
}

// refuseAllButRepeats answers a request when nothing at all can be written.
func (d *database) refuseAllButRepeats(r *request, cause error) error {
	r.results = slices.Repeat([]error{cause}, len(r.records))
	for i, m := range r.marks {
		if m.key == "" {
			continue
		}
		repeat, err := d.seen(m, r.window)
		if err != nil {
			return errors.Join(cause, err)
		}
		if repeat != nil {
			r.results[i] = repeat
		}
	}
	return nil
}

// expire has the next compaction drop the expired marks, if they are a fair share of the tree, and
// reports whether they are. Badger drops them from any table that it compacts, but compacts only those
// that new keys fall into. So keys that never existed are deleted among them: to delete the marks
// themselves would race with the writer.
func (d *database) expire(tree int64) (bool, error) {
	const spacing = 1000 // a table holds many times more
	var expired, bytes int64
	var between [][]byte
	err := d.engine.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte{markKind}, AllVersions: true})
		defer it.Close()
		for it.Rewind(); it.Valid() && !d.stopping(); it.Next() {
			if item := it.Item(); item.ExpiresAt() > 0 && item.IsDeletedOrExpired() {
				if expired%spacing == 0 {
					between = append(between, append(item.KeyCopy(nil), 0))
				}
				expired, bytes = expired+1, bytes+item.EstimatedSize()
			}
		}
		return nil
	})
	if err != nil || bytes <= tree/4 || d.stopping() {
		return false, err
	}
	// A write can start a new log, which must not happen while a commit looks at their names.
	d.committing.Lock()
	defer d.committing.Unlock()
	batch := d.engine.NewWriteBatch()
	defer batch.Cancel()
	for _, key := range between {
		if err := batch.Delete(key); err != nil {
			return false, err
		}
	}
	return true, batch.Flush()
}
