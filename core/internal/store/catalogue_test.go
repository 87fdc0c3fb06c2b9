package store

import (
	"path/filepath"
	"strings"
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

func FuzzAttemptsAreReadOnlyAsTheyWereWritten(f *testing.F) {
	f.Add("text", []byte("tail"))
	f.Add(objectEnd, []byte(objectEnd))
	f.Fuzz(func(t *testing.T, attempts string, tail []byte) {
		_, _ = decodeAttempts(tail) // it must not panic
		want := savedAttempts{Format: attemptsFormat, Attempts: strings.ToValidUTF8(attempts, "")}
		data, err := datadir.MarshalChecked(want)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := decodeAttempts(append(data, tail...)); err != nil || got != want {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
