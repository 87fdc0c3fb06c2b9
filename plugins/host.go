package plugins

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/esb/esb/sdk"
)

// describeAtOnce bounds the programs that a look through a folder runs at one time.
const describeAtOnce = 8

// Options says where a [Host] looks.
type Options struct {
	// Dir is the plugins directory. It need not exist.
	Dir string
	// Bundled are the plugins that this executable gave to [ServeBundled].
	Bundled []sdk.Description
	// Logger takes the host's log and the plugins'. Nil means the default logger.
	Logger *slog.Logger
}

// Host is the plugins that esb can use. Its methods may be called concurrently.
type Host struct {
	dir      string
	plugins  []*Plugin
	classes  map[class]*Plugin
	problems []error
}

// class is a name that a plugin answers to, in lower case.
type class struct {
	kind sdk.Kind
	name string
}

func classOf(kind sdk.Kind, name string) class {
	return class{kind, strings.ToLower(strings.TrimSpace(name))}
}

// NewHost looks in Dir, then for esb-store-* and esb-processor-* beside the executable, then among
// the bundled plugins. It leaves no process running.
func NewHost(o Options) *Host {
	logger := cmp.Or(o.Logger, slog.Default())
	h := &Host{dir: o.Dir, classes: map[class]*Plugin{}}

	installed, problems := scan(o.Dir, logger, func(string) bool { return true })
	h.problems = problems
	h.add(installed)

	// This folder is not esb's own, so a file that only looks like a plugin stops nothing.
	self, err := os.Executable()
	if err == nil {
		beside, problems := scan(filepath.Dir(self), logger, func(path string) bool {
			name := filepath.Base(path)
			return (strings.HasPrefix(name, "esb-store-") || strings.HasPrefix(name, "esb-processor-")) && runnable(path) == nil
		})
		for _, err := range problems {
			logger.Warn("passed over a file beside esb", "error", err)
		}
		for _, p := range beside {
			p.Origin = originBeside
		}
		h.add(beside)
	}

	var bundled []*Plugin
	for _, d := range o.Bundled {
		bundled = append(bundled, newPlugin(bundledManifest(d), originBundled, self, logger))
	}
	h.add(bundled)
	return h
}

// scan describes the wanted files of a folder, in the order of their names.
func scan(dir string, logger *slog.Logger, wanted func(path string) bool) ([]*Plugin, []error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, []error{fmt.Errorf("read the plugins directory: %w", err)}
	}
	found, problems := make([]*Plugin, len(entries)), make([]error, len(entries))
	var wg sync.WaitGroup
	turns := make(chan struct{}, describeAtOnce)
	for i, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if strings.HasPrefix(entry.Name(), ".") || !wanted(path) {
			continue
		}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			continue
		}
		turns <- struct{}{}
		wg.Go(func() {
			found[i], problems[i] = Open(path, logger)
			<-turns
		})
	}
	wg.Wait()
	return slices.DeleteFunc(found, func(p *Plugin) bool { return p == nil }),
		slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

// add takes the plugins of one place. A plugin that shadows another takes over its Java class names
// too, so that two versions of one store never run side by side on the same files.
func (h *Host) add(place []*Plugin) {
	for i, p := range place {
		for _, earlier := range place[:i] {
			if name := sharedName(earlier.Description, p.Description); name != "" {
				h.problems = append(h.problems, fmt.Errorf("%s and %s both claim the %s class %q; remove one", earlier.Path, p.Path, p.Kind, name))
			}
		}
		winner := cmp.Or(h.classes[classOf(p.Kind, p.Name)], p)
		p.Shadowed = winner != p
		for _, name := range names(p.Description) {
			if c := classOf(p.Kind, name); h.classes[c] == nil {
				h.classes[c] = winner
			}
		}
		h.plugins = append(h.plugins, p)
	}
}

func names(d sdk.Description) []string { return append([]string{d.Name}, d.Classes...) }

func answersTo(d sdk.Description, name string) bool {
	return slices.ContainsFunc(names(d), func(n string) bool { return classOf(d.Kind, n) == classOf(d.Kind, name) })
}

// sharedName returns a class that both plugins answer to, or "".
func sharedName(a, b sdk.Description) string {
	for _, name := range names(a) {
		if a.Kind == b.Kind && answersTo(b, name) {
			return name
		}
	}
	return ""
}

// Find returns the plugin for a short name or a Java class name, in any letter case.
func (h *Host) Find(kind sdk.Kind, class string) (*Plugin, bool) {
	p, ok := h.classes[classOf(kind, class)]
	return p, ok
}

// List returns the plugins in the order of lookup, with the shadowed ones last.
func (h *Host) List() []*Plugin {
	var winners, shadowed []*Plugin
	for _, p := range h.plugins {
		if p.Shadowed {
			shadowed = append(shadowed, p)
		} else {
			winners = append(winners, p)
		}
	}
	return append(winners, shadowed...)
}

// Dir is the plugins directory.
func (h *Host) Dir() string { return h.dir }

// Problems names each file in Dir that is no plugin, and each two plugins in one place that claim
// one class.
func (h *Host) Problems() []error { return slices.Clone(h.problems) }

// Close closes every plugin.
func (h *Host) Close() error {
	errs := make([]error, len(h.plugins))
	var wg sync.WaitGroup
	for i, p := range h.plugins {
		wg.Go(func() { errs[i] = p.Close() })
	}
	wg.Wait()
	return errors.Join(errs...)
}
