package store

import (
	"path/filepath"
	"testing"

	"github.com/esb/esb/core/internal/datadir"
)

// Decode is for the tests of package store_test.
func Decode(data []byte) error {
	_, err := decodeCatalogue(datadir.StoresFile, data)
	return err
}

func FuzzACatalogueNamesOnlyFoldersOfTheStores(f *testing.F) {
	f.Add([]byte(`{"format": 1, "stores": [{"name": "orders", "class": "badger"}]}`))
	for _, class := range []string{"", ".", "..", "a/b", "a/..", "/a"} {
		f.Add([]byte(`{"format": 1, "stores": [{"name": "orders", "class": "` + class + `"}]}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := decodeCatalogue(datadir.StoresFile, data)
		if err != nil {
			return
		}
		for _, e := range c.Stores {
			if folder := folderOf("data", e.Class); filepath.Dir(folder) != filepath.Join("data", datadir.StoresFolder) {
				t.Errorf("the class %q leads to %s", e.Class, folder)
			}
		}
	})
}
