// Package manual reads the lists in docs/compatibility.md, so that tests can hold them to the code.
package manual

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/test/build"
)

// The sections of the page that list elements.
const (
	Runs    = "What runs"
	Refused = "What is refused"
)

// asideOrName matches an aside in brackets, so that the code inside it is passed over, or else code.
var asideOrName = regexp.MustCompile("\\([^)]*\\)|`([^`]+)`")

// Names returns, sorted, the elements in the second cell of a section's rows whose first is kind.
func Names(t testing.TB, section, kind string) []string {
	t.Helper()
	root, err := build.Root()
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile(filepath.Join(root, "docs", "compatibility.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(page), "\n## "+section+"\n")
	text, _, _ = strings.Cut(text, "\n## ")
	found := map[string]bool{}
	for line := range strings.Lines(text) {
		rest, isRow := strings.CutPrefix(line, "| "+kind+" |")
		if !isRow {
			continue
		}
		cell, _, _ := strings.Cut(rest, "|")
		for _, match := range asideOrName.FindAllStringSubmatch(cell, -1) {
			if match[1] != "" {
				found[match[1]] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// ListsExactly fails unless a section lists, for one kind, the keys of table and the names in also.
func ListsExactly[V any](t testing.TB, section, kind string, table map[string]V, also ...string) {
	t.Helper()
	want := slices.AppendSeq(slices.Clone(also), maps.Keys(table))
	slices.Sort(want)
	got := Names(t, section, kind)
	if !slices.Equal(got, want) {
		t.Errorf("docs/compatibility.md has these %s under %q:\n%q, and the code has\n%q", kind, section, got, want)
	}
}

// Lists fails unless a section lists, for one kind, at least the keys of table.
func Lists[V any](t testing.TB, section, kind string, table map[string]V) {
	t.Helper()
	listed := Names(t, section, kind)
	for name := range table {
		if !slices.Contains(listed, name) {
			t.Errorf("docs/compatibility.md lacks %s among the %s under %q", name, kind, section)
		}
	}
}
