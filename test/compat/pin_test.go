package compat

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add what is new to the pins in testdata")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// compare returns the facts that a file pins, and those of them that today lacks. With add, the
// file first gains today's facts, unless one is broken.
func compare(path string, today []string, add bool) (pinned, broken []string, err error) {
	text, err := os.ReadFile(path)
	if err != nil && (!add || !errors.Is(err, fs.ErrNotExist)) {
		return nil, nil, err
	}
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" {
			pinned = append(pinned, line)
		}
	}
	broken = slices.DeleteFunc(slices.Clone(pinned), func(fact string) bool { return slices.Contains(today, fact) })
	if add && len(broken) == 0 {
		pinned = slices.Compact(slices.Sorted(slices.Values(today)))
		return pinned, nil, os.WriteFile(path, []byte(strings.Join(pinned, "\n")+"\n"), 0o644)
	}
	if len(pinned) == 0 {
		return nil, nil, errors.New(path + " pins nothing")
	}
	return pinned, broken, nil
}

// holdTo fails for each fact of a file in testdata that today lacks, and returns them all.
func holdTo(t *testing.T, file string, today []string) []string {
	t.Helper()
	pinned, broken, err := compare(filepath.Join("testdata", file), today, *update)
	check(t, err)
	for _, fact := range broken {
		t.Errorf("removed or changed, though %s promises it: %s", file, fact)
	}
	return pinned
}

func TestAPinAllowsAdditionsAndUpdateCannotHideALoss(t *testing.T) {
	for _, c := range []struct {
		today        string
		add          bool
		broken, file string
	}{
		{"a b c", false, "", "a\nb\n"},
		{"c b a", true, "", "a\nb\nc\n"},
		{"a", false, "b", "a\nb\n"},
		{"a B", true, "b", "a\nb\n"},
	} {
		path := filepath.Join(t.TempDir(), "pin.txt")
		check(t, os.WriteFile(path, []byte("a\nb\n"), 0o600))
		_, broken, err := compare(path, strings.Fields(c.today), c.add)
		check(t, err)
		file, err := os.ReadFile(path)
		check(t, err)
		if strings.Join(broken, " ") != c.broken || string(file) != c.file {
			t.Errorf("%+v: broken %q, file %q", c, broken, file)
		}
	}
}
