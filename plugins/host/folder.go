package host

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// folderGuard keeps a restarted plugin from taking a folder that has lost its files for a new one.
// It would start empty and accept messages, and the loss would never be noticed.
type folderGuard struct {
	dir      string
	hadFiles bool
}

// check is called before a store is opened.
func (g *folderGuard) check() error {
	if g.hadFiles && !hasFiles(g.dir) {
		return fmt.Errorf("%s is missing or empty, though it held the store's messages; put its files back, or stop esb and see `esb data check`", g.dir)
	}
	return nil
}

// opened is called after a store has been opened.
func (g *folderGuard) opened() { g.hadFiles = g.hadFiles || hasFiles(g.dir) }

func hasFiles(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != "lost+found" })
}
