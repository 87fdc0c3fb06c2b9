package host

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/esb/esb/internal/atomicfile"
)

// previousFolder has, under each plugin's file name, the version that was replaced or removed last.
// An empty file there says that an install took the place of a plugin outside the directory.
const previousFolder = ".previous"

func (e *edit) previous(path string) string {
	return filepath.Join(e.Dir, previousFolder, filepath.Base(path))
}

// keepReplaced saves what an install at target is about to replace.
func (e *edit) keepReplaced(change Change, target string) error {
	old := e.installedAt(forms(target))
	switch {
	case old != nil && sameContent(old.Path, change.New.Path):
		// A script that is run twice must not cost the way back.
		return nil
	case old != nil:
		return e.keep(old.Path)
	case change.Old == nil || exists(target):
		// Nothing that works is replaced, so whatever was kept stays the way back.
		return nil
	}
	err := os.MkdirAll(filepath.Dir(e.previous(target)), 0o755)
	if err != nil {
		return err
	}
	err = atomicfile.Write(e.previous(target), strings.NewReader(""), 0o444)
	if err != nil {
		return err
	}
	return removeIfThere(e.previous(forms(target)[1]))
}

func sameContent(a, b string) bool {
	first, errA := os.ReadFile(a)
	second, errB := os.ReadFile(b)
	return errA == nil && errB == nil && bytes.Equal(first, second)
}

// keep saves a file and leaves it in its place, so that there is no moment without the plugin.
func (e *edit) keep(path string) error {
	kept := e.previous(path)
	dir := filepath.Dir(kept)
	err := os.MkdirAll(dir, 0o755)
	if err != nil {
		return err
	}
	temporary := filepath.Join(dir, ".keep-"+rand.Text())
	defer os.Remove(temporary)
	err = linkOrCopy(path, temporary)
	if err != nil {
		return err
	}
	err = os.Rename(temporary, kept)
	if err != nil {
		return err
	}
	return errors.Join(removeIfThere(forms(kept)[1]), atomicfile.SyncDir(dir))
}

// linkOrCopy prefers a link. After a rollback, a server that still runs that file finds it unchanged.
func linkOrCopy(from, to string) error {
	info, err := os.Lstat(from)
	if err == nil && info.Mode().IsRegular() && os.Link(from, to) == nil {
		return nil
	}
	content, err := os.Open(from)
	if err != nil {
		return err
	}
	defer content.Close()
	return atomicfile.Write(to, content, 0o555)
}

// Rollback puts back the version that the last install replaced, or that was removed. It goes one
// step only, so a second rollback fails rather than bringing the newer version back.
func (i Installer) Rollback(name string) (Change, error) {
	name = strings.TrimSpace(name)
	none := fmt.Errorf("%s has no earlier version of %q; one is kept when an install replaces a plugin, until it is put back", i.Dir, name)
	e, err := i.begin()
	if errors.Is(err, os.ErrNotExist) {
		return Change{}, none
	}
	if err != nil {
		return Change{}, err
	}
	defer e.end()
	kept, err := e.findFile(filepath.Join(e.Dir, previousFolder), name)
	if err != nil {
		return Change{}, err
	}
	if kept == "" {
		return Change{}, none
	}
	info, err := os.Stat(kept)
	if err != nil {
		return Change{}, err
	}
	target := filepath.Join(e.Dir, filepath.Base(kept))
	if info.Size() == 0 {
		return e.uninstall(target)
	}
	p, err := e.scanner.open(kept)
	if err != nil {
		return Change{}, err
	}
	change, err := e.review(forms(target), p)
	if err != nil {
		return Change{}, err
	}
	return change, e.put(p, target)
}

// uninstall goes back to a plugin that is bundled, or beside esb.
func (e *edit) uninstall(target string) (Change, error) {
	change, err := e.review(forms(target), nil)
	if err != nil {
		return Change{}, err
	}
	for _, path := range append(forms(target), e.previous(target)) {
		err = removeIfThere(path)
		if err != nil {
			return Change{}, err
		}
	}
	return change, atomicfile.SyncDir(e.Dir)
}
