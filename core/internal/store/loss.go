package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/internal/atomicfile"
	"github.com/esb/esb/sdk"
)

// acceptLossFile is made by an operator, in the data directory, to have one start go on without a
// lost catalogue or folder. A flag would stay in the service's unit and excuse the next loss too.
const acceptLossFile = "accept-loss"

// loadCatalogue returns the catalogue for a start, or refuses the start and changes no file.
func (s *Set) loadCatalogue() (catalogue, error) {
	dataDir := s.dir.Path()
	marker := s.dir.File(acceptLossFile)
	accepted := exists(marker)
	c, losses, err := findLosses(dataDir, s.config.Find)
	if err != nil {
		return c, err
	}
	if len(losses) > 0 && !accepted {
		return c, fmt.Errorf("%w. If it was removed on purpose, or to go on without it, create the empty file %s and start again", losses[0], marker)
	}
	for _, loss := range losses {
		s.logger.Warn("starting without lost data, as "+acceptLossFile+" asks", "file", loss.Path, "problem", loss.Problem)
	}
	if c.Format == 0 && len(losses) == 0 && exists(s.dir.File(datadir.StoresFolder)) {
		s.logger.Warn("the list of stores is missing, and is rebuilt from the stores' own files", "file", s.dir.File(datadir.StoresFile))
	}
	// The first catalogue comes before any store's folder, and the marker goes only after the loss has
	// been written down. So a kill at any point leaves a directory that starts.
	if c.Format == 0 || len(losses) > 0 {
		if err := c.write(dataDir); err != nil {
			return c, err
		}
	}
	if !accepted {
		return c, nil
	}
	if err := os.Remove(marker); err != nil {
		return c, err
	}
	return c, atomicfile.SyncDir(dataDir)
}

// findLosses returns what is left of the catalogue, and what is lost of it and of the folders that it
// names. Its Format is 0 if there is no file to go by.
func findLosses(dataDir string, find FindClass) (c catalogue, losses []*datadir.DamageError, err error) {
	path := filepath.Join(dataDir, datadir.StoresFile)
	c, err = readCatalogue(dataDir)
	// A directory of an earlier layout does not say that it had one, but no store was opened without it.
	if err == nil && c.Format == 0 && exists(filepath.Join(dataDir, datadir.StoresFolder)) {
		err = datadir.ReadError(path, fs.ErrNotExist)
	}
	damage, isDamage := errors.AsType[*datadir.DamageError](err)
	switch {
	case isDamage && !exists(path) && canRebuild(dataDir, find):
		return c, nil, nil
	case isDamage:
		return c, append(losses, damage), nil
	case err != nil:
		return c, nil, err
	}
	if c.Format == 1 {
		c.Folders = foldersOfFormat1(c.Stores, find)
	}
	var present []string
	for _, class := range c.Folders {
		err := checkFolder(dataDir, class)
		damage, isDamage := errors.AsType[*datadir.DamageError](err)
		switch {
		case isDamage:
			losses = append(losses, damage)
			c.Stores = slices.DeleteFunc(c.Stores, func(e entry) bool { return e.Class == class })
		case err != nil:
			return c, nil, err
		default:
			present = append(present, class)
		}
	}
	c.Folders = present
	return c, losses, nil
}

// foldersOfFormat1 relies on this: format 1 listed a configured store only after it had been opened.
func foldersOfFormat1(entries []entry, find FindClass) []string {
	var classes []string
	for _, e := range entries {
		plugin, _ := find.named(e.Class)
		if e.Beside == "" && has(plugin, sdk.KeepsData) && !slices.Contains(classes, e.Class) {
			classes = append(classes, e.Class)
		}
	}
	return classes
}

// canRebuild reports whether each class that was ever opened can list its stores itself, or keeps none.
// Every class gets a folder, so an empty one stands for stores on a broker.
func canRebuild(dataDir string, find FindClass) bool {
	classes, err := classesWithFolder(dataDir)
	if err != nil || len(classes) == 0 {
		return false
	}
	for _, class := range classes {
		plugin, installed := find.named(class)
		listsItself := plugin.Data != nil && checkFolder(dataDir, class) == nil
		if !installed || has(plugin, sdk.Durable) && !listsItself {
			return false
		}
	}
	return true
}

func classesWithFolder(dataDir string) ([]string, error) {
	found, err := listFolder(filepath.Join(dataDir, datadir.StoresFolder))
	var classes []string
	for _, f := range found {
		// A class's folder may be a link to another disk.
		if !f.Type().IsRegular() {
			classes = append(classes, f.Name())
		}
	}
	return classes, err
}

func folderOf(dataDir, class string) string {
	return filepath.Join(dataDir, datadir.StoresFolder, class)
}

// checkFolder returns a [datadir.DamageError] if a class's folder has no files.
func checkFolder(dataDir, class string) error {
	folder := folderOf(dataDir, class)
	files, err := listFolder(folder)
	if err == nil && len(files) == 0 {
		return &datadir.DamageError{Path: folder, Problem: fmt.Sprintf("is missing or empty, though it held the messages of the %s stores", class)}
	}
	return err
}

// checkUsedFolder keeps a running server from opening a lost folder as a new one. The caller holds changing.
func (s *Set) checkUsedFolder(class string) error {
	if !s.usedFolders[class] {
		return nil
	}
	return checkFolder(s.dir.Path(), class)
}

// listFolder takes a missing folder for an empty one, and a fresh file system too.
func listFolder(path string) ([]fs.DirEntry, error) {
	found, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return slices.DeleteFunc(found, func(f fs.DirEntry) bool { return f.Name() == datadir.LostAndFound }), err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
