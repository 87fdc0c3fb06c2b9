package host

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// Options says where a [Plugins] looks.
type Options struct {
	// Dir is the plugins directory. It need not exist.
	Dir string
	// Bundled are the plugins that this executable gave to [ServeBundled].
	Bundled []sdk.Description
	// Logger takes the host's log and the plugins'. Nil means the default logger.
	Logger *slog.Logger
	// WasmTimeout bounds a call to a module, and WasmMemory the bytes of an instance. Zero means the default.
	WasmTimeout time.Duration
	WasmMemory  int64
	// Account is charged with the instances of modules. Nil counts nothing.
	Account *budget.Account
}

// Plugins is the plugins that esb can use. Its methods may be called concurrently.
type Plugins struct {
	options  Options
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

// Scan looks in Dir, then for esb-store-* and esb-processor-* beside the executable, then among
// the bundled plugins. It leaves no process running, and compiles no module.
func Scan(o Options) *Plugins { return newScanner(o).host() }

// Rescan returns a host with the plugins as they are now. It shares with h those whose files have
// not changed, and each of the two is closed on its own. It fails if a plugin's file has become
// something else, since another plugin might then take over its classes unnoticed.
func (h *Plugins) Rescan() (*Plugins, error) {
	s := h.scanner()
	next := s.host()
	for _, p := range next.plugins {
		delete(s.known, p.key())
	}
	for _, gone := range s.known {
		if _, err := os.Stat(gone.Path); err == nil {
			broken := fmt.Errorf("the %s %s can no longer be loaded from %s", gone.Kind, gone.Name, gone.Path)
			return nil, errors.Join(broken, errors.Join(next.problems...), next.Close())
		}
	}
	return next, nil
}

// scanner returns one that shares the plugins of h.
func (h *Plugins) scanner() scanner {
	s := newScanner(h.options)
	for _, p := range h.plugins {
		s.known[p.key()] = p
	}
	return s
}

// key is a file's path, or for a bundled plugin its name.
func (p *Plugin) key() string {
	if p.Origin == originBundled {
		return fileName(p.Kind, p.Name)
	}
	return p.Path
}

func (s scanner) host() *Plugins {
	installed, problems := s.scan(s.Dir, func(string) bool { return true })
	if s.descriptions.changed {
		s.descriptions.save()
		// Reading modules leaves much garbage, which an idle server would keep for minutes.
		debug.FreeOSMemory()
	}
	return s.hostWith(installed, problems)
}

// hostWith adds to the installed plugins those of the other places.
func (s scanner) hostWith(installed []*Plugin, problems []error) *Plugins {
	logger := cmp.Or(s.Logger, slog.Default())
	h := &Plugins{options: s.Options, classes: map[class]*Plugin{}, problems: problems}
	h.add(installed)

	// This folder is not esb's own, so a file that only looks like a plugin stops nothing.
	self, err := os.Executable()
	if err == nil {
		beside, problems := s.scan(filepath.Dir(self), func(path string) bool {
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
	for _, d := range s.Bundled {
		// One that is shadowed now starts afresh, so that its process ends with the old host.
		if known := s.known[fileName(d.Kind, d.Name)]; known != nil && h.classes[classOf(d.Kind, d.Name)] == nil {
			bundled = append(bundled, known.share())
		} else {
			bundled = append(bundled, newPlugin(bundledManifest(d), originBundled, bundledProgram(self), logger))
		}
	}
	h.add(bundled)
	return h
}

// add takes the plugins of one place. A plugin that shadows another takes over its Java class names
// too, so that two versions of one store never run side by side on the same files.
func (h *Plugins) add(place []*Plugin) {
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
func (h *Plugins) Find(kind sdk.Kind, class string) (*Plugin, bool) {
	p, ok := h.classes[classOf(kind, class)]
	return p, ok
}

// List returns the plugins in the order of lookup, with the shadowed ones last.
func (h *Plugins) List() []*Plugin {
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
func (h *Plugins) Dir() string { return h.options.Dir }

// Problems names each file in Dir that is no plugin, and each two plugins in one place that claim
// one class.
func (h *Plugins) Problems() []error { return slices.Clone(h.problems) }

// Close closes every plugin.
func (h *Plugins) Close() error { return closeAll(h.plugins) }
