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
	paramKey      = "idempotency.key"
	paramWindow   = "idempotency.window"
	defaultWindow = "24h"
)

// expireEvery is how often the marks are read through to see how many have expired.
var expireEvery = 10 * time.Minute

var idempotencyParams = []sdk.Param{
	{Name: paramKey, Type: sdk.Expression, Help: "A message whose value repeats an earlier one's is accepted and not stored again. An empty value is no key."},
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

// mark is the database key that says that an idempotency key was seen. Its value is so small that
// it lives in the tree, out of the reach of garbage collection.
type mark string

// takeMarks returns the records without their idempotency keys, and for each its mark or "".
func (s *shelf) takeMarks(records []*sdk.Record) ([]*sdk.Record, []mark) {
	records, marks := slices.Clone(records), make([]mark, len(records))
	for i, r := range records {
		at := slices.IndexFunc(r.Properties, func(p sdk.Property) bool { return p.Scope == sdk.ParamScope && p.Name == paramKey })
		if at < 0 {
			continue
		}
		if key := r.Properties[at].Value; key != "" {
			hash := sha256.Sum256([]byte(key))
			marks[i] = mark(append(prefix(markKind, s.id), hash[:]...))
		}
		bare := *r
		bare.Properties = slices.Concat(r.Properties[:at], r.Properties[at+1:])
		records[i] = &bare
	}
	return records, marks
}

// entry has the exact time as its value, since Badger's own expiry counts in whole seconds.
func (m mark) entry(now time.Time, window time.Duration) *badger.Entry {
	return &badger.Entry{
		Key:       []byte(m),
		Value:     binary.BigEndian.AppendUint64(nil, uint64(now.UnixNano())),
		ExpiresAt: uint64(now.Add(window).Unix() + 1),
	}
}

// seen is for the writer alone, so that no commit comes between its answer and the next.
func (d *database) seen(m mark, window time.Duration) (seen bool, err error) {
	err = d.view(func(txn *badger.Txn) error {
		item, err := txn.Get([]byte(m))
		if errors.Is(err, badger.ErrKeyNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		return item.Value(func(at []byte) error {
			seen = len(at) == 8 && time.Since(time.Unix(0, int64(binary.BigEndian.Uint64(at)))) < window
			return nil
		})
	})
	return seen, err
}

// addOnce adds a record and its mark, or neither. A repeat needs no room.
func (w *writer) addOnce(c *change, r *request, record *sdk.Record, m mark, room room) error {
	if c.marked[m] > 0 {
		return nil
	}
	if seen, err := w.db.seen(m, r.window); seen || err != nil {
		return err
	}
	if err := w.add(c, r, record, room); err != nil {
		return err
	}
	if c.marked == nil {
		c.marked = map[mark]time.Duration{}
	}
	c.marked[m] = r.window
	return nil
}

// refuseAllButRepeats answers a request when nothing at all can be written.
func (d *database) refuseAllButRepeats(r *request, cause error) error {
	r.results = slices.Repeat([]error{cause}, len(r.records))
	for i, m := range r.marks {
		if m == "" {
			continue
		}
		if seen, err := d.seen(m, r.window); err != nil {
			return errors.Join(cause, err)
		} else if seen {
			r.results[i] = nil
		}
	}
	return nil
}

// expire takes expired marks off the disk, if they are a fair share of the tree. Badger drops them
// from any table that it compacts, but compacts only those that new keys fall into. So keys that
// never existed are deleted among them: to delete the marks themselves would race with the writer.
func (d *database) expire(tree int64) error {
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
		return err
	}
	batch := d.engine.NewWriteBatch()
	defer batch.Cancel()
	for _, key := range between {
		if err := batch.Delete(key); err != nil {
			return err
		}
	}
	if err := batch.Flush(); err != nil {
		return err
	}
	return d.tidy(true)
}
