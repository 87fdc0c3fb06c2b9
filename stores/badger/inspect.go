package badger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger/internal/rawfile"
	"github.com/esb/esb/stores/internal/queue"
)

// inspection is what a closed database's files hold, found without changing any. With no damage,
// Badger's repairs at opening drop only what was never confirmed, every queued record has its keys,
// and its value log is long enough. The values themselves are checked when they are read.
type inspection struct {
	dir    string
	files  listing
	format int // 0 for a new directory
	damage damageList

	// tree is what Badger would open. If that has lost anything, treeIsDamaged is set, and it is all
	// that can be read of any file.
	tree          tree
	treeIsDamaged bool

	// confirmed is the number in CONFIRMED.
	confirmed  uint64
	lastCommit commit
	queues     map[uint32]*savedQueue
	// exact says that the queues are as the last confirmed commit left them.
	exact     bool
	valueLogs *valueLogs
}

// savedQueue is a partition as it is on disk.
type savedQueue struct {
	key      []byte // of its contents
	name     string // empty if it is not known
	contents queue.Contents
	// version is Badger's, of the entry that gave the contents. It is 0 if none did.
	version uint64
}

func (q *savedQueue) shownName() string { return shownName(q.name, partitionOf(q.key)) }

// isOlderThan is for the contents in STORES, which have no version. It relies on this: a section's next
// number only grows, and until it does, it only loses records.
func (q *savedQueue) isOlderThan(c queue.Contents) bool {
	return cmp.Or(
		cmp.Compare(q.contents.Next, c.Next), cmp.Compare(c.Messages, q.contents.Messages),
		cmp.Compare(q.contents.LastDeferred, c.LastDeferred), cmp.Compare(c.Deferred, q.contents.Deferred),
	) < 0
}

// inspect takes a directory that the caller has locked, and names that its stores may have.
func inspect(ctx context.Context, dir string, names []string) (*inspection, error) {
	files, err := listFiles(dir)
	if err != nil {
		return nil, err
	}
	in := &inspection{dir: dir, files: files, queues: map[uint32]*savedQueue{}, valueLogs: newValueLogs()}
	confirmed, err := in.readMarkers()
	if err != nil {
		return nil, err
	}
	in.confirmed = confirmed.number
	saved, err := in.readCheckpoint()
	if err != nil {
		return nil, err
	}
	if err := in.checkValueLogHeaders(); err != nil {
		return nil, err
	}

	before := len(in.damage.all)
	spare, err := in.readTree(ctx, confirmed.number)
	if err != nil {
		return nil, err
	}
	if err := in.loadQueues(in.tree); err != nil {
		return nil, err
	}
	if len(in.damage.all) == before && in.digest() != in.lastCommit.Digest {
		in.report("*"+tableSuffix, "cannot give the list of a store's messages")
	}
	in.treeIsDamaged = len(in.damage.all) > before || confirmed.lost
	in.exact = !in.treeIsDamaged
	if in.treeIsDamaged {
		if err := in.recoverQueues(spare, saved); err != nil {
			return nil, err
		}
		in.exact = in.lastCommit.Number >= max(confirmed.number, 1) && in.digest() == in.lastCommit.Digest
	}
	in.nameQueues(saved, names)
	if in.treeIsDamaged {
		return in, nil
	}
	return in, in.checkRecords(ctx)
}

func (in *inspection) report(file, problem string) {
	in.damage.add(sdk.Damage{File: file, Problem: problem})
}

// reportError reports a file that is missing or cannot be read. It returns any other error.
func (in *inspection) reportError(file string, err error) error {
	damage, isDamage := damageOf(file, err)
	if !isDamage {
		return err
	}
	in.report(damage.File, damage.Problem)
	return nil
}

// readFile returns nil for a file that it has reported.
func (in *inspection) readFile(name string) ([]byte, error) {
	data, err := os.ReadFile(filepath.Join(in.dir, name))
	if err != nil {
		return nil, in.reportError(name, err)
	}
	return data, nil
}

func (in *inspection) lacks(name string) bool { return isRemoved(filepath.Join(in.dir, name)) }

// confirmation is what CONFIRMED says.
type confirmation struct {
	format int // 0 without an intact file
	number uint64
	// lost is set if the file should be there, and is not or is damaged.
	lost bool
}

// readMarkers reads FORMAT and CONFIRMED. It fails for a directory of a later release.
func (in *inspection) readMarkers() (c confirmation, err error) {
	if !in.lacks(confirmedFile) {
		data, err := in.readFile(confirmedFile)
		if err != nil {
			return c, err
		}
		var intact bool
		c.format, c.number, intact = decodeConfirmed(data)
		c.lost = !intact
		if c.lost {
			in.report(confirmedFile, failsChecksum)
		}
	}
	isNew := c.number == 0 && in.files.isEmpty() && in.lacks(manifestFile) && in.lacks(checkpointFile)
	if isNew && in.lacks(formatFile) {
		return c, nil
	}
	text, err := in.readFile(formatFile)
	if err != nil {
		return c, err
	}
	in.format, err = strconv.Atoi(strings.TrimSpace(string(text)))
	newer := fmt.Sprintf("says format %d, and this release reads up to %d", max(in.format, c.format), formatVersion)
	switch {
	case c.format > formatVersion || in.format > formatVersion && c.format == 0:
		return c, fmt.Errorf("its data %s; use the newer esb that wrote it", newer)
	case in.format > formatVersion:
		in.report(formatFile, newer+", but the other files do not agree (if it is newer, run the release that wrote it)")
	case text != nil && (err != nil || in.format < 1):
		in.report(formatFile, "does not hold a format version")
	case in.format > 1 && in.lacks(confirmedFile):
		in.report(confirmedFile, isMissing)
		c.lost = true
	}
	return c, nil
}

