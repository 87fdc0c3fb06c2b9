package datadir

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantNames(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	var got []string
	for _, e := range entries {
		got = append(got, e.Name())
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

func draftWith(t *testing.T, target, file string) *Draft {
	t.Helper()
	d, err := NewDraft(target)
	check(t, err)
	check(t, d.Create(file, strings.NewReader("content")))
	return d
}

func TestANewDirectoryAppearsOnlyWhenItIsWhole(t *testing.T) {
	parent := t.TempDir()
	target := filepath.Join(parent, "data")
	check(t, draftWith(t, target, "stores/a/file").Discard())
	wantNames(t, parent)

	killed := draftWith(t, target, "stores/a/file")
	if _, err := NewDraft(target); !errors.Is(err, ErrInUse) {
		t.Errorf("a second draft at once: %v", err)
	}
	check(t, killed.lock.Close())
	wantNames(t, parent, ".data.unfinished")

	d := draftWith(t, target, "stores/b/file")
	if err := d.Create("stores/b/half", iotest.ErrReader(io.ErrClosedPipe)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a file that cannot be read: %v", err)
	}
	check(t, d.Finish())
	wantNames(t, parent, "data")
	wantNames(t, filepath.Join(target, "stores"), "b")
	wantNames(t, filepath.Join(target, "stores/b"), "file")
	check(t, Check(target))
}

func TestAnEmptyDirectoryIsFilledInPlaceAndNotOpenedBefore(t *testing.T) {
	target := t.TempDir()
	check(t, os.Mkdir(filepath.Join(target, LostAndFound), 0o700))
	check(t, draftWith(t, target, StoresFile).Discard())
	wantNames(t, target, LostAndFound)

	killed := draftWith(t, target, StatesFile)
	check(t, killed.lock.Close())
	if _, err := Open(target); err == nil || !strings.Contains(err.Error(), "run that command again") {
		t.Errorf("opening what a killed draft left: %v", err)
	}
	check(t, draftWith(t, target, StoresFile).Finish())
	wantNames(t, target, formatFile, lockFile, LostAndFound, StoresFile)
}

func TestADraftTakesNoDirectoryThatHoldsAnything(t *testing.T) {
	for _, name := range []string{"notes.txt", ".hidden", formatFile} {
		target := t.TempDir()
		check(t, os.WriteFile(filepath.Join(target, name), []byte("1\n"), 0o600))
		if _, err := NewDraft(target); !errors.Is(err, ErrNotEmpty) {
			t.Errorf("%s: %v", name, err)
		}
		wantNames(t, target, name)
	}
}
