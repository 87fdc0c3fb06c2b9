package jsonpath

import (
	"os"
	"strings"
	"testing"

	"github.com/esb/esb/internal/jsontree"
)

func file(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func parse(t testing.TB, text string) *jsontree.Value {
	t.Helper()
	v, err := jsontree.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// answers reads lines of a document's name, a space, a path, a tab and the answer.
func answers(t testing.TB, name string) map[string]string {
	all := map[string]string{}
	for line := range strings.Lines(file(t, name)) {
		if c, want, ok := strings.Cut(strings.TrimRight(line, "\r\n"), "\t"); ok {
			all[c] = want
		}
	}
	return all
}

func answer(root *jsontree.Value, text string) string {
	p, err := Compile(text)
	if err != nil {
		return "invalid"
	}
	switch v, err := p.Read(nil, root); {
	case err != nil:
		return "error"
	case v == nil:
		return "missing"
	default:
		return v.String()
	}
}

func TestAnswersAreJaywaysExceptForTheListedDifferences(t *testing.T) {
	documents := parse(t, file(t, "documents.json"))
	before := documents.String()
	golden, differences := answers(t, "golden.txt"), answers(t, "differences.txt")
	if agreed := len(golden) - len(differences); agreed < 150 {
		t.Errorf("only %d cases are held to Jayway", agreed)
	}
	for c, ours := range differences {
		if theirs, ok := golden[c]; !ok || theirs == ours {
			t.Errorf("%s is listed as a difference, but Jayway gives %q", c, theirs)
		}
		golden[c] = ours
	}
	for line := range strings.Lines(file(t, "cases.txt")) {
		c := strings.TrimRight(line, "\r\n")
		name, path, _ := strings.Cut(c, " ")
		if got := answer(byKey(documents)[name], path); got != golden[c] {
			t.Errorf("%s\t%s, want %s", c, got, golden[c])
		}
	}
	if documents.String() != before {
		t.Error("reading changed a document")
	}
}
