package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/esb/esb/internal/atomicfile"
)

// ErrNotEmpty refuses a place for a [Draft].
var ErrNotEmpty = errors.New("is not empty")

// Draft is a data directory that is being filled. No esb starts on it before [Draft.Finish], and the
// next draft of the same directory clears what a killed one left.
//
// A directory that exists is filled in place, since it may be a mount point or have an owner of its
// own. Any other is filled under another name, so that it appears only once it is whole.
type Draft struct {
	path, target string
	lock         *os.File
	root         *os.Root
	// folders are those whose names are yet to be synced.
	folders []string
}

// NewDraft takes a directory that is empty or does not exist.
func NewDraft(target string) (*Draft, error) {
	target, err := filepath.Abs(target)
	if err != nil {
		return nil, err
	}
	d := &Draft{path: target, target: target, folders: []string{"."}}
	info, err := os.Stat(target)
	if err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s %w: it is a file; name a new directory", target, ErrNotEmpty)
	}
	if _, err := os.Lstat(target); errors.Is(err, fs.ErrNotExist) {
		d.path = filepath.Join(filepath.Dir(target), "."+filepath.Base(target)+"."+unfinished)
		if err := makeDir(d.path); err != nil {
			return nil, err
		}
	}
	// The first look keeps a lock file out of a directory that is refused, and the second is the one that counts.
	if err := d.checkUnused(); err != nil {
		return nil, err
	}
	if d.lock, err = lockToWrite(d.path); err != nil {
		return nil, fmt.Errorf("%s: %w", d.path, err)
	}
	if err := d.checkUnused(); err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	if err := d.begin(); err != nil {
		return nil, errors.Join(err, d.Discard())
	}
	return d, nil
}

func (d *Draft) checkUnused() error {
	names, err := d.contents()
	if err != nil {
		return err
	}
	format, err := os.ReadFile(filepath.Join(d.path, formatFile))
	if strings.TrimSpace(string(format)) == unfinished {
		return nil
	}
	// A draft that was killed as it began has at most a temporary file for its format.
	isTemporary := func(name string) bool { return strings.HasPrefix(name, "."+formatFile+".") }
	if len(slices.DeleteFunc(names, isTemporary)) > 0 || !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s %w; name a new directory, or move this one away", d.path, ErrNotEmpty)
	}
	return nil
}

// contents lists what is in the directory, besides its format and its lock.
func (d *Draft) contents() ([]string, error) {
	entries, err := os.ReadDir(d.path)
	var names []string
	for _, e := range entries {
		if !slices.Contains([]string{formatFile, lockFile, LostAndFound}, e.Name()) {
			names = append(names, e.Name())
		}
	}
	return names, err
}

func (d *Draft) clear() error {
	names, err := d.contents()
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(d.path, name)))
	}
	return err
}

func (d *Draft) begin() (err error) {
	if err := writeFormat(d.path, unfinished); err != nil {
		return err
	}
	if err := d.clear(); err != nil {
		return err
	}
	d.root, err = os.OpenRoot(d.path)
	return err
}

// Path is where the files are until the draft is finished.
func (d *Draft) Path() string { return d.path }

// Mkdir makes a new folder, and any that lead to it.
func (d *Draft) Mkdir(name string) error {
	if err := d.makeParent(name); err != nil {
		return err
	}
	d.folders = append(d.folders, name)
	return d.root.Mkdir(name, 0o700)
}

func (d *Draft) makeParent(name string) error {
	parent := filepath.Dir(name)
	_, err := d.root.Stat(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return d.Mkdir(parent)
	}
	return err
}

// Create writes a new file, whole or not at all.
func (d *Draft) Create(name string, content io.Reader) error {
	if err := d.makeParent(name); err != nil {
		return err
	}
	f, err := d.root.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, d.root.Remove(name))
	}
	return nil
}

// Finish makes the draft a data directory, durably. After an error, call [Draft.Discard].
func (d *Draft) Finish() error {
	for _, name := range d.folders {
		if err := atomicfile.SyncDir(filepath.Join(d.path, name)); err != nil {
			return err
		}
	}
	// The format comes last, so that whatever a kill leaves is known for a draft.
	if d.path != d.target {
		if err := os.Rename(d.path, d.target); err != nil {
			return err
		}
		d.path, d.target = d.target, ""
		if err := atomicfile.SyncDir(filepath.Dir(d.path)); err != nil {
			return err
		}
	}
	if err := writeFormat(d.path, formatText(formatOf(d.path))); err != nil {
		return err
	}
	return errors.Join(d.root.Close(), d.lock.Close())
}

// Discard leaves the directory as it was before the draft: empty, or absent.
func (d *Draft) Discard() error {
	defer d.lock.Close()
	if d.root != nil {
		defer d.root.Close()
	}
	// The format goes last, since it keeps esb from starting on what is left.
	if err := d.clear(); err != nil {
		return err
	}
	err := errors.Join(os.RemoveAll(filepath.Join(d.path, formatFile)), os.Remove(filepath.Join(d.path, lockFile)))
	if err == nil && d.path != d.target {
		err = os.Remove(d.path)
	}
	return err
}
