// Package jsonpath_test checks that the JSONPath golden file holds Jayway's
// answers. After adding a case, rewrite the file with
//
//	ESB_TEST_SLOW=1 go test ./test/oracle/jsonpath -update
package jsonpath_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/test/need"
)

var update = flag.Bool("update", false, "rewrite the golden file")

const testdata = "../../../internal/jsonpath/testdata"

func TestGoldenFileAgreesWithJayway(t *testing.T) {
	need.Tool(t, "to download Jayway", "mvn", "--version")
	need.Tool(t, "to run Jayway", "java", "-version")
	dir := t.TempDir()
	classpath, golden, answers := filepath.Join(dir, "classpath"), filepath.Join(testdata, "golden.txt"), filepath.Join(dir, "answers")
	if *update {
		answers = golden
	}
	run(t, "mvn", "--batch-mode", "--quiet", "dependency:build-classpath", "-Dmdep.outputFile="+classpath)
	run(t, "java", "-cp", lines(t, classpath)[0], "Oracle.java", testdata, answers)

	got, want := lines(t, golden), lines(t, answers)
	if len(got) != len(want) {
		t.Fatalf("the golden file has %d lines and Jayway gave %d", len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			t.Errorf("golden: %s\nJayway: %s", got[i], want[i])
		}
	}
}

func run(t *testing.T, name string, args ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
}

func lines(t *testing.T, file string) []string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(string(text), "\n")
}
