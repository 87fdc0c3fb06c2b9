package rawfile

import (
	"bytes"
	"os"
	"slices"
)

// TableFile is a table that is read only when a [Merge] reaches its first key.
type TableFile struct {
	Path     string
	FirstKey []byte
}

// cursor is a place in one sorted source of entries.
type cursor struct {
	// entries are those left of the current block.
	entries   []Entry
	table     Table
	nextBlock int
	decoder   blockDecoder
}

// fill moves on to the next block if need be. It is false at the end of the source.
func (c *cursor) fill() bool {
	for len(c.entries) == 0 && c.nextBlock < c.table.Blocks() {
		c.entries = c.decoder.decode(c.table.blocks[c.nextBlock])
		c.nextBlock++
	}
	return len(c.entries) > 0
}

// Merge visits the newest entry of each key in order, deletions included. An entry is valid only during
// its visit. Only tables that overlap are in memory together, so memory does not grow with the tree.
func Merge(tables []TableFile, logged []Entry, visit func(Entry) error) error {
	waiting := slices.SortedFunc(slices.Values(tables), func(a, b TableFile) int {
		return bytes.Compare(a.FirstKey, b.FirstKey)
	})
	var open []*cursor
	if len(logged) > 0 {
		open = append(open, &cursor{entries: slices.SortedFunc(slices.Values(logged), Compare)})
	}
	var lastKey []byte
	for len(open)+len(waiting) > 0 {
		least := leastOf(open)
		if len(waiting) > 0 && (least < 0 || bytes.Compare(waiting[0].FirstKey, open[least].entries[0].Key) <= 0) {
			data, err := os.ReadFile(waiting[0].Path)
			if err != nil {
				return err
			}
			waiting = waiting[1:]
			c := &cursor{table: ReadTable(data)}
			if c.fill() {
				open = append(open, c)
			}
			continue
		}
		c := open[least]
		e := c.entries[0]
		if !bytes.Equal(e.Key, lastKey) {
			lastKey = append(lastKey[:0], e.Key...)
			if err := visit(e); err != nil {
				return err
			}
		}
		c.entries = c.entries[1:]
		if !c.fill() {
			open = slices.Delete(open, least, least+1)
		}
	}
	return nil
}

// leastOf returns the index of the cursor whose entry comes first, or -1 if there is no cursor.
func leastOf(open []*cursor) int {
	least := -1
	for i, c := range open {
		if least < 0 || compare(&c.entries[0], &open[least].entries[0]) < 0 {
			least = i
		}
	}
	return least
}
