package badger

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger/internal/rawfile"
	"github.com/esb/esb/stores/internal/queue"
)

// exportStep is how many bytes, or their worth in keys, an export takes between looking up from its work.
const exportStep = 512 << 10

// exporter writes the queued records and the live marks, whichever files they come from.
type exporter struct {
	ctx     context.Context
	config  sdk.DataConfig
	out     *exportWriter
	values  valueReader
	tallies tallies
	// exact says that the tallies' queues are as the last confirmed commit left them.
	exact  bool
	damage damageList

	done, total int64
	// sinceStep counts towards exportStep, at which onStep runs, if it is set.
	sinceStep int
	onStep    func()
}

func newExporter(ctx context.Context, c sdk.DataConfig, to io.Writer, all tallies) *exporter {
	if to == nil {
		to = io.Discard
	}
	x := &exporter{ctx: ctx, config: c, out: newExportWriter(bufio.NewWriterSize(to, exportStep)), values: valueReader{dir: c.Dir}, tallies: all}
	for _, t := range all.byPartition {
		x.total += t.contents.Messages
	}
	return x
}

// exportClosed reads the files of a database that no process has open.
func exportClosed(ctx context.Context, c sdk.DataConfig, to io.Writer) (sdk.DataReport, error) {
	lock, err := lockDir(ctx, c.Dir)
	if err != nil {
		return sdk.DataReport{}, err
	}
	defer lock.Close()
	found, err := inspect(ctx, c.Dir, c.Names)
	if err != nil {
		return sdk.DataReport{}, err
	}
	x := newExporter(ctx, c, to, newTallies(found.queues, found.treeIsDamaged))
	defer x.values.close()
	x.damage = found.damage
	x.exact = found.exact
	if err := rawfile.Merge(found.tree.tables, found.tree.logged, x.take); err != nil {
		return sdk.DataReport{}, err
	}
	if len(found.damage.all) > 0 {
		if err := x.searchValueLogs(found.files.valueLogs); err != nil {
			return sdk.DataReport{}, err
		}
	}
	err = rawfile.Merge(found.tree.tables, found.tree.logged, x.takeMark)
	if err != nil && !errors.Is(err, errPastMarks) {
		return sdk.DataReport{}, err
	}
	return x.finish()
}

// export reads a snapshot of an open database.
func (d *database) export(ctx context.Context, c sdk.DataConfig, to io.Writer) (sdk.DataReport, error) {
	d.exporting.RLock()
	defer d.exporting.RUnlock()
	d.learnNames(c.Names)

	d.committing.Lock()
	txn := d.engine.NewTransaction(false)
	defer txn.Discard()
	queues := map[uint32]*savedQueue{}
	for _, p := range d.allPartitions() {
		queues[p.id] = &savedQueue{key: p.contentsKey, name: d.nameOf(p), contents: p.queue.Contents()}
	}
	d.committing.Unlock()

	x := newExporter(ctx, c, to, newTallies(queues, false))
	defer x.values.close()
	x.onStep = d.newThrottle()
	x.exact = true
	if err := visitKind(txn, recordKind, x.take); err != nil {
		return sdk.DataReport{}, err
	}
	if err := visitKind(txn, markKind, x.takeMark); err != nil {
		return sdk.DataReport{}, err
	}
	if damage := d.damage.Load(); damage != nil {
		x.damage.add(*damage)
	}
	return x.finish()
}

// visitKind visits the live keys of one kind.
func visitKind(txn *badger.Txn, kind byte, visit func(rawfile.Entry) error) error {
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte{kind}})
	defer it.Close()
	for it.Rewind(); it.Valid(); it.Next() {
		if err := visit(rawfile.EntryOf(it.Item())); err != nil {
			return err
		}
	}
	return nil
}

