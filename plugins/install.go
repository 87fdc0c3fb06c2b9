package plugins

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/internal/atomicfile"
	"github.com/esb/esb/internal/near"
	"github.com/esb/esb/internal/userfile"
	"github.com/esb/esb/sdk"
)

func fileName(kind sdk.Kind, name string) string { return "esb-" + string(kind) + "-" + name }

// Install copies a program or a Wasm module into dir as esb-KIND-NAME, read-only, replacing that
// plugin atomically. It refuses a file that is no plugin, and one that claims another file's class.
func Install(dir, source string) (sdk.Description, error) {
	d, err := install(dir, source)
	if err != nil {
		return sdk.Description{}, fmt.Errorf("install %s: %w", source, err)
	}
	return d, nil
}

func install(dir, source string) (d sdk.Description, err error) {
	if info, err := os.Stat(source); err != nil {
		return d, userfile.WithoutPath(err)
	} else if !info.Mode().IsRegular() {
		return d, fmt.Errorf("it is not a file; give the binary that `go build` makes")
	}
	content, err := os.Open(source)
	if err != nil {
		return d, userfile.WithoutPath(err)
	}
	defer content.Close()
	if dir, err = filepath.Abs(dir); err != nil {
		return d, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return d, err
	}

	// The copy is what gets described: it is what will run, and the source may lack its execute bit.
	staged := filepath.Join(dir, ".install-"+rand.Text())
	if err := atomicfile.Write(staged, content, 0o555); err != nil {
		return d, err
	}
	defer os.Remove(staged)
	s, module := scanner{Options: Options{Dir: dir}}, isWasm(source)
	p, err := s.load(staged, module)
	if err != nil {
		return d, fmt.Errorf("not an esb plugin: %w", err)
	}
	defer p.Close()
	d = p.Description

	// A processor may have been installed in its other form.
	target := filepath.Join(dir, fileName(d.Kind, d.Name))
	otherForm := target + wasmSuffix
	if module {
		target, otherForm = otherForm, target
	}
	others, _ := s.scan(dir, func(path string) bool { return path != target && path != otherForm })
	defer closeAll(others) //nolint:errcheck // they were only looked at
	for _, other := range others {
		if name := sharedName(d, other.Description); name != "" {
			return d, fmt.Errorf("%s already has the %s class %q; remove it first", other.Path, d.Kind, name)
		}
	}
	if err := os.Rename(staged, target); err != nil {
		return d, err
	}
	if err := os.Remove(otherForm); err != nil && !os.IsNotExist(err) {
		return d, err
	}
	return d, atomicfile.SyncDir(dir)
}

// Remove deletes a plugin from dir. Name is its short name, a Java class name or its file's name.
// A file that no longer runs can be removed too.
func Remove(dir, name string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !os.IsNotExist(err) {
		return err
	}
	name = strings.TrimSpace(name)
	var matches, known []string
	for _, entry := range entries {
		if entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		for _, file := range []string{name, fileName(sdk.KindStore, name), fileName(sdk.KindProcessor, name), fileName(sdk.KindMediator, name)} {
			if strings.EqualFold(entry.Name(), file) || strings.EqualFold(entry.Name(), file+wasmSuffix) {
				matches = append(matches, entry.Name())
			}
		}
	}
	if slices.Contains(matches, name) {
		matches = []string{name}
	}
	if len(matches) == 0 {
		installed, _ := scanner{Options: Options{Dir: dir}}.scan(dir, func(string) bool { return true })
		defer closeAll(installed) //nolint:errcheck // they were only looked at
		for _, p := range installed {
			known = append(known, p.Name)
			if answersTo(p.Description, name) {
				matches = append(matches, filepath.Base(p.Path))
			}
		}
	}
	switch {
	case len(matches) == 0:
		return fmt.Errorf("no plugin %q is installed in %s%s", name, dir, near.Hint(name, known))
	case len(matches) > 1:
		return fmt.Errorf("%q could be %s; give the file's name", name, strings.Join(matches, " or "))
	}
	if err := os.Remove(filepath.Join(dir, matches[0])); err != nil {
		return err
	}
	return atomicfile.SyncDir(dir)
}
