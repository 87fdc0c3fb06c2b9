package load

import (
	"path/filepath"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

// define claims an artifact's name, or its keys if it comes from the registry, and returns those
// that it may be kept under.
func (l *loader) define(kind flow.Kind, e *config.Element) []string {
	name, keys := e.Attr("name"), e.RegistryKeys()
	if keys == nil {
		e.Need("name")
	} else {
		name.Raw = keys[0]
	}
	isNew := l.Names.Define(kind, name)
	for _, key := range keys {
		l.Names.Alias(kind, key, keys[0])
	}
	switch l.Names.Building(kind, name.Trimmed()); {
	case !isNew:
		return nil
	case keys == nil:
		return []string{name.Trimmed()}
	}
	return keys
}

func (l *loader) addResource(e *config.Element) {
	if e.RegistryKeys() == nil {
		e.Invalid("<resource> belongs inside an <api>")
		e.Skip()
		return
	}
	value, _ := entryValue(e.Content())
	for _, key := range l.define(flow.KindEntry, e) {
		l.Entries[key] = value
	}
}

// registryOf returns the resources in the root folder of a <registry>, if it has one.
func registryOf(e *config.Element) []*config.Element {
	e.Skip()
	for _, p := range e.Children("parameter") {
		root := p.Text()
		if !p.Attr("name").Is("root") {
			continue
		}
		path, isFile := root.LocalPath()
		if !isFile {
			return nil
		}
		if dir, found := root.Locate(filepath.FromSlash(strings.TrimSuffix(path, "/"))); found {
			return root.ReadRegistry(dir)
		}
		root.Warn(sdk.Unresolved, "there is no folder %s, so the registry is empty; put it in the configuration's folder or the working directory", path)
		return nil
	}
	e.Report(sdk.Ignored, "<registry> has no effect: conf: and gov: keys are read from the folder registry, a project or a .car")
	return nil
}
