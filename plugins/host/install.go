package host

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/esb/esb/internal/atomicfile"
	"github.com/esb/esb/internal/near"
	"github.com/esb/esb/internal/userfile"
	"github.com/esb/esb/sdk"
)

// stagedPrefix starts the name of a copy that is being checked. A scan passes over it, as a dot file.
const stagedPrefix = ".install-"

func fileName(kind sdk.Kind, name string) string { return "esb-" + string(kind) + "-" + name }

// Installer changes a plugins directory. Each change is whole or absent, and they take turns.
type Installer struct {
	Options
	// Check, if set, is shown each change before it is made. An error refuses the change.
	Check func(Change) error
}

// Change is a change to a plugins directory.
type Change struct {
	// Old answers to the plugin's name before the change, and New after it. Either may be nil or bundled.
	Old, New *Plugin
	// Before and After are all the plugins. They are closed when Check returns.
	Before, After *Plugins
}

// Start starts a program's process, to see that it can. It does nothing for a module.
func (p *Plugin) Start(ctx context.Context) error {
	if p.supervisor == nil {
		return nil
	}
	_, err := p.supervisor.need(ctx)
	return err
}

// edit is a change in the making. It holds the directory's lock.
type edit struct {
	Installer
	lock   *os.File
	before *Plugins
	// scanner shares the plugins of before.
	scanner scanner
}

func (i Installer) begin() (*edit, error) {
	var err error
	i.Dir, err = filepath.Abs(i.Dir)
	if err != nil {
		return nil, err
	}
	lock, err := os.Open(i.Dir)
	if err != nil {
		return nil, err
	}
	// Some network file systems have no locks. There, two changes at once are each still whole.
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX) == nil {
		removeStaged(i.Dir)
	}
	before := Scan(i.Options)
	return &edit{Installer: i, lock: lock, before: before, scanner: before.scanner()}, nil
}

// removeStaged deletes the copies that interrupted installs have left. One that stays costs only space.
func removeStaged(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), stagedPrefix) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func (e *edit) end() {
	_ = e.before.Close()
	_ = e.lock.Close()
}

// review checks the directory as it would be without some files, and with the plugin coming, if
// there is one. It closes that. The plugins in its result are good only for their descriptions.
func (e *edit) review(leaving []string, coming *Plugin) (Change, error) {
	installed, problems := e.scanner.scan(e.Dir, func(path string) bool { return !slices.Contains(leaving, path) })
	subject := coming
	var conflict error
	if coming != nil {
		conflict = classConflict(coming, installed)
		installed = append(installed, coming)
	}
	after := e.scanner.hostWith(installed, problems)
	defer after.Close()
	if conflict != nil {
		return Change{}, conflict
	}
	if subject == nil {
		subject = e.installedAt(leaving)
	}
	change := Change{Before: e.before, After: after}
	if subject != nil {
		change.Old, _ = e.before.Find(subject.Kind, subject.Name)
		change.New, _ = after.Find(subject.Kind, subject.Name)
	}
	if e.Check == nil {
		return change, nil
	}
	return change, e.Check(change)
}

func classConflict(p *Plugin, others []*Plugin) error {
	for _, other := range others {
		name := sharedName(p.Description, other.Description)
		if name != "" {
			return fmt.Errorf("%s already has the %s class %q; remove it first", other.Path, p.Kind, name)
		}
	}
	return nil
}

// installedAt returns the plugin that is in one of some files now, or nil.
func (e *edit) installedAt(paths []string) *Plugin {
	for _, p := range e.before.plugins {
		if p.Origin == originInstalled && slices.Contains(paths, p.Path) {
			return p
		}
	}
	return nil
}

// forms returns a file's path, and that of the same plugin in its other form, program or module.
func forms(path string) []string {
	program, isModule := strings.CutSuffix(path, wasmSuffix)
	if isModule {
		return []string{path, program}
	}
	return []string{path, path + wasmSuffix}
}

// put moves a plugin's file to its place in the directory.
func (e *edit) put(p *Plugin, target string) error {
	err := os.Rename(p.Path, target)
	if err != nil {
		return err
	}
	err = removeIfThere(forms(target)[1])
	if err != nil {
		return err
	}
	if p.Module != nil {
		// The rename has changed the file's version, so this finds its description by its content.
		_ = (&Module{path: target, options: p.Module.options}).describe(e.scanner.descriptions)
		e.scanner.descriptions.save()
	}
	return atomicfile.SyncDir(e.Dir)
}

