package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/internal/atomicfile"
)

// The catalogue lists the durable stores of the last run, and all that were made on first need.
const (
	catalogueFile   = "stores.json"
	catalogueFormat = 1
)

type catalogue struct {
	Format int     `json:"format"`
	Stores []entry `json:"stores"`
}

type entry struct {
	Name   string `json:"name"`
	Class  string `json:"class"`
	Beside string `json:"beside,omitempty"`
}

func readCatalogue(dir *datadir.Dir) ([]entry, error) {
	return readCatalogueAt(dir.File(catalogueFile))
}

func readCatalogueAt(path string) ([]entry, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var c catalogue
	if err := json.Unmarshal(data, &c); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; it holds no messages, so restore or delete it", path, err)
	}
	if c.Format != catalogueFormat {
		return nil, fmt.Errorf("%s has format %d, and this esb reads format %d; run the release that wrote it", path, c.Format, catalogueFormat)
	}
	return c.Stores, nil
}

// remember saves the open durable stores, and those of known that were made on first need.
func (s *Set) remember(known []entry) error {
	entries := slices.DeleteFunc(known, func(e entry) bool { return e.Beside == "" })
	for _, o := range s.List() {
		if o.Beside == "" && o.isDurable() && o.IsMessageStore() {
			entries = append(entries, entry{Name: o.Name, Class: o.Plugin.Name})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Class, b.Class), cmp.Compare(a.Beside, b.Beside))
	})
	data, err := json.MarshalIndent(catalogue{Format: catalogueFormat, Stores: slices.Compact(entries)}, "", "  ")
	if err != nil {
		return err
	}
	// A start that changes nothing writes nothing, so that esb starts on a full disk and drains it.
	path := s.dir.File(catalogueFile)
	if old, _ := os.ReadFile(path); bytes.Equal(old, data) {
		return nil
	}
	return atomicfile.Write(path, bytes.NewReader(data), 0o600)
}
