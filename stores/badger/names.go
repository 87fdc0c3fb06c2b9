package badger

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/esb/esb/stores/internal/queue"
)

// shownName gives a store whose name is not known one by which it can be opened. Format 1 kept only
// the hash of a name, so that is the lot of a store that was renamed under it.
func shownName(name string, partition uint32) string {
	if name != "" {
		return name
	}
	return fmt.Sprint("unnamed-", partition)
}

func hashName(name string) nameHash { return sha256.Sum256([]byte(name)) }

func (p *partition) shownName() string { return shownName(p.db.nameOf(p), p.id) }

func (d *database) nameOf(p *partition) string {
	d.partitionsMu.Lock()
	defer d.partitionsMu.Unlock()
	return p.name
}

// learnNames gives the partitions of format 1 their names.
func (d *database) learnNames(names []string) {
	d.partitionsMu.Lock()
	defer d.partitionsMu.Unlock()
	for _, name := range names {
		if p := d.partitions[hashName(name)]; p != nil {
			p.name = name
		}
	}
}

// partition returns the place of a store. A new one reaches the disk with its first record.
func (d *database) partition(name string) *partition {
	d.partitionsMu.Lock()
	defer d.partitionsMu.Unlock()
	if p := d.partitions[hashName(name)]; p != nil {
		p.name = name
		return p
	}
	for _, p := range d.partitions {
		if p.name == "" && shownName("", p.id) == name {
			return p
		}
	}
	return d.addPartition(contentsKey(d.lastPartition+1, hashName(name)), name, queue.Contents{})
}

func (d *database) addPartition(key []byte, name string, c queue.Contents) *partition {
	p := &partition{db: d, id: partitionOf(key), contentsKey: key, name: name, digest: contentsDigest(key, c)}
	p.queue = queue.New(p, c, d.clock)
	d.partitions[nameHash(key[prefixLen:])] = p
	d.lastPartition = max(d.lastPartition, p.id)
	return p
}

func (d *database) allPartitions() []*partition {
	d.partitionsMu.Lock()
	defer d.partitionsMu.Unlock()
	return slices.Collect(maps.Values(d.partitions))
}
