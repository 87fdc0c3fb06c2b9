package badger

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/stores/badger/internal/rawfile"
)

// moveSummed has the writer move the live values of summed keys out of a value log. Memory has only their
// count, so they are found by reading the file. It fails with [errChecksum] if any is not found.
func (c *collector) moveSummed(file uint32) error {
	// The window has room for a whole entry that starts in its first half.
	const window = 2*partSize + 1<<16

	f, err := os.Open(filepath.Join(c.db.dir, valueLogName(file)))
	if err != nil {
		return err
	}
	defer f.Close()
	buffer := make([]byte, window)
	for offset, atEnd := 0, false; !atEnd; {
		n, err := f.ReadAt(buffer, int64(offset))
		atEnd = errors.Is(err, io.EOF)
		if err != nil && !atEnd {
			return err
		}
		// A scan skips a header's length, so the next window starts that much earlier.
		scanned := window / 2
		var moves []move
		for e := range rawfile.ScanLog(buffer[:n]) {
			if e.Offset >= window/2 && !atEnd {
				break
			}
			scanned = max(scanned, e.End)
			if isSummed(e.Key) {
				from := rawfile.Pointer{File: file, Offset: uint32(offset + e.Offset), Length: uint32(e.End - e.Offset)}
				moves = append(moves, move{key: e.Key, value: e.Value, from: from})
			}
		}
		if err := c.moveLive(moves); err != nil {
			return err
		}
		offset += scanned - rawfile.LogHeaderLen
	}

	// A commit deletes a key before it counts its value out.
	c.db.committing.Lock()
	defer c.db.committing.Unlock()
	if c.db.valueLogs.summedIn(file).values > 0 {
		return errChecksum
	}
	return nil
}

// moveLive moves those of some values that their keys still lead to.
func (c *collector) moveLive(candidates []move) error {
	live := map[uint32][]move{}
	err := c.db.view(func(txn *badger.Txn) error {
		for _, m := range candidates {
			current, err := m.isCurrent(txn)
			if err != nil {
				return err
			}
			if current {
				// The buffer is used again, and Badger may keep a key.
				m.key = bytes.Clone(m.key)
				live[partitionOf(m.key)] = append(live[partitionOf(m.key)], m)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for id, moves := range live {
		if err := c.partitions[id].submitMoves(len(moves), func(i int) (move, error) { return moves[i], nil }); err != nil {
			return err
		}
	}
	return nil
}

// storesWithSummedIn goes through the keys, since a damaged value may have lost the copy of its own.
func (c *collector) storesWithSummedIn(file uint32) (names []string) {
	txn := c.db.engine.NewTransaction(false)
	defer txn.Discard()
	hasSummed := func(kind byte, p *partition) bool {
		for e := range liveFrom(txn, prefix(kind, p.id)) {
			if place, inValueLog := e.Pointer(); inValueLog && place.File == file && isSummed(e.Key) {
				return true
			}
		}
		return false
	}
	for _, p := range c.partitions {
		if hasSummed(deferredKind, p) || hasSummed(recordKind, p) {
			names = append(names, p.shownName())
		}
	}
	return names
}

// isCurrent reports whether a summed key still leads to the value that is to move.
func (m move) isCurrent(txn *badger.Txn) (bool, error) {
	e, err := lookUp(txn, m.key)
	place, _ := e.Pointer()
	return place == m.from, err
}
