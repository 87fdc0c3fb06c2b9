package badger

import (
	"bufio"
	"bytes"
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

// exporter writes the records and the live marks, whichever files they come from.
type exporter struct {
	ctx     context.Context
	config  sdk.DataConfig
	out     *exportWriter
	values  valueReader
	tallies tallies
	// exact says that the tallies' queues are as the last confirmed commit left them.
	exact  bool
	damage damageList
	clock  queue.Reading
	// attempts are the last that the tree gave. Their record comes next, and they are written if it is whole.
	attempts rawfile.Entry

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
		x.total += t.contents.Total()
		t.deferred.countsOnly = true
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
	x.clock = found.lastCommit.Clock
	damaged := len(found.damage.all) > 0
	for _, t := range x.tallies.byPartition {
		t.deferred.countsOnly = !damaged
	}
	if err := rawfile.Merge(found.tree.tables, found.tree.logged, x.takeFromTree); err != nil {
		return sdk.DataReport{}, err
	}
	x.checkDeferred()
	if damaged {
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
	clock := d.lastCommit.Clock
	d.committing.Unlock()

	x := newExporter(ctx, c, to, newTallies(queues, false))
	defer x.values.close()
	x.onStep = d.newThrottle()
	x.exact = true
	x.clock = clock
	for _, kind := range []byte{deferredKind, placeKind, timerKind, groupKind, recordKind} {
		if err := visitKind(txn, kind, x.takeFromTree); err != nil {
			return sdk.DataReport{}, err
		}
	}
	x.checkDeferred()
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

// takeFromTree takes the newest entry of each key, in order.
func (x *exporter) takeFromTree(e rawfile.Entry) error {
	if err := x.advance(len(e.Key)); err != nil {
		return err
	}
	if !isSummed(e.Key) {
		return x.takePart(e)
	}
	t := x.tallies.of(e.Key)
	if t == nil {
		return nil
	}
	if e.Deleted() {
		if isPlaceKey(e.Key) && !t.deferred.countsOnly {
			t.deferred.addAcknowledged(seqOf(e.Key))
		}
		return nil
	}
	t.checksums.add(e.Key, e.Value)
	switch {
	case isAttemptsKey(e.Key):
		x.attempts = e.Clone()
	case isPlaceKey(e.Key):
		t.lastDeferred = max(t.lastDeferred, seqOf(e.Key))
		return x.out.write(e.Key, e.Value, 0)
	}
	return x.takePart(e)
}

// checkDeferred runs once all of the tree has been taken.
func (x *exporter) checkDeferred() {
	for _, t := range x.tallies.sorted() {
		if t.checksums == t.contents.Checksums {
			continue
		}
		t.deferredInDoubt = !x.exact || t.checksums[recordsSum] != t.contents.Checksums[recordsSum]
		if len(x.damage.all) == 0 {
			x.damage.add(keysAreLost(t.shownName()))
		}
	}
}

// takeFromValueLog takes an entry that the tree may have lost, or deleted and dropped long ago.
func (x *exporter) takeFromValueLog(e rawfile.Entry) error {
	if err := x.advance(len(e.Key)); err != nil {
		return err
	}
	if isRecordKey(e.Key) && e.Key[0] == deferredKind {
		t := x.tallies.of(e.Key)
		if t == nil {
			return nil
		}
		isLater := x.tallies.stale && seqOf(e.Key) > t.contents.LastDeferred
		if !isLater && !t.deferredInDoubt {
			return nil
		}
	}
	return x.takePart(e)
}

// takePart exports an entry if it is part of a record that is wanted.
func (x *exporter) takePart(e rawfile.Entry) error {
	if !isRecordKey(e.Key) {
		return nil
	}
	key := recordKey(e.Key)
	set := x.tallies.wanting(key)
	if set == nil {
		return nil
	}
	if e.Deleted() {
		// Contents that are up to date outrank a key.
		if x.tallies.stale {
			set.addAcknowledged(key.seq())
		}
		return nil
	}
	value, intact, err := x.read(e)
	if err != nil {
		return err
	}
	if intact && key[0] == deferredKind && key.part() == 0 {
		value, intact = x.checkCopy(e, value)
	}
	if !intact {
		set.addUnreadable(key, value)
		return nil
	}
	if t := x.tallies.of(key); key[0] == deferredKind {
		t.lastDeferred = max(t.lastDeferred, key.seq())
	}
	if err := x.out.write(key, value, 0); err != nil || !set.add(key) {
		return err
	}
	x.done++
	if !bytes.Equal(x.attempts.Key, key[:seqKeyLen]) {
		return nil
	}
	attempts, intact, err := x.read(x.attempts)
	if !intact {
		return err
	}
	set.bytes += queue.SavedAttempts{Attempts: string(attempts)}.After().Size
	return x.out.write(x.attempts.Key, attempts, 0)
}

// read reports a value that is not intact, and returns what is left of it.
func (x *exporter) read(e rawfile.Entry) (value []byte, intact bool, err error) {
	value, err = x.values.read(e)
	x.sinceStep += len(value)
	if damage, isDamage := damageOf(fileOf(e), err); isDamage {
		x.damage.add(damage)
		return value, false, nil
	}
	return value, err == nil, err
}

// checkCopy is [exporter.read] for the start of a deferred record, which may be the copy of an unreadable one.
func (x *exporter) checkCopy(e rawfile.Entry, value []byte) (record []byte, intact bool) {
	record, cause := cutUnreadable(value)
	if cause == nil {
		return record, true
	}
	file := "*" + tableSuffix
	if _, inValueLog := e.Pointer(); inValueLog {
		file = fileOf(e)
	}
	x.damage.add(sdk.Damage{File: file, Problem: "has a message that was unreadable before it was deferred"})
	return record, false
}

// errPastMarks ends a visit of all keys after the last mark.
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
	if !x.exact || t == nil || t.deferredInDoubt || t.lost() > 0 {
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
			if err := x.takeFromValueLog(e.Entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// finish writes each queue's contents, as the records that were found make them.
func (x *exporter) finish() (sdk.DataReport, error) {
	var report sdk.DataReport
	errs := []error{x.out.writeClock(x.clock)}
	for _, t := range x.tallies.sorted() {
		contents := t.salvaged()
		if contents.IsNew() {
			continue
		}
		errs = append(errs, x.out.writeQueue(t.key, t.name, contents))
		report.Stores = append(report.Stores, sdk.StoreReport{
			Name: t.shownName(), Messages: contents.Total(), Uncertain: !x.exact || t.deferredInDoubt,
			Lost: t.lost(), LostIDs: slices.Concat(t.deferred.lostIDs, t.queued.lostIDs),
		})
		if t.lost() > 0 && len(x.damage.all) == 0 {
			x.damage.add(keysAreLost(t.shownName()))
		}
	}
	report.Damage = x.damage.all
	x.tellProgress()
	return report, errors.Join(append(errs, x.out.close())...)
}
