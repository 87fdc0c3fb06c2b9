package store

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

const catalogueFormat = 2

// InboundSuffix follows an inbound endpoint's name where stored data has that in place of a store's:
// in the catalogue, and in the failures of messages that the first release parked.
const InboundSuffix = " (inbound)"

// catalogue lists every durable store that may hold messages, configured or not. A store is in it
// before its first message is written. Format 1 had no checksum, no Folders, no Inbound and no parameters.
type catalogue struct {
	Format int     `json:"format"`
	Stores []entry `json:"stores"`
	// Folders names the classes that keep messages in their folder. A class is added only once that
	// has files, so a kill cannot make a new folder look like a lost one.
	Folders []string `json:"folders,omitempty"`
}

// entry is enough to open a store that the configuration no longer has.
type entry struct {
	Name    string `json:"name"`
	Class   string `json:"class"`
	Beside  string `json:"beside,omitempty"`
	Inbound bool   `json:"inbound,omitempty"`
	// DeferredOf is optional in format 2: a release that ignores it lists the store as no longer configured.
	DeferredOf string `json:"deferredOf,omitempty"`
	// Params is nil if they are not known, or if the class needs none to find the messages.
	Params sdk.Params `json:"parameters,omitzero"`
	// Secrets names the parameters that are left out of Params, or are there with a part masked.
	Secrets []string `json:"secrets,omitempty"`
	// Files is the start of [Definition.Files]. Such a file, as jndi.properties, may say where the messages are.
	Files string `json:"files,omitempty"`
}

// identity tells stores apart: under one name, each class has its own messages.
type identity struct{ name, class string }

func (e entry) identity() identity      { return identity{e.Name, e.Class} }
func (d Definition) identity() identity { return identity{d.Name, d.Plugin.Name} }

func entryOf(d Definition) entry {
	e := entry{Name: d.Name, Class: d.Plugin.Name, Beside: d.Beside, Inbound: d.Inbound, DeferredOf: d.DeferredOf}
	if d.Inbound {
		e.Beside += InboundSuffix
	}
	if d.KeepsData() {
		return e
	}
	e.Files = markOf(d.Files)
	e.Params = sdk.Params{}
	for _, name := range slices.Sorted(maps.Keys(d.Params)) {
		value := d.Params[name]
		declared, _ := d.Plugin.Param(name)
		masked := credential.MaskValue(name, value)
		if declared.Secret || masked != value {
			e.Secrets = append(e.Secrets, name)
		}
		// A URL without its password still says where the messages are.
		if !declared.Secret && masked != credential.Masked {
			e.Params[name] = masked
		}
	}
	return e
}

// definition has no more of the plugin than its name.
func (e entry) definition() Definition {
	d := Definition{Name: e.Name, Params: e.Params, Beside: e.Beside, Inbound: e.Inbound, DeferredOf: e.DeferredOf}
	d.Plugin.Name = e.Class
	if e.Inbound {
		d.Beside = strings.TrimSuffix(e.Beside, InboundSuffix)
	}
	return d
}

// readCatalogue returns a Format of 0 for a directory that need not have a catalogue yet.
func readCatalogue(dataDir string) (catalogue, error) {
	data, err := datadir.ReadFile(dataDir, datadir.StoresFile)
	if data == nil {
		return catalogue{}, err
	}
	return decodeCatalogue(filepath.Join(dataDir, datadir.StoresFile), data)
}

func decodeCatalogue(path string, data []byte) (catalogue, error) {
	var c catalogue
	if err := datadir.Decode(path, data, &c, &c.Format, catalogueFormat); err != nil {
		return catalogue{}, err
	}
	if slices.ContainsFunc(c.Stores, entry.isInvalid) {
		return catalogue{}, &datadir.DamageError{Path: path, Problem: "lists a store with no name, or with no valid class"}
	}
	if c.Format == 1 {
		for i, e := range c.Stores {
			c.Stores[i].Inbound = strings.HasSuffix(e.Beside, InboundSuffix)
		}
	}
	return c, nil
}

// isInvalid also keeps a class from leading out of the stores' folder.
func (e entry) isInvalid() bool {
	return e.Name == "" || !filepath.IsLocal(e.Class) || filepath.Base(e.Class) != e.Class || e.Class == "."
}

// write leaves an unchanged file alone, so that esb starts on a full disk and drains it.
func (c catalogue) write(dataDir string) error {
	c.Format = catalogueFormat
	c.Stores = append([]entry{}, c.Stores...)
	slices.SortFunc(c.Stores, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Class, b.Class))
	})
	c.Folders = slices.Compact(slices.Sorted(slices.Values(c.Folders)))
	data, err := datadir.MarshalChecked(c)
	if err != nil {
		return err
	}
	old, _ := os.ReadFile(filepath.Join(dataDir, datadir.StoresFile))
	if bytes.Equal(old, data) {
		return nil
	}
	return datadir.WriteFile(dataDir, datadir.StoresFile, data)
}

// save writes the catalogue, with any stores that are about to be added. The caller holds changing.
func (s *Set) save(adding ...*Open) error {
	entries := map[identity]entry{}
	for id, l := range s.leftovers {
		if !l.volatile {
			entries[id] = l.entry
		}
	}
	for _, o := range append(s.List(), adding...) {
		if o.IsDurable() {
			entries[o.identity()] = entryOf(o.Definition)
		}
	}
	c := catalogue{Stores: slices.Collect(maps.Values(entries))}
	// The folder of a class that has no store left holds no message, and may be removed.
	maps.DeleteFunc(s.usedFolders, func(class string, _ bool) bool {
		return !slices.ContainsFunc(c.Stores, func(e entry) bool { return e.Class == class })
	})
	c.Folders = slices.Collect(maps.Keys(s.usedFolders))
	return c.write(s.dir.Path())
}

// trySave only logs a failure, since a full disk must not stop the deliveries that would free it.
// [Set.Tidy] tries again.
func (s *Set) trySave() {
	err := s.save()
	if err != nil && !s.unsaved {
		s.logger.Error("the list of stores was not brought up to date; esb keeps trying", "error", err)
	}
	s.unsaved = err != nil
}