// newThrottle returns what an export calls after each step, to leave most of the processor and the disk
// to the traffic. It does not wait while there is none.
func (d *database) newThrottle() func() {
	const (
		restPerWork = 8
		longestRest = 100 * time.Millisecond
	)
	var busyAt time.Time
	commits := d.commits.Load()
	began := time.Now()
	return func() {
		if now := d.commits.Load(); now != commits {
			commits = now
			busyAt = time.Now()
		}
		if time.Since(busyAt) < longestRest {
			time.Sleep(min(restPerWork*time.Since(began), longestRest))
		}
		began = time.Now()
	}
}

// take exports the newest entry of a key, if it is part of a record that is wanted.
func (x *exporter) take(e rawfile.Entry) error {
	if err := x.advance(len(e.Key)); err != nil {
		return err
	}
	if !isRecordKey(e.Key) {
		return nil
	}
	key := recordKey(e.Key)
	t := x.tallies.wanting(key)
	if t == nil {
		return nil
	}
	if e.Deleted() {
		// Contents that are up to date outrank a key.
		if x.tallies.stale {
			t.addAcknowledged(key)
		}
		return nil
	}
	value, err := x.values.read(e)
	if damage, isDamage := damageOf(fileOf(e), err); isDamage {
		x.damage.add(damage)
		t.addUnreadable(key, value)
		return nil
	}
	if err != nil {
		return err
	}
	if t.add(key) {
		x.done++
	}
	x.sinceStep += len(value)
	return x.out.write(key, value, 0)
}

// errPastMarks ends a visit of all keys, of which the marks come first.
var errPastMarks = errors.New("there are no more marks")

// takeMark exports a live mark, once all records have been taken. A store that may have lost a record
// keeps none: the record would be dropped as a repeat when it is sent again.
func (x *exporter) takeMark(e rawfile.Entry) error {
	if e.Key[0] > markKind {
		return errPastMarks
	}
	if err := x.advance(len(e.Key)); err != nil {
		return err
	}
	if !isMarkKey(e.Key) || e.Deleted() || e.ExpiresAt <= uint64(time.Now().Unix()) {
		return nil
	}
	t := x.tallies.byPartition[partitionOf(e.Key)]
	if !x.exact || t == nil || t.lost() > 0 {
		return nil
	}
	return x.out.write(e.Key, e.Value, e.ExpiresAt)
}

func (x *exporter) advance(bytes int) error {
	x.sinceStep += bytes
	if x.sinceStep < exportStep {
		return nil
	}
	x.sinceStep = 0
	x.tellProgress()
	if x.onStep != nil {
		x.onStep()
	}
	return x.ctx.Err()
}

func (x *exporter) tellProgress() {
	if x.config.Progress != nil {
		x.config.Progress(x.done, max(x.total, x.done))
	}
}

// searchValueLogs finds the records whose keys are lost: a value log has each value's key too. The
// newest goes first, since a number that a torn write took is used again.
func (x *exporter) searchValueLogs(files fileSizes) error {
	for _, number := range slices.Backward(files.oldestFirst()) {
		name := valueLogName(number)
		data, err := os.ReadFile(filepath.Join(x.config.Dir, name))
		if damage, isDamage := damageOf(name, err); isDamage {
			x.damage.add(damage)
		} else if err != nil {
			return err
		}
		for e := range rawfile.ScanLog(data) {
			if err := x.take(e.Entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// finish writes each queue's contents, as the records that were found make them.
func (x *exporter) finish() (sdk.DataReport, error) {
	var report sdk.DataReport
	var errs []error
	for _, t := range x.tallies.sorted() {
		if t.next() == 0 {
			continue
		}
		contents := queue.Contents{Next: t.next(), Held: t.found, Bytes: t.bytes}
		errs = append(errs, x.out.writeQueue(t.key, t.name, contents))
		report.Stores = append(report.Stores, sdk.StoreReport{
			Name: t.shownName(), Messages: t.messages, Lost: t.lost(), LostIDs: t.lostIDs, Uncertain: !x.exact,
		})
		if t.lost() > 0 && len(x.damage.all) == 0 {
			x.damage.add(keysAreLost(t.shownName()))
		}
	}
	report.Damage = x.damage.all
	x.tellProgress()
	return report, errors.Join(append(errs, x.out.close())...)
}
