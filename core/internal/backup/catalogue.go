package backup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

const emptyCatalogue = `{"format": 1, "stores": []}`

func (r *reading) readCatalogue() error {
	path := filepath.Join(r.Dir, datadir.StoresFile)
	content, problem := datadir.ReadFile(r.Dir, datadir.StoresFile)
	known, err := store.Known(r.Dir)
	if errors.Is(err, fs.ErrPermission) {
		return err
	}
	if problem == nil && err != nil {
		problem = &datadir.DamageError{Path: path, Problem: strings.TrimPrefix(err.Error(), path+" ")}
	}
	for _, k := range known {
		plugin, installed := r.Host.Find(sdk.KindStore, k.Class)
		files, _ := os.ReadDir(k.Folder)
		if installed && plugin.Data != nil && len(files) == 0 {
			problem = datadir.ReadError(k.Folder, fs.ErrNotExist)
		}
	}
	if problem != nil {
		content = slices.Clone([]byte(emptyCatalogue))
	}
	if content != nil {
		r.files[datadir.StoresFile] = content
	}
	return r.addDamage(problem)
}
