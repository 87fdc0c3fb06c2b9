package backup

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/sdk"
)

// storeClass is a store plugin that has used the directory.
type storeClass struct {
	name string
	// plugin is the zero value if it is not installed.
	plugin sdk.Plugin
	// stores are the names that the list of stores has for it.
	stores   []string
	hasFiles bool
}

func (c storeClass) folder() string { return filepath.Join(datadir.StoresFolder, c.name) }

func (c storeClass) canExport() bool { return c.plugin.Data != nil && c.hasFiles }

// findPlugin goes by the plugin's own name alone, which is its folder's.
func findPlugin(plugins *host.Plugins, name string) sdk.Plugin {
	p, found := plugins.Find(sdk.KindStore, name)
	if !found || p.Name != name {
		return sdk.Plugin{}
	}
	return p.Plugin
}

func (r *reading) listClasses() ([]storeClass, error) {
	storesOf := map[string][]string{}
	// The list's damage is reported when it is copied.
	known, _ := store.Known(r.Dir)
	for _, k := range known {
		storesOf[k.Class] = append(storesOf[k.Class], k.Name)
	}
	folders, err := listFolder(filepath.Join(r.Dir, datadir.StoresFolder))
	if err != nil {
		return nil, err
	}
	names := slices.Collect(maps.Keys(storesOf))
	for _, f := range folders {
		// A class's folder may be a link to another disk.
		if !f.Type().IsRegular() {
			names = append(names, f.Name())
		}
	}
	slices.Sort(names)
	var classes []storeClass
	for _, name := range slices.Compact(names) {
		c := storeClass{name: name, plugin: findPlugin(r.Plugins, name), stores: storesOf[name]}
		files, err := listFolder(filepath.Join(r.Dir, c.folder()))
		if err != nil {
			return nil, err
		}
		c.hasFiles = len(files) > 0
		classes = append(classes, c)
	}
	return classes, nil
}

// listFolder takes a missing folder for an empty one, and a new file system too.
func listFolder(path string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == datadir.LostAndFound }), err
}

// reportLostFolder lists the stores that went with their folder. How many messages they held is not known.
func (r *reading) reportLostFolder(c storeClass) {
	if !r.isDamaged(c.folder()) {
		return
	}
	for _, name := range c.stores {
		r.report.Stores = append(r.report.Stores, Store{StoreReport: sdk.StoreReport{Name: name, Uncertain: true}, Class: c.name})
	}
}

// copyPlainly takes the folder of a class that cannot export it, and says what that leaves in doubt.
func (r *reading) copyPlainly(ctx context.Context, c storeClass) error {
	if c.plugin.Data != nil || r.isDamaged(c.folder()) {
		return nil
	}
	installed := c.plugin.Name != ""
	onBroker := c.plugin.Inbound != nil || c.plugin.Outbound != nil
	path := filepath.Join(r.Dir, c.folder())
	_, err := os.Stat(path)
	missing := errors.Is(err, fs.ErrNotExist)
	if missing && !onBroker {
		r.report.note("%s is missing; any messages that the plugin kept there are lost", c.folder())
		return nil
	}
	if onBroker || !c.hasFiles {
		r.report.NotIncluded = append(r.report.NotIncluded, c.stores...)
	}
	if missing {
		return nil
	}
	if installed && !slices.Contains(c.plugin.Capabilities, sdk.Durable) && r.Server != nil {
		r.report.note("the stores of the class %s are not durable, and their messages are left out", c.name)
	}
	switch {
	case !c.hasFiles:
		// The empty folder is copied, so that it does not look lost.
	case !installed:
		r.report.note("%s is taken as plain files, unchecked, since the plugin %s is not installed (see --plugins); what its stores keep on a broker is left out", c.folder(), c.name)
	case !onBroker:
		r.report.note("%s is taken as plain files, unchecked, since the plugin %s cannot export it", c.folder(), c.name)
	}
	if r.Server != nil && c.hasFiles && !onBroker && r.purpose == backingUp {
		r.report.note("the copy of %s is not consistent, since the server was running: a message that moved meanwhile may be missing from it; stop esb for a consistent one", c.folder())
	}
	// The last part makes the walk follow a folder that is a link.
	return filepath.WalkDir(path+"/.", func(path string, entry fs.DirEntry, err error) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return r.unreadable(path, err)
		}
		return r.copyEntry(path, entry)
	})
}

func (r *reading) copyEntry(path string, entry fs.DirEntry) error {
	name, err := filepath.Rel(r.Dir, path)
	switch {
	case err != nil:
		return err
	case entry.IsDir() && entry.Name() == datadir.LostAndFound:
		return fs.SkipDir
	case entry.IsDir() && r.add == nil:
		return nil
	case entry.IsDir():
		return r.add(Folder, name, strings.NewReader(""))
	case !entry.Type().IsRegular():
		r.report.note("%s is not a regular file, and is left out", name)
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return r.unreadable(path, err)
	}
	defer f.Close()
	content := &watchedReader{from: f}
	if r.add == nil {
		_, err = io.Copy(io.Discard, content)
	} else {
		err = r.add(File, name, content)
	}
	if content.err != nil {
		return r.unreadable(path, content.err)
	}
	return err
}

// unreadable allows for a running store, which removes a file once it has no more use for it.
func (r *reading) unreadable(path string, err error) error {
	if r.Server != nil && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return r.addDamage(datadir.ReadError(path, err))
}

// watchedReader tells a failure to read from a failure to write.
type watchedReader struct {
	from io.Reader
	err  error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.from.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}
