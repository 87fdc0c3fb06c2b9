package store

import (
	"path/filepath"

	"github.com/esb/esb/core/internal/datadir"
)

// CopyCatalogue returns what is lost of a data directory's stores.json and of the folders that it names,
// and a stores.json with which esb starts on what is left. It changes nothing and needs no lock.
func CopyCatalogue(dataDir string, find FindClass) ([]byte, []*datadir.DamageError, error) {
	c, losses, err := findLosses(dataDir, find)
	if err != nil {
		return nil, nil, err
	}
	// A start may rebuild a missing one, but it was lost all the same.
	if c.Format == 0 && len(losses) == 0 && exists(filepath.Join(dataDir, datadir.StoresFolder)) {
		losses = append(losses, &datadir.DamageError{Path: filepath.Join(dataDir, datadir.StoresFile), Problem: "is missing"})
	}
	c.Format = catalogueFormat
	content, err := datadir.MarshalChecked(c)
	return content, losses, err
}
