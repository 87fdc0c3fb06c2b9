package badger

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
)

// STORES has each partition's name, which the keys have only as a hash, and a recent copy of its
// contents. With that copy, salvage can tell what was queued when the keys are lost. It is one line
// of JSON, and a line with its CRC-32.
const checkpointFile = "STORES"

type checkpoint struct {
	Commit commit            `json:"commit"`
	Stores []checkpointStore `json:"stores"`
}

type checkpointStore struct {
	// Name is empty for a store of format 1 that has not been opened since.
	Name     string `json:"name,omitempty"`
	Key      []byte `json:"key"`
	Contents []byte `json:"contents"`
}

func (c checkpoint) encode() []byte {
	line, _ := json.Marshal(c) // It has only text, bytes and numbers.
	return fmt.Appendf(line, "\n%08x\n", crc32.ChecksumIEEE(line))
}

func decodeCheckpoint(data []byte) (c checkpoint, ok bool) {
	line, sum, _ := bytes.Cut(data, []byte("\n"))
	if string(sum) != fmt.Sprintf("%08x\n", crc32.ChecksumIEEE(line)) || json.Unmarshal(line, &c) != nil {
		return checkpoint{}, false
	}
	return c, true
}

// tryCheckpoint writes STORES if it is out of date. No message depends on it, so a failure is only logged.
func (d *database) tryCheckpoint() {
	d.checkpointing.Lock()
	defer d.checkpointing.Unlock()

	d.committing.Lock()
	partitions := d.allPartitions()
	slices.SortFunc(partitions, func(a, b *partition) int { return cmp.Compare(a.id, b.id) })
	c := checkpoint{Commit: d.lastCommit}
	for _, p := range partitions {
		contents := encodeContents(p.queue.Contents())
		c.Stores = append(c.Stores, checkpointStore{Name: d.nameOf(p), Key: p.contentsKey, Contents: contents})
	}
	d.committing.Unlock()

	data := c.encode()
	if !bytes.Equal(data, d.lastCheckpoint) {
		if err := replaceFile(d.dir, checkpointFile, data); err != nil {
			d.log.Warn("the Badger store could not write its list of stores", "dir", d.dir, "error", err)
			return
		}
	}
	d.lastCheckpoint = data
	for _, p := range partitions {
		p.checkpointed.Store(true)
	}
}
