package badger

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dgraph-io/badger/v4"

	"github.com/esb/esb/stores/badger/internal/rawfile"
)

// Badger's files are tables of keys, which its manifest lists; write-ahead logs, with the keys that
// are not yet in a table; and value logs, with the records that the keys point to.
const (
	manifestFile        = badger.ManifestFilename
	tableSuffix         = ".sst"
	writeAheadLogSuffix = ".mem"
	valueLogSuffix      = ".vlog"
)

func tableName(number uint32) string { return fmt.Sprintf("%06d%s", number, tableSuffix) }

func writeAheadLogName(number uint32) string {
	return fmt.Sprintf("%05d%s", number, writeAheadLogSuffix)
}

func valueLogName(number uint32) string { return fmt.Sprintf("%06d%s", number, valueLogSuffix) }

// numberOfFile returns the number in the name of a file of one kind.
func numberOfFile(name, suffix string) (uint32, bool) {
	digits, found := strings.CutSuffix(name, suffix)
	number, err := strconv.ParseUint(digits, 10, 32)
	return uint32(number), found && err == nil
}

// fileSizes has the size of each file of one kind, by its number.
type fileSizes map[uint32]int64

func (f fileSizes) oldestFirst() []uint32 { return slices.Sorted(maps.Keys(f)) }

// newest is 0 if there is no file.
func (f fileSizes) newest() uint32 {
	var newest uint32
	for number := range f {
		newest = max(newest, number)
	}
	return newest
}

// listing is Badger's numbered files in a directory.
type listing struct {
	tables, writeAheadLogs, valueLogs fileSizes
}

// isEmpty overlooks a value log with only a header, which [prepareFiles] writes before there is a manifest.
func (l listing) isEmpty() bool {
	for _, size := range l.valueLogs {
		if size > rawfile.LogHeaderLen {
			return false
		}
	}
	return len(l.tables)+len(l.writeAheadLogs) == 0
}

func listFiles(dir string) (listing, error) {
	l := listing{tables: fileSizes{}, writeAheadLogs: fileSizes{}, valueLogs: fileSizes{}}
	kinds := map[string]fileSizes{tableSuffix: l.tables, writeAheadLogSuffix: l.writeAheadLogs, valueLogSuffix: l.valueLogs}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return l, err
	}
	for _, e := range entries {
		suffix := filepath.Ext(e.Name())
		number, numbered := numberOfFile(e.Name(), suffix)
		if !numbered || kinds[suffix] == nil {
			continue
		}
		info, err := e.Info()
		if errors.Is(err, fs.ErrNotExist) {
			continue // An open database has just deleted it.
		}
		if err != nil {
			return l, err
		}
		kinds[suffix][number] = info.Size()
	}
	return l, nil
}

// readManifest returns the numbers of the tables that make up the database.
func readManifest(dir string) (map[uint32]bool, error) {
	f, err := os.Open(filepath.Join(dir, manifestFile))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	manifest, _, err := badger.ReplayManifestFile(f, 0, badger.Options{})
	listed := map[uint32]bool{}
	for number := range manifest.Tables {
		listed[uint32(number)] = true
	}
	return listed, err
}

// replaceFile leaves the old content or the new after a crash, and returns once the new is durable.
func replaceFile(dir, name string, content []byte) error {
	path := filepath.Join(dir, name)
	draft := path + ".new"
	if err := os.WriteFile(draft, content, 0o600); err != nil {
		return err
	}
	if err := syncPath(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return syncPath(dir)
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// readStart returns at most so many bytes of a file.
func readStart(path string, n int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, n))
}
