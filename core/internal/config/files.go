package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/internal/userfile"
	"github.com/esb/esb/sdk"
)

// Read returns the root element of each file under the paths, which are files, archives or folder trees.
func (r *Report) Read(paths []string) []*Element {
	w := walker{report: r, seen: map[string]bool{}}
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			r.Add(path, Error, sdk.Invalid, "%v; pass --config with a Synapse XML file or a folder of them", userfile.WithoutPath(err))
		case info.IsDir():
			if w.folder(path, path) == 0 {
				r.Add(path, Error, sdk.Invalid, "the folder holds no Synapse .xml or .car file; pass --config with one that does")
			}
		case isArchive(path):
			w.archive(path, filepath.Dir(path))
		default:
			if root := w.file(path, filepath.Dir(path)); root != nil {
				w.roots = append(w.roots, root)
			}
			w.registryFolder(filepath.Dir(path), filepath.Dir(path))
		}
	}
	return w.roots
}

type walker struct {
	report *Report
	roots  []*Element
	// seen holds real paths, so that links neither loop nor define an artifact twice.
	seen map[string]bool
}

func (w *walker) firstVisit(path string) bool {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path, _ = filepath.Abs(resolved)
	}
	first := !w.seen[path]
	w.seen[path] = true
	return first
}

// folder returns how many entries were, or may have been, configuration.
func (w *walker) folder(dir, top string) (found int) {
	if !w.firstVisit(dir) {
		return 1
	}
	// What belongs to the registry is claimed first, so that it is not read as artifacts.
	before := len(w.roots)
	w.registryFolder(dir, top)
	w.project(dir, top)
	found = len(w.roots) - before
	entries, err := os.ReadDir(dir)
	if err != nil {
		w.report.Add(dir, Error, sdk.Invalid, "the folder cannot be read: %v", userfile.WithoutPath(err))
		return 1
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		info, err := os.Stat(path)
		switch {
		case strings.HasPrefix(entry.Name(), "."), isBuildOutput(path):
		case err == nil && info.IsDir():
			found += w.folder(path, top)
		case isArchive(path):
			found++
			w.archive(path, top)
		case strings.EqualFold(filepath.Ext(path), ".xml"):
			root := w.file(path, top)
			if root != nil && isOtherXML(root) {
				root.Report(sdk.Ignored, "the file is passed over: <%s> is not Synapse configuration", root.tag())
				root.Skip()
				continue
			}
			if found++; root != nil {
				w.roots = append(w.roots, root)
			}
		}
	}
	return found
}

// isBuildOutput recognises Maven's target folder, which holds a second copy of each artifact.
func isBuildOutput(path string) bool {
	if filepath.Base(path) != "target" {
		return false
	}
	_, err := os.Stat(filepath.Join(filepath.Dir(path), "pom.xml"))
	return err == nil
}

// isOtherXML recognises the files that lie among a project's artifacts. A namespace that mentions
// Synapse is a misspelling, which must not pass as one of them.
func isOtherXML(root *Element) bool {
	if root.IsSynapse() {
		return root.Name == "artifacts" || root.Name == "artifact" || root.Name == "project"
	}
	return !strings.Contains(strings.ToLower(root.Space), "ws.apache.org/")
}

func (w *walker) file(path, top string) *Element {
	if !w.firstVisit(path) {
		return nil
	}
	data, err := ReadFile(path)
	if err != nil {
		w.report.Add(path, Error, sdk.Invalid, "the file cannot be read: %v", userfile.WithoutPath(err))
		return nil
	}
	return w.report.Parse(path, data, filepath.Dir(path), top)
}

// ReadFile reads a file of up to [MaxFileSize].
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxFileSize+1))
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("it is larger than %s", units.Size(MaxFileSize))
	}
	return data, err
}
