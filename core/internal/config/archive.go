package config

import (
	"archive/zip"
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/internal/userfile"
	"github.com/esb/esb/sdk"
)

// Limits of one archive. Nothing is ever unpacked to disk.
const (
	MaxArchiveSize    = 256 << 20
	MaxArchiveEntries = 50_000
)

// serverRoles are the roles of the servers that esb stands in for.
var serverRoles = []string{"EnterpriseIntegrator", "EnterpriseServiceBus", "DataServicesServer"}

func isArchive(name string) bool { return strings.EqualFold(filepath.Ext(name), ".car") }

// archive is an open Carbon application.
type archive struct {
	*walker
	path, top string
	entries   map[string]*zip.File
}

func (w *walker) archive(name, top string) {
	if !w.firstVisit(name) {
		return
	}
	fail := func(format string, args ...any) { w.report.Add(name, Error, sdk.Invalid, format, args...) }
	z, err := zip.OpenReader(name)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		fail("the archive cannot be read: %v; export the .car again", userfile.WithoutPath(err))
		return
	}
	defer z.Close()
	if len(z.File) > MaxArchiveEntries {
		fail("the archive has more than %d entries; split it", MaxArchiveEntries)
		return
	}
	a := archive{walker: w, path: name, top: top, entries: map[string]*zip.File{}}
	room := uint64(MaxArchiveSize)
	for _, f := range z.File {
		// Archives made on Windows have backslashes.
		entry := path.Clean(strings.ReplaceAll(f.Name, `\`, "/"))
		switch {
		case !fs.ValidPath(entry):
			fail("the entry %.200q lies outside the archive; export the .car again", f.Name)
			return
		case f.UncompressedSize64 > room: // the reader refuses an entry that is longer than it says
			fail("the archive unpacks to more than %s; split it", units.Size(MaxArchiveSize))
			return
		case a.entries[entry] != nil && !f.FileInfo().IsDir():
			fail("the archive has the entry %.200q twice; export the .car again", f.Name)
			return
		}
		room, a.entries[entry] = room-f.UncompressedSize64, f
	}
	a.read()
}

// content returns false after reporting why it cannot. Each entry is read once at most, which bounds the work.
func (a archive) content(entry string) (data []byte, ok bool) {
	f := a.entries[entry]
	delete(a.entries, entry)
	err := errors.New("there is no such entry, or it is named twice")
	if f != nil && f.UncompressedSize64 > MaxFileSize {
		err = errors.New("it is larger than " + units.Size(MaxFileSize))
	} else if f != nil {
		var r io.ReadCloser
		if r, err = f.Open(); err == nil {
			defer r.Close()
			data, err = io.ReadAll(r)
		}
	}
	if err != nil {
		a.report.Add(a.path+"!/"+entry, Error, sdk.Invalid, "the entry cannot be read: %v; export the .car again", err)
	}
	return data, err == nil
}

// parse returns nil after reporting why it cannot.
func (a archive) parse(entry string) *Element {
	data, ok := a.content(entry)
	if !ok {
		return nil
	}
	root := a.report.Parse(a.path+"!/"+entry, data, filepath.Dir(a.path), a.top)
	if root != nil {
		root.file.Archived = true
	}
	return root
}

// descriptor is an artifact.xml, and the folder that it is in.
type descriptor struct {
	*Element
	folder string
}

func (a archive) read() {
	list := "artifacts.xml"
	if a.entries["metadata.xml"] != nil {
		list = "metadata.xml"
	}
	root := a.parse(list)
	if root == nil {
		return
	}
	root.Skip()
	descriptors := a.descriptors()
	for _, application := range root.Children("artifact") {
		for _, dependency := range application.Children("dependency") {
			name, version, role := dependency.Attr("artifact").Trimmed(), dependency.Attr("version").Trimmed(), dependency.Attr("serverRole")
			d, found := descriptors[[2]string{name, version}]
			switch {
			case !role.Empty() && !slices.ContainsFunc(serverRoles, role.Is):
				role.Report(sdk.Ignored, "%q is passed over: it is for a server with the role %s", name, role.Trimmed())
			case !found && !dependency.Attr("include").Bool(true):
			case !found:
				dependency.Invalid("the archive has no artifact %q of version %s; export the .car again", name, version)
			default:
				a.readArtifact(d)
			}
		}
	}
}

// descriptors finds the artifacts by name and version, since their folders may be named anything.
func (a archive) descriptors() map[[2]string]descriptor {
	found := map[[2]string]descriptor{}
	for entry := range a.entries {
		folder, file := path.Split(entry)
		if file != "artifact.xml" || folder == "" || strings.HasPrefix(folder, "__MACOSX/") {
			continue
		}
		if e := a.parse(entry); e != nil {
			e.Skip()
			found[[2]string{e.Attr("name").Trimmed(), e.Attr("version").Trimmed()}] = descriptor{e, folder}
		}
	}
	return found
}

func (a archive) readArtifact(d descriptor) {
	kind, file := d.Attr("type"), d.ChildText("file")
	entry := path.Join(d.folder, strings.ReplaceAll(file.Trimmed(), `\`, "/"))
	switch {
	case kind.Is("synapse/metadata"):
		kind.Report(sdk.Ignored, "the artifact has no effect: esb serves no API descriptions")
	case kind.Is("synapse/lib"), kind.Is("lib/synapse/mediator"):
		kind.Unsupported("connectors and Java mediators need a JVM; call the service's HTTP API with <call>")
	case !strings.HasPrefix(kind.Trimmed(), "synapse/") && !kind.Is("registry/resource"):
		kind.Unsupported("artifacts of the type %q are not supported; leave it out of the archive", kind.Trimmed())
	case file.Empty() || !strings.HasPrefix(entry, d.folder):
		file.Invalid("<file> must name a file in the artifact's own folder")
	case kind.Is("registry/resource"):
		a.registryInfo(entry, d.folder)
	default:
		if root := a.parse(entry); root != nil {
			a.roots = append(a.roots, root)
		}
	}
}