func removeIfThere(path string) error {
	err := os.Remove(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// Install copies a program or a Wasm module into the directory as esb-KIND-NAME, read-only. It
// keeps the version that it replaces for [Installer.Rollback]. It refuses a file that is no plugin,
// and one that claims another file's class.
func (i Installer) Install(source string) (Change, error) {
	change, err := i.install(source)
	if err != nil {
		return Change{}, fmt.Errorf("install %s: %w", source, err)
	}
	return change, nil
}

func (i Installer) install(source string) (Change, error) {
	content, err := openSource(source)
	if err != nil {
		return Change{}, err
	}
	defer content.Close()
	err = os.MkdirAll(i.Dir, 0o755)
	if err != nil {
		return Change{}, err
	}
	e, err := i.begin()
	if err != nil {
		return Change{}, err
	}
	defer e.end()

	// The copy is what gets checked: it is what will run, and the source may lack its execute bit.
	staged := filepath.Join(e.Dir, stagedPrefix+rand.Text())
	err = atomicfile.Write(staged, content, 0o555)
	if err != nil {
		return Change{}, err
	}
	defer os.Remove(staged)
	p, err := e.scanner.load(staged, isWasm(source))
	if err != nil {
		return Change{}, fmt.Errorf("not an esb plugin: %w", err)
	}
	target := filepath.Join(e.Dir, fileName(p.Kind, p.Name))
	if p.Module != nil {
		target += wasmSuffix
	}
	change, err := e.review(forms(target), p)
	if err != nil {
		return Change{}, err
	}
	err = e.keepReplaced(change, target)
	if err != nil {
		return Change{}, fmt.Errorf("keep the version that it replaces: %w", err)
	}
	return change, e.put(p, target)
}

func openSource(source string) (*os.File, error) {
	info, err := os.Stat(source)
	if err != nil {
		return nil, userfile.WithoutPath(err)
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a file; give the binary that `go build` makes")
	}
	content, err := os.Open(source)
	if err != nil {
		return nil, userfile.WithoutPath(err)
	}
	return content, nil
}

// Remove takes a plugin out of the directory, and keeps it for [Installer.Rollback]. Name is its short
// name, a Java class name or its file's name. A file that no longer runs can be removed too.
func (i Installer) Remove(name string) error {
	name = strings.TrimSpace(name)
	absent := fmt.Sprintf("no plugin %q is installed in %s", name, i.Dir)
	e, err := i.begin()
	if errors.Is(err, os.ErrNotExist) {
		return errors.New(absent)
	}
	if err != nil {
		return err
	}
	defer e.end()
	path, err := e.findFile(e.Dir, name)
	if err != nil {
		return err
	}
	if path == "" {
		return errors.New(absent + near.Hint(name, e.installedNames()))
	}
	_, err = e.review([]string{path}, nil)
	if err != nil {
		return err
	}
	if e.installedAt([]string{path}) != nil {
		err = e.keep(path)
	}
	if err != nil {
		return fmt.Errorf("keep %s for a rollback: %w", path, err)
	}
	err = os.Remove(path)
	if err != nil {
		return err
	}
	return atomicfile.SyncDir(e.Dir)
}

func (e *edit) installedNames() []string {
	var known []string
	for _, p := range e.before.plugins {
		if p.Origin == originInstalled {
			known = append(known, p.Name)
		}
	}
	return known
}

// findFile returns the path of the file in a folder that a name means, or "".
func (e *edit) findFile(dir, name string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	wanted := []string{name, fileName(sdk.KindStore, name), fileName(sdk.KindProcessor, name), fileName(sdk.KindMediator, name)}
	var matches []string
	for _, entry := range entries {
		file := entry.Name()
		means := func(w string) bool { return strings.EqualFold(file, w) || strings.EqualFold(file, w+wasmSuffix) }
		if !entry.IsDir() && !strings.HasPrefix(file, ".") && slices.ContainsFunc(wanted, means) {
			matches = append(matches, file)
		}
	}
	if slices.Contains(matches, name) {
		matches = []string{name}
	}
	if len(matches) == 0 {
		matches = e.filesAnswering(dir, name)
	}
	switch len(matches) {
	case 0:
		return "", nil
	case 1:
		return filepath.Join(dir, matches[0]), nil
	}
	return "", fmt.Errorf("%q could be %s; give the file's name", name, strings.Join(matches, " or "))
}

func (e *edit) filesAnswering(dir, class string) []string {
	plugins, _ := e.scanner.scan(dir, func(string) bool { return true })
	defer closeAll(plugins) //nolint:errcheck // they were only looked at
	var files []string
	for _, p := range plugins {
		if answersTo(p.Description, class) {
			files = append(files, filepath.Base(p.Path))
		}
	}
	return files
}
