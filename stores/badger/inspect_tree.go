package badger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger/internal/rawfile"
)

const headerIsDamaged = "has a damaged header"

// tree is tables and entries of write-ahead logs, which together give each key's latest value.
type tree struct {
	tables []rawfile.TableFile
	logged []rawfile.Entry
	// latest has the newest entry of each key that sorts after the records: contents, and the last commit.
	latest map[string]rawfile.Entry
}

func newTree() tree { return tree{latest: map[string]rawfile.Entry{}} }

func (t *tree) see(e rawfile.Entry) {
	if e.Key[0] <= recordKind {
		return
	}
	known, seen := t.latest[string(e.Key)]
	if !seen || rawfile.Compare(e, known) < 0 {
		t.latest[string(e.Key)] = e.Clone()
	}
}

func (t *tree) addTable(path string, table rawfile.Table) {
	if table.Blocks() == 0 {
		return
	}
	first := table.Entries(0)[0]
	t.tables = append(t.tables, rawfile.TableFile{Path: path, FirstKey: bytes.Clone(first.Key)})
	// The keys of latest sort after all others.
	for block := table.Blocks() - 1; block >= 0; block-- {
		entries := table.Entries(block)
		for _, e := range entries {
			t.see(e)
		}
		if entries[0].Key[0] <= recordKind {
			return
		}
	}
}

func (t *tree) addLogged(entries []rawfile.Entry) {
	t.logged = append(t.logged, entries...)
	for _, e := range entries {
		t.see(e)
	}
}

func (t *tree) add(other tree) {
	t.tables = append(t.tables, other.tables...)
	t.logged = append(t.logged, other.logged...)
	for _, e := range other.latest {
		t.see(e)
	}
}

func (t *tree) lastCommit() commit { return decodeCommit(t.latest[string(commitKey)].Value) }

// readTree reads what Badger would open into in.tree, and returns what else is readable.
func (in *inspection) readTree(ctx context.Context, confirmed uint64) (spare tree, err error) {
	before := len(in.damage.all)
	in.tree = newTree()
	spare = newTree()
	unlisted, err := in.readTables(ctx, &spare)
	if err != nil {
		return spare, err
	}
	lastInTables := in.tree.lastCommit().Number
	gap, err := in.readWriteAheadLogs(&spare)
	if err != nil {
		return spare, err
	}
	in.lastCommit = in.tree.lastCommit()

	// What follows would mostly repeat, less exactly, any damage that is known by now.
	if len(in.damage.all) > before {
		return spare, nil
	}
	// A table that a crash left unlisted only repeats what is in a log or another table.
	for _, number := range slices.Sorted(maps.Keys(unlisted)) {
		table := unlisted[number]
		if gap.found && table.lastCommit().Number > lastInTables {
			in.damage.add(tableIsUnlisted(number))
			return spare, nil
		}
		for key, e := range table.latest {
			if e.Version > in.tree.latest[key].Version {
				in.damage.add(tableIsUnlisted(number))
				return spare, nil
			}
		}
	}
	if gap.found {
		in.report(gap.file, gap.problem)
	} else if in.lastCommit.Number < confirmed {
		in.report(gap.file, fmt.Sprintf("%s commits %d to %d, which were confirmed", gap.problem, in.lastCommit.Number+1, confirmed))
	}
	return spare, nil
}

func tableIsUnlisted(number uint32) sdk.Damage {
	return sdk.Damage{File: manifestFile, Problem: "has lost its end, and does not list " + tableName(number)}
}

// readTables returns the tables that the manifest does not list, which it also adds to spare.
func (in *inspection) readTables(ctx context.Context, spare *tree) (unlisted map[uint32]tree, err error) {
	listed, err := readManifest(in.dir)
	_, fromSystem := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist) && in.files.isEmpty():
	case fromSystem:
		if err := in.reportError(manifestFile, err); err != nil {
			return nil, err
		}
	case err != nil:
		in.report(manifestFile, failsChecksum)
	}

	var missing []uint32
	for _, number := range slices.Sorted(maps.Keys(listed)) {
		if _, present := in.files.tables[number]; !present {
			missing = append(missing, number)
		}
	}
	unlisted = map[uint32]tree{}
	for _, number := range in.files.tables.oldestFirst() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		name := tableName(number)
		data, err := in.readFile(name)
		if err != nil {
			return nil, err
		}
		table := rawfile.ReadTable(data)
		if !listed[number] {
			alone := newTree()
			alone.addTable(filepath.Join(in.dir, name), table)
			unlisted[number] = alone
			spare.add(alone)
			continue
		}
		if table.Damaged && data != nil {
			in.report(name, failsChecksum)
		}
		in.tree.addTable(filepath.Join(in.dir, name), table)
	}
	for _, number := range missing {
		if len(unlisted) > 0 {
			in.report(tableName(number), isMissing+", or "+manifestFile+" has lost its end and still lists it")
		} else {
			in.report(tableName(number), isMissing)
		}
	}
	return unlisted, nil
}

// commitGap is the first place where commits are missing. If none is found, it is the place to blame
// should any be missing at the end.
type commitGap struct {
	found         bool
	file, problem string
}

func (in *inspection) readWriteAheadLogs(spare *tree) (commitGap, error) {
	gap := commitGap{file: "*" + writeAheadLogSuffix, problem: "is missing, and with it"}
	last := in.tree.lastCommit().Number
	for _, number := range in.files.writeAheadLogs.oldestFirst() {
		name := writeAheadLogName(number)
		data, err := in.readFile(name)
		if err != nil {
			return gap, err
		}
		if rawfile.LogHeaderIsDamaged(data) {
			in.report(name, headerIsDamaged)
		}
		log := rawfile.ReadWriteAheadLog(data)
		if log.DropsConfirmed {
			in.report(name, fmt.Sprintf("is damaged after byte %d, and has confirmed writes beyond that", log.End))
		}
		in.tree.addLogged(log.Replayed)
		spare.addLogged(log.Dropped)

		for _, e := range log.Replayed {
			if !bytes.Equal(e.Key, commitKey) {
				continue
			}
			next := decodeCommit(e.Value).Number
			if next > last+1 && !gap.found {
				gap.found = true
				gap.problem += fmt.Sprintf(" commits %d to %d, which were confirmed", last+1, next-1)
			}
			last = max(last, next)
		}
		if !gap.found {
			gap.file = name
			gap.problem = "is damaged or cut short, or a later one is missing; esb cannot find"
		}
	}
	return gap, nil
}
