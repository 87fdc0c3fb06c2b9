package config

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/userfile"
	"github.com/esb/esb/sdk"
)

// Confine has the file name only files inside some folders, from which its paths are then tried, and
// none in the forbidden one.
func (f *File) Confine(folders []string, forbidden string) {
	f.dirs, f.forbidden, f.confined = folders, forbidden, true
}

func (f *File) mayRead(path string) bool {
	return !f.confined || !IsInside(f.forbidden, path) && slices.ContainsFunc(f.dirs, func(dir string) bool { return IsInside(dir, path) })
}

// Locate finds a path that is named at a place: from the file's folder, from the configuration's,
// and then from the working directory. In a confined file it reports a path that leads elsewhere,
// and never returns one.
func (p Pos) Locate(path string) (string, bool) {
	f := p.file
	var places []string
	for _, dir := range f.dirs {
		if !filepath.IsAbs(path) {
			places = append(places, filepath.Join(dir, path))
		}
	}
	if !f.confined || filepath.IsAbs(path) {
		places = append(places, filepath.Clean(path))
	}
	for _, place := range places {
		if !f.mayRead(place) {
			p.Invalid("%s lies outside the configuration's folder, or in the data directory, where deployed XML may not read", path)
			return "", false
		}
		// A file that appears at a place that was tried changes the configuration too.
		f.report.located = append(f.report.located, place)
		if _, err := os.Stat(place); err == nil {
			return place, true
		}
	}
	if f.confined && len(places) > 0 {
		return places[0], false
	}
	return path, false
}

// IsInside reports whether a path lies in a folder. It follows links, and answers the same whether a file outside exists or not.
func IsInside(dir, path string) bool {
	relative, err := filepath.Rel(resolve(dir), resolve(path))
	return err == nil && filepath.IsLocal(relative)
}

func resolve(path string) string {
	path, _ = filepath.Abs(path)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

// ReadXML returns the text of an XML file that is named at a place, and where it lies. Without is
// what becomes of a file that is missing, which is only a warning.
func (p Pos) ReadXML(path, without string) (text []byte, located string) {
	if p.file.Archived {
		p.Invalid("an archive cannot name a file outside itself; put the document inside the artifact, or in the registry")
		return nil, ""
	}
	located, found := p.Locate(filepath.FromSlash(path))
	if !found {
		p.Warn(sdk.Unresolved, "there is no file %s, %s; put it in the configuration's folder or the working directory", path, without)
		return nil, ""
	}
	text, err := ReadFile(located)
	if err == nil {
		text, err = charset.DecodeXML(text, "")
	}
	if err != nil {
		p.Invalid("%s cannot be read: %v", located, userfile.WithoutPath(err))
		return nil, ""
	}
	return text, located
}
