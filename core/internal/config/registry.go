package config

import (
	"bytes"
	"encoding/xml"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/internal/userfile"
	"github.com/esb/esb/sdk"
)

// A registry is read whole when the configuration is, so a key is only ever looked up, and never
// opens a file.
const (
	MaxRegistrySize      = 256 << 20
	MaxRegistryResources = 50_000

	// Resource is the name of the element that stands for a resource which is no Synapse artifact.
	Resource = "resource"
)

// registryRoots gives the path that each prefix of a key stands for, the most specific first.
var registryRoots = [][2]string{
	{"resources:", "/_system/governance/mi-resources/"},
	{"conf:", "/_system/config/"}, {"gov:", "/_system/governance/"}, {"local:", "/_system/local/"},
}

// IsRegistryKey reports whether a name starts as the keys of WSO2's registry do.
func IsRegistryKey(name string) bool {
	return slices.ContainsFunc(registryRoots, func(root [2]string) bool { return strings.HasPrefix(name, root[0]) })
}

// RegistryKeys returns the ways to write the key of a root element, or nil if it is not from a registry.
func (e *Element) RegistryKeys() []string {
	key := e.file.key
	if key == "" || e.parent != nil {
		return nil
	}
	keys := []string{key}
	for _, root := range registryRoots {
		if rest, ok := strings.CutPrefix(key, root[1]); ok {
			keys = append(keys, root[0]+"/"+rest, root[0]+rest)
		}
	}
	return keys
}

// Content is the text of a [Resource].
func (e *Element) Content() []byte { return e.file.text }

// resource returns the root element for a resource, or nil. One that is no text cannot be used, and
// is left out.
func (r *Report) resource(name, key string, data []byte, dirs ...string) *Element {
	r.resources, r.resourceBytes = r.resources+1, r.resourceBytes+len(data)
	if r.registryIsFull() {
		r.Add(name, Error, sdk.Invalid, "the registry has more than %d resources or %s; leave out those that no key names", MaxRegistryResources, units.Size(MaxRegistrySize))
		return nil
	}
	text, err := charset.DecodeXML(data, "")
	if err != nil {
		return nil
	}
	if !isArtifact(text) {
		f := &File{Path: name, key: key, plain: true, text: text, lines: []int{0}, report: r}
		return f.parse()
	}
	root := r.Parse(name, data, dirs...)
	if root != nil {
		root.file.key = key
	}
	return root
}

func (r *Report) registryIsFull() bool {
	return r.resources > MaxRegistryResources || r.resourceBytes > MaxRegistrySize
}

func isArtifact(text []byte) bool {
	d := xml.NewDecoder(bytes.NewReader(text))
	d.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	for {
		token, err := d.Token()
		if start, ok := token.(xml.StartElement); ok || err != nil {
			return start.Name.Space == Namespace && slices.Contains([]string{"sequence", "endpoint", "template"}, start.Name.Local)
		}
	}
}

// ReadRegistry returns the resources in a folder, each under its path in there.
func (p Pos) ReadRegistry(dir string) []*Element {
	w := walker{report: p.file.report, seen: map[string]bool{}}
	w.resources(dir, "", dir)
	w.roots = slices.DeleteFunc(w.roots, func(root *Element) bool { return !p.file.mayRead(root.file.Path) })
	for _, root := range w.roots {
		if p.file.confined {
			root.file.Confine(p.file.dirs, p.file.forbidden)
		}
	}
	return w.roots
}

// resources reads a file or a folder tree, whose key is prefix. It follows no link out of the folder.
func (w *walker) resources(from, prefix, top string) {
	if resolved, err := filepath.EvalSymlinks(from); err == nil {
		from = resolved
	}
	w.report.located = append(w.report.located, from)
	_ = filepath.WalkDir(from, func(name string, entry fs.DirEntry, err error) error { // errors are reported below
		switch {
		case w.report.registryIsFull():
			return fs.SkipAll
		case err != nil:
		case name != from && strings.HasPrefix(entry.Name(), ".") && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() || strings.HasPrefix(entry.Name(), "."):
			return nil
		case !IsInside(from, name):
			w.report.Add(name, Warning, sdk.Ignored, "the link leads out of the registry's folder, and is passed over")
			return nil
		}
		if info, statErr := os.Stat(name); err == nil && (statErr != nil || !info.Mode().IsRegular()) {
			return nil
		}
		var data []byte
		if err == nil {
			data, err = ReadFile(name)
		}
		if err != nil {
			w.report.Add(name, Error, sdk.Invalid, "the registry's resource cannot be read: %v", userfile.WithoutPath(err))
			return nil
		}
		w.firstVisit(name)
		relative, _ := filepath.Rel(from, name)
		w.add(w.report.resource(name, path.Join(prefix, filepath.ToSlash(relative)), data, filepath.Dir(name), top))
		return nil
	})
}

