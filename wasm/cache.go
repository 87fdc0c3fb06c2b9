package wasm

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	cacheMaxAge     = 30 * 24 * time.Hour
	cacheMaxEntries = 100
)

// Pruning touches only what has the name of an entry: the engine's version and the module's hash.
var cacheEntryName = regexp.MustCompile(`^wazero-.+-[0-9a-f]{64}$`)

var enginePrefix = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == "github.com/tetratelabs/wazero" {
				return "wazero-" + dep.Version + "-"
			}
		}
	}
	return "wazero-dev-"
})

// cacheEntry returns the folder for a module's compiled code, or "" for none. Each module has its
// own, so that the folder's time can say when the module was last used.
func cacheEntry(dir string, binary []byte) string {
	if dir == "" {
		return ""
	}
	entry := filepath.Join(dir, fmt.Sprintf("%s%x", enginePrefix(), sha256.Sum256(binary)))
	now := time.Now()
	// The cache is machine code that esb will run, so nobody else may write to it.
	if os.MkdirAll(entry, 0o700) != nil || os.Chmod(dir, 0o700) != nil || os.Chtimes(entry, now, now) != nil {
		return ""
	}
	pruneCache(dir, now)
	return entry
}

func pruneCache(dir string, now time.Time) {
	files, _ := os.ReadDir(dir)
	var entries []fs.FileInfo
	for _, file := range files {
		if info, err := file.Info(); err == nil && cacheEntryName.MatchString(file.Name()) {
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, entry := range entries {
		if i >= cacheMaxEntries || now.Sub(entry.ModTime()) > cacheMaxAge || !strings.HasPrefix(entry.Name(), enginePrefix()) {
			dropCacheEntry(filepath.Join(dir, entry.Name()))
		}
	}
}

// dropCacheEntry ignores failure: what stays behind costs only space.
func dropCacheEntry(entry string) { _ = os.RemoveAll(entry) }
