package badger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/sdk"
)

// reopenAfter bounds an import's resident memory. Badger writes through mappings, and keeps the pages
// that it has written mapped until it is closed.
const reopenAfter = 64 << 20

// importer writes an export's items to a new database, a transaction at a time.
type importer struct {
	ctx context.Context
	dir string
	log *slog.Logger
	// engine is nil if it could not be opened again.
	engine *badger.DB
	// written counts the bytes since it was opened.
	written int64
	disk    *disk
	batch   []importItem
	weight  weight
	names   map[uint32]string
	// queues are written last, once checksums has all their summed keys.
	queues    []savedQueue
	checksums map[uint32]checksums
	saved     checkpoint
}

type importItem struct {
	*badger.Entry
	deletes bool
}

func importInto(ctx context.Context, dir string, from io.Reader, log *slog.Logger) error {
	lock, err := lockDir(ctx, dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if len(entries) > 0 {
		return fmt.Errorf("%s is not empty", dir)
	}
	m := importer{ctx: ctx, dir: dir, log: log, names: map[uint32]string{}, checksums: map[uint32]checksums{}}
	m.saved.Commit.Number = 1
	m.disk, err = newDisk(lock, log)
	if err != nil {
		return err
	}
	if err := m.openEngine(); err != nil {
		return err
	}
	err = readExport(from, m.add)
	if err == nil {
		err = m.finish()
	}
	if err := errors.Join(err, m.closeEngine()); err != nil {
		return err
	}
	return m.seal()
}

func (m *importer) add(e *badger.Entry) error {
	switch {
	case len(e.Key) == prefixLen && e.Key[0] == nameKind:
		m.names[partitionOf(e.Key)] = string(e.Value)
		return nil
	case isContentsKey(e.Key):
		contents, ok := decodeContents(e.Value)
		if !ok {
			return errBadExport
		}
		m.queues = append(m.queues, savedQueue{key: e.Key, contents: contents})
		return nil
	case len(e.Key) == 1 && e.Key[0] == clockKind:
		m.saved.Commit.Clock = decodeReading(e.Value)
		return nil
	case isPlaceKey(e.Key), isMarkKey(e.Key):
	case !isRecordKey(e.Key) && !isAttemptsKey(e.Key):
		return errBadExport
	case isSummed(e.Key):
		sums := m.checksums[partitionOf(e.Key)]
		sums.add(e.Key, e.Value)
		m.checksums[partitionOf(e.Key)] = sums
	}
	return m.set(e)
}

// finish writes each queue's index and contents, and the commit that covers them.
func (m *importer) finish() error {
	if err := m.flush(); err != nil {
		return err
	}
	for _, q := range m.queues {
		id := partitionOf(q.key)
		deferred, err := m.rebuildIndex(id)
		if err != nil {
			return err
		}
		if deferred != q.contents.Deferred {
			return errBadExport
		}
		q.contents.Checksums = m.checksums[id]
		contents := encodeContents(q.contents)
		m.saved.Commit.Digest += contentsDigest(q.key, q.contents)
		m.saved.Stores = append(m.saved.Stores, checkpointStore{Name: m.names[id], Key: q.key, Contents: contents})
		if err := m.set(badger.NewEntry(q.key, contents)); err != nil {
			return err
		}
	}
	if err := m.set(badger.NewEntry(commitKey, m.saved.Commit.encode())); err != nil {
		return err
	}
	return m.flush()
}

func (m *importer) set(e *badger.Entry) error {
	m.batch = append(m.batch, importItem{Entry: e})
	m.weight.add(int64(len(e.Value)))
	if !m.weight.full() {
		return nil
	}
	return m.flush()
}

func (m *importer) flush() error {
	if err := m.ctx.Err(); err != nil {
		return err
	}
	// Appends stop at a reserve. An import may use that, and stops only before Badger would crash.
	room, err := m.disk.room()
	if err == nil && room.free-m.weight.bytes < 3*floor {
		err = fmt.Errorf("%w: its disk has %d MiB free", sdk.ErrFull, room.free>>20)
	}
	if err != nil {
		return err
	}
	err = m.engine.Update(func(txn *badger.Txn) error {
		for _, item := range m.batch {
			var err error
			if item.deletes {
				err = txn.Delete(item.Key)
			} else {
				err = txn.SetEntry(item.Entry)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	m.written += m.weight.bytes
	m.batch = nil
	m.weight = weight{}
	if err != nil || m.written < reopenAfter {
		return err
	}
	if err := m.closeEngine(); err != nil {
		return err
	}
	return m.openEngine()
}

func (m *importer) openEngine() error {
	engine, _, err := openEngine(m.dir, m.log)
	if err == nil {
		m.engine = engine
	}
	return err
}

func (m *importer) closeEngine() error {
	engine := m.engine
	if engine == nil {
		return nil
	}
	m.engine = nil
	m.written = 0
	return engine.Close()
}

// seal writes the files that make the directory a store's, and checks that a start would accept it.
func (m *importer) seal() error {
	dir := m.dir
	err := errors.Join(
		replaceFile(dir, checkpointFile, m.saved.encode()),
		upgradeFormat(dir, m.saved.Commit.Number),
	)
	if err != nil {
		return err
	}
	found, err := inspect(m.ctx, dir, nil)
	if err == nil && len(found.damage.all) > 0 {
		err = fmt.Errorf("%w: %s", errBadExport, describeDamage(dir, found.damage.all))
	}
	return err
}