func (w *walker) add(root *Element) {
	if root != nil {
		w.roots = append(w.roots, root)
	}
}

// registryFolder reads Micro Integrator's layout, if dir has it.
func (w *walker) registryFolder(dir, top string) {
	for _, part := range []string{"config", "governance", "local"} {
		name := filepath.Join(dir, "registry", part)
		if info, err := os.Stat(name); err == nil && info.IsDir() && w.firstVisit(name) {
			w.resources(name, "/_system/"+part, top)
		}
	}
}

// item is a file or a folder that a project or an archive puts into the registry.
type item struct {
	config Value
	// source is its path beside the list, and key where it goes.
	source, key string
}

// items reads the <item> and <collection> children of an element.
func items(e *Element) []item {
	var all []item
	for kind, child := range map[string]string{"item": "file", "collection": "directory"} {
		for _, one := range e.Children(kind) {
			source := one.ChildText(child)
			i := item{config: source, source: path.Clean(strings.ReplaceAll(source.Trimmed(), `\`, "/")), key: path.Clean("/" + one.ChildText("path").Trimmed())}
			if kind == "item" {
				i.key = path.Join(i.key, path.Base(i.source))
			}
			if fs.ValidPath(i.source) && i.source != "." {
				all = append(all, i)
			} else {
				source.Invalid("<%s> must name something inside the resource's own folder", child)
			}
		}
	}
	return all
}

// project reads the resources that a folder's artifact.xml lists, as WSO2's editors write it.
func (w *walker) project(dir, top string) {
	name := filepath.Join(dir, "artifact.xml")
	data, err := ReadFile(name)
	if err != nil || !bytes.Contains(data, []byte("registry/resource")) {
		return
	}
	root := w.file(name, top)
	if root == nil {
		return
	}
	root.Skip()
	for _, artifact := range root.Children("artifact") {
		for _, i := range items(artifact) {
			// Newer editors keep a file under its path in the registry.
			inTree := strings.TrimPrefix(i.key, registryRoots[0][1])
			if inTree == i.key {
				inTree = strings.NewReplacer("/_system/config/", "conf/", "/_system/governance/", "gov/").Replace(i.key)
			}
			at := slices.IndexFunc([]string{i.source, inTree}, func(place string) bool {
				_, err := os.Stat(filepath.Join(dir, place))
				return err == nil && IsInside(dir, filepath.Join(dir, place))
			})
			if at < 0 {
				i.config.Warn(sdk.Unresolved, "there is no %s in this folder, so the registry lacks %s", i.source, i.key)
				continue
			}
			w.resources(filepath.Join(dir, []string{i.source, inTree}[at]), i.key, top)
		}
	}
}

// registryInfo reads the resources that an archive's registry-info.xml lists.
func (a archive) registryInfo(entry, folder string) {
	root := a.parse(entry)
	if root == nil {
		return
	}
	root.Skip()
	for _, i := range items(root) {
		from, found := path.Join(folder, "resources", i.source), false
		for _, name := range a.under(from) {
			found = true
			if data, ok := a.content(name); ok && !a.report.registryIsFull() {
				if resource := a.report.resource(a.path+"!/"+name, i.key+strings.TrimPrefix(name, from), data, filepath.Dir(a.path), a.top); resource != nil {
					resource.file.Archived = true
					a.add(resource)
				}
			}
		}
		if !found {
			i.config.Invalid("the archive has no %s; export the .car again", from)
		}
	}
}

// under lists the file with a name, or those in the folder with it.
func (a archive) under(name string) []string {
	if f := a.entries[name]; f != nil && !f.FileInfo().IsDir() {
		return []string{name}
	}
	var names []string
	for entry, f := range a.entries {
		if strings.HasPrefix(entry, name+"/") && !f.FileInfo().IsDir() {
			names = append(names, entry)
		}
	}
	slices.Sort(names)
	return names
}
