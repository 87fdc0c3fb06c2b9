package xpath

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/beevik/etree"

	"github.com/esb/esb/test/need"
)

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// describe writes a value as Oracle.java does.
func describe(v Value) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case NodeSet:
		out := "nodes"
		for _, n := range v {
			out += " /" + address(n)
		}
		return out
	case string:
		return `string "` + strings.ReplaceAll(v, "\n", `\n`) + `"`
	}
	return fmt.Sprint(typeOfValue(v), " ", String(v))
}

func address(n Node) string {
	parent, ok := n.parent()
	if !ok {
		return ""
	}
	if n.Attr != nil {
		return address(parent) + "@" + n.Attr.FullKey()
	}
	position := 0
	axisChild.walk(parent, func(sibling Node) bool {
		position++
		return sibling != n
	})
	return fmt.Sprint(address(parent), position, ".")
}

type goldenCase struct {
	text, want string
	context    *etree.Element
}

func goldenCases(t testing.TB) (cases []goldenCase) {
	var context *etree.Element
	for line := range strings.Lines(read(t, "testdata/golden.txt")) {
		if text, want, ok := strings.Cut(strings.TrimRight(line, "\r\n"), "\t"); ok {
			cases = append(cases, goldenCase{text, want, context})
		} else {
			context = parse(t, read(t, "testdata/"+text))
		}
	}
	if len(cases) < 300 {
		t.Fatalf("only %d golden cases", len(cases))
	}
	return cases
}

func TestAnswersAreTheJDKs(t *testing.T) {
	for _, c := range goldenCases(t) {
		if got := answer(c.text, c.context); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.text, got, c.want)
		}
	}
}

func TestGoroutinesShareExpressionsAndDocuments(t *testing.T) {
	for _, c := range goldenCases(t) {
		x := compile(t, c.text)
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				if v, err := x.Eval(at{c.context}); err != nil || describe(v) != c.want {
					t.Errorf("%s = %s, %v; want %s", c.text, describe(v), err, c.want)
				}
			})
		}
		group.Wait()
	}
}

func TestGoldenFileIsWhatTheJDKWrites(t *testing.T) {
	need.Tool(t, "to run the JDK's XPath", "java", "-version")
	fresh := filepath.Join(t.TempDir(), "golden.txt")
	java := exec.CommandContext(t.Context(), "java", "test/oracle/xpath/Oracle.java", fresh)
	java.Dir = "../.."
	if out, err := java.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if read(t, fresh) != read(t, "testdata/golden.txt") {
		t.Error("testdata/golden.txt is stale: run java test/oracle/xpath/Oracle.java in the repository's root")
	}
}