// readCheckpoint reads STORES, which a directory need not have.
func (in *inspection) readCheckpoint() (checkpoint, error) {
	if in.lacks(checkpointFile) {
		return checkpoint{}, nil
	}
	data, err := in.readFile(checkpointFile)
	saved, intact := decodeCheckpoint(data)
	if data != nil && !intact {
		in.report(checkpointFile, failsChecksum+" (it holds no message, and esb starts if you delete it)")
	}
	return saved, err
}

func (in *inspection) checkValueLogHeaders() error {
	for _, number := range in.files.valueLogs.oldestFirst() {
		name := valueLogName(number)
		header, err := readStart(filepath.Join(in.dir, name), rawfile.LogHeaderLen)
		if err := in.reportError(name, err); err != nil {
			return err
		}
		if rawfile.LogHeaderIsDamaged(header) {
			in.report(name, headerIsDamaged)
		}
	}
	return nil
}

// loadQueues takes from a tree the contents that are newer than those known.
func (in *inspection) loadQueues(t tree) error {
	values := valueReader{dir: in.dir}
	defer values.close()
	for _, key := range slices.Sorted(maps.Keys(t.latest)) {
		e := t.latest[key]
		if !isContentsKey(e.Key) || e.Deleted() {
			continue
		}
		value, err := values.read(e)
		if err != nil {
			if err := in.reportError(fileOf(e), err); err != nil {
				return err
			}
			in.addQueue(savedQueue{key: e.Key})
			continue
		}
		if contents, ok := decodeContents(value); ok {
			in.addQueue(savedQueue{key: e.Key, contents: contents, version: e.Version})
		} else {
			in.report("*"+tableSuffix, "has a list of a store's messages that makes no sense")
			in.addQueue(savedQueue{key: e.Key})
		}
		if place, inValueLog := e.Pointer(); inValueLog {
			in.valueLogs.contentsIn[partitionOf(e.Key)] = place.File
		}
	}
	return nil
}

func (in *inspection) addQueue(q savedQueue) {
	known := in.queues[partitionOf(q.key)]
	if known == nil || known.version < q.version {
		in.queues[partitionOf(q.key)] = &q
	}
}

// digest is 0 before the first commit of format 2, as the last commit's then is.
func (in *inspection) digest() (sum uint64) {
	if in.lastCommit.Number == 0 {
		return 0
	}
	for _, q := range in.queues {
		sum += contentsDigest(q.key, q.contents)
	}
	return sum
}

// recoverQueues adds what Badger would not look at, and the copy in STORES.
func (in *inspection) recoverQueues(spare tree, saved checkpoint) error {
	if err := in.loadQueues(spare); err != nil {
		return err
	}
	in.tree.add(spare)
	for _, s := range saved.Stores {
		contents, ok := decodeContents(s.Contents)
		if !ok || !isContentsKey(s.Key) {
			continue
		}
		if known := in.queues[partitionOf(s.Key)]; known == nil || known.isOlderThan(contents) {
			in.queues[partitionOf(s.Key)] = &savedQueue{key: s.Key, contents: contents}
		}
	}
	in.lastCommit = in.tree.lastCommit()
	if saved.Commit.Number > in.lastCommit.Number {
		in.lastCommit = saved.Commit
	}
	return nil
}

func (in *inspection) nameQueues(saved checkpoint, names []string) {
	byHash := map[nameHash]string{}
	for _, name := range names {
		byHash[hashName(name)] = name
	}
	for _, s := range saved.Stores {
		byHash[hashName(s.Name)] = s.Name
	}
	for _, q := range in.queues {
		q.name = byHash[nameHash(q.key[prefixLen:])]
	}
}

// checkRecords goes through the keys of all records, and notes which value logs they need.
func (in *inspection) checkRecords(ctx context.Context) error {
	tallies := newTallies(in.queues, false)
	var visited int
	err := rawfile.Merge(in.tree.tables, in.tree.logged, func(e rawfile.Entry) error {
		visited++
		if visited%(1<<16) == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if !e.Deleted() {
			in.checkKey(e, tallies)
		}
		return nil
	})
	for _, t := range tallies.sorted() {
		if t.lostQueued() > 0 || t.checksums != t.contents.Checksums {
			in.damage.add(keysAreLost(t.shownName()))
		}
	}
	return err
}

func (in *inspection) checkKey(e rawfile.Entry, all tallies) {
	place, inValueLog := e.Pointer()
	switch key := recordKey(e.Key); {
	case isSummed(key):
		t := all.of(key)
		if t == nil {
			return
		}
		t.checksums.add(key, e.Value)
		if inValueLog {
			in.valueLogs.given(place.File).summed.add(1, int64(place.Length))
		}
	case isRecordKey(key):
		set := all.wanting(key)
		if set == nil {
			return
		}
		set.add(key)
		if inValueLog {
			in.valueLogs.note(place.File, partitionOf(key), key.seq(), int64(place.Length))
		}
	default:
		return
	}
	if !inValueLog {
		return
	}
	if size, present := in.files.valueLogs[place.File]; !present {
		in.report(valueLogName(place.File), isMissing)
	} else if size < place.End() {
		in.report(valueLogName(place.File), isCutShort)
	}
}
