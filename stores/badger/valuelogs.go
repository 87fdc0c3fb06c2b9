package badger

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/stores/badger/internal/rawfile"
	"github.com/esb/esb/stores/internal/queue"
)

// valueLogs knows which records each value log was given. A value log with none that is still queued,
// and no value of a summed key, is garbage. The inspection at start fills it in, and the writer keeps it up to date, so nothing of it
// has to survive a crash.
type valueLogs struct {
	mu    sync.Mutex
	files map[uint32]*valueLog
	// contentsIn has the value log of each partition whose contents are too large for the tree.
	contentsIn map[uint32]uint32
	// current is the latest value log that is known to be written to. Those before it never change.
	current uint32
}

// valueLog belongs to the writer until a later one is current, and then to the collector.
type valueLog struct {
	// seqs has, by partition, the records with a value here. It may have others too.
	seqs map[uint32]queue.Runs
	// liveBytes is the size of the values when liveRecords of seqs were queued.
	liveRecords, liveBytes int64

	// summed counts the live values of summed keys. It changes with each commit, so the valueLogs' mu guards it.
	summed valueCount

	// left is how many records and summed values the collector last found live, as it has since leftSince.
	left      int64
	leftSince time.Time
	// damaged is set if a value could not be moved. The file then stays until that record has left.
	damaged bool
	// onlyDamaged is set once all has been moved but summed values that fail their checksums.
	onlyDamaged bool
}

type valueCount struct{ values, bytes int64 }

func (c *valueCount) add(values, bytes int64) {
	c.values += values
	c.bytes += bytes
}

func newValueLogs() *valueLogs {
	return &valueLogs{files: map[uint32]*valueLog{}, contentsIn: map[uint32]uint32{}}
}

// given returns the value log that is given a value.
func (v *valueLogs) given(file uint32) *valueLog {
	if v.files[file] == nil {
		v.files[file] = &valueLog{seqs: map[uint32]queue.Runs{}}
	}
	return v.files[file]
}

// countSummed records what a commit's summed keys wrote to a value log, and the values that they no longer lead to.
func (v *valueLogs) countSummed(file uint32, written valueCount, freed []rawfile.Pointer) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if written.values > 0 {
		v.given(file).summed.add(written.values, written.bytes)
	}
	for _, place := range freed {
		if log := v.files[place.File]; log != nil {
			log.summed.add(-1, -int64(place.Length))
		}
	}
}

func (v *valueLogs) summedIn(file uint32) valueCount {
	v.mu.Lock()
	defer v.mu.Unlock()
	if log := v.files[file]; log != nil {
		return log.summed
	}
	return valueCount{}
}

// note records that a value log has so many bytes of a queued record.
func (v *valueLogs) note(file, partition uint32, seq uint64, bytes int64) {
	log := v.given(file)
	log.liveBytes += bytes
	seqs := log.seqs[partition]
	if !seqs.Contains(seq) {
		seqs.Add(queue.Run{From: seq, To: seq + 1})
		log.seqs[partition] = seqs
		log.liveRecords++
	}
}

// noteCommit records what a commit wrote to a value log. The file is 0 if it wrote to none.
func (v *valueLogs) noteCommit(file uint32, p *partition, c *change, contentsInValueLog bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.contentsIn, p.id)
	if file == 0 {
		return
	}
	v.current = file
	if contentsInValueLog {
		v.contentsIn[p.id] = file
	}
	for i, e := range c.added {
		if len(c.values[i]) >= valueThreshold {
			v.note(file, p.id, e.Seq, int64(len(c.values[i]))+entryOverhead)
		}
	}
	for _, m := range c.moves {
		if !isSummed(m.key) {
			v.note(file, p.id, m.key.seq(), int64(len(m.value))+entryOverhead)
		}
	}
}

func (v *valueLogs) setCurrent(file uint32) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.current = file
}

func (v *valueLogs) getCurrent() uint32 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.current
}

// get returns what a value log before the current one was given, and the partitions whose contents it has.
func (v *valueLogs) get(file uint32) (log *valueLog, contentsOf []uint32) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for partition, in := range v.contentsIn {
		if in == file {
			contentsOf = append(contentsOf, partition)
		}
	}
	if v.files[file] == nil {
		return &valueLog{}, contentsOf
	}
	return v.files[file], contentsOf
}

// has reports whether a value log was given a record, and is not yet deleted.
func (v *valueLogs) has(file uint32) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.files[file] != nil
}

func (v *valueLogs) forget(file uint32) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.files, file)
}

// inUse returns the value logs that were given something, and are not yet deleted.
func (v *valueLogs) inUse() []uint32 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.AppendSeq(slices.Collect(maps.Keys(v.files)), maps.Values(v.contentsIn))
}
