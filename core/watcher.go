package core

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// watcher notices changes by looking, which also works on the network and container volumes that
// send no events.
type watcher struct {
	config  []string
	plugins string
	secrets SecretPaths
	named   []string
	// loaded is the files at the last load, and seen at the last look.
	loaded, seen files
	lookedAt     time.Time
}

type files map[string]fs.FileInfo

func newWatcher(config []string, plugins string, secrets SecretPaths) *watcher {
	w := &watcher{config: config, plugins: plugins, secrets: secrets}
	w.look()
	return w
}

// look notes the files as they are. It comes before a load, so a change during that is not missed.
func (w *watcher) look() {
	w.lookedAt, w.loaded = time.Now(), w.list()
	w.seen = w.loaded
}

// follow adds the files that a configuration names.
func (w *watcher) follow(named []string) {
	before := w.list()
	w.named = named
	now := w.list()
	maps.DeleteFunc(w.loaded, func(path string, _ fs.FileInfo) bool { return before[path] != nil && now[path] == nil })
	for path, info := range now {
		// One that has changed since the load began is left out, and so counts as a change.
		if _, watched := before[path]; !watched && slices.Contains(named, path) && !between(info.ModTime(), w.lookedAt, time.Now()) {
			w.loaded[path] = info
		}
	}
}

func between(t, from, to time.Time) bool { return t.After(from) && t.Before(to) }

// changed reports a change once it has lasted from one look to the next, so that a file which is
// still being written is not read.
func (w *watcher) changed() bool {
	before := w.seen
	w.seen = w.list()
	return w.seen.equal(before) && !w.seen.equal(w.loaded)
}

func (f files) equal(other files) bool {
	return maps.EqualFunc(f, other, func(a, b fs.FileInfo) bool {
		return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
	})
}

func (w *watcher) list() files {
	found, visited := files{}, map[string]bool{}
	var add func(path string, wanted func(name string) bool, deeper bool)
	add = func(path string, wanted func(name string) bool, deeper bool) {
		info, err := os.Stat(path)
		if err != nil {
			return
		}
		if !info.IsDir() {
			found[path] = info
			return
		}
		resolved, _ := filepath.EvalSymlinks(path)
		if visited[resolved] {
			return
		}
		visited[resolved] = true
		entries, _ := os.ReadDir(path) // a folder that cannot be read looks empty, and the load says why
		for _, entry := range entries {
			child := filepath.Join(path, entry.Name())
			if info, err := os.Stat(child); err == nil && !strings.HasPrefix(entry.Name(), ".") && (info.IsDir() && deeper || !info.IsDir() && wanted(entry.Name())) {
				add(child, wanted, deeper)
			}
		}
	}
	add(w.plugins, func(string) bool { return true }, false)
	clear(visited)
	for _, path := range slices.Concat(w.config, w.named, secretFiles(w.secrets)) {
		add(path, isConfiguration, true)
	}
	return found
}

// isConfiguration leaves out a log or data that lies beside the configuration, and always changes.
func isConfiguration(name string) bool {
	return slices.Contains([]string{".xml", ".car", ".properties"}, strings.ToLower(filepath.Ext(name)))
}
