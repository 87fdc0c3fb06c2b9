package host

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/esb/esb/internal/atomicfile"
)

const (
	// descriptionsFile is outside cacheFolder, which only its owner can read, since whoever installs
	// is often not the user that esb runs as.
	descriptionsFile   = ".descriptions.json"
	descriptionsFormat = 1
)

// descriptions remembers what the modules of a plugins directory said about themselves, so that
// listing them reads none. It is only a cache: one that is damaged or of another format is made anew.
type descriptions struct {
	dir string

	mu      sync.Mutex
	byName  map[string]described
	changed bool
}

type descriptionsJSON struct {
	Format  int                  `json:"format"`
	Modules map[string]described `json:"modules"`
}

// described is what is known of a module's file.
type described struct {
	version
	SHA256 string `json:"sha256"`
	// Description is as the module wrote it, with any fields that only a later release knows.
	Description json.RawMessage `json:"description"`
}

// version is a stamp that also shows a file which was overwritten and given its old time back.
type version struct {
	stamp
	Changed int64 `json:"changed"`
}

func versionOf(path string) (version, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return version{stamp{Inode: stat.Ino, Size: stat.Size, Modified: stat.Mtim.Nano()}, stat.Ctim.Nano()}, err
}

func readDescriptions(dir string) *descriptions {
	d := &descriptions{dir: dir, byName: map[string]described{}}
	if dir == "" {
		return d
	}
	var saved descriptionsJSON
	text, _ := os.ReadFile(filepath.Join(dir, descriptionsFile))
	if json.Unmarshal(text, &saved) == nil && saved.Format == descriptionsFormat {
		maps.Copy(d.byName, saved.Modules)
	}
	return d
}

// ofFile returns the entry of a file that has not changed.
func (d *descriptions) ofFile(path string, now version) (described, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	entry, found := d.byName[filepath.Base(path)]
	return entry, found && entry.version == now
}

// ofContent returns the description of a module that was renamed, or copied with its directory, or else nil.
func (d *descriptions) ofContent(sha256 string) json.RawMessage {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, entry := range d.byName {
		if entry.SHA256 == sha256 {
			return entry.Description
		}
	}
	return nil
}

func (d *descriptions) add(path string, entry described) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byName[filepath.Base(path)] = entry
	d.changed = true
}

// save leaves out the files that are gone. It ignores failure, as in a read-only directory, which
// costs only time.
func (d *descriptions) save() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dir == "" {
		return
	}
	for _, name := range slices.Collect(maps.Keys(d.byName)) {
		if !exists(filepath.Join(d.dir, name)) {
			delete(d.byName, name)
		}
	}
	text, err := json.Marshal(descriptionsJSON{Format: descriptionsFormat, Modules: d.byName})
	if err == nil {
		_ = atomicfile.Write(filepath.Join(d.dir, descriptionsFile), bytes.NewReader(text), 0o644)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
