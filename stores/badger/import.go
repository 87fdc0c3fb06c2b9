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
	batch   []*badger.Entry
	weight  weight
	names   map[uint32]string
	saved   checkpoint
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
	m := importer{ctx: ctx, dir: dir, log: log, names: map[uint32]string{}, saved: checkpoint{Commit: commit{Number: 1}}}
	m.disk, err = newDisk(lock, log)
	if err != nil {
		return err
	}
	if err := m.openEngine(); err != nil {
		return err
	}
	err = readExport(from, m.add)
	if err == nil {
		m.batch = append(m.batch, badger.NewEntry(commitKey, m.saved.Commit.encode()))
		err = m.flush()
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
		m.saved.Commit.Digest += contentsDigest(e.Key, contents)
		m.saved.Stores = append(m.saved.Stores, checkpointStore{Name: m.names[partitionOf(e.Key)], Key: e.Key, Contents: e.Value})
	case !isRecordKey(e.Key) && !isMarkKey(e.Key):
		return errBadExport
	}
	m.batch = append(m.batch, e)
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
		for _, e := range m.batch {
			if err := txn.SetEntry(e); err != nil {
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
		upgradeFormat(dir),
		replaceFile(dir, confirmedFile, encodeConfirmed(m.saved.Commit.Number)),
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
