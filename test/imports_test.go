package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const modulePath = "github.com/esb/esb"

// importsOf maps each package that matches the patterns to a field of its listing, Imports or Deps.
// Neither holds what only test files import. The module's own packages lose its path.
func importsOf(t *testing.T, goos, goarch, field string, patterns ...string) map[string][]string {
	t.Helper()
	list := exec.Command("go", append([]string{"list", "-f", `{{.Dir}}{{"\t"}}{{.ImportPath}} {{join .` + field + ` " "}}`}, patterns...)...)
	list.Dir = ".."
	list.Env = append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch)
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list %v found %d bytes: %v", patterns, len(out), err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		dir, listing, _ := strings.Cut(line, "\t")
		// The test cache sees only what this process reads, and would keep a pass after an import changed.
		for _, d := range []string{dir, filepath.Dir(dir)} {
			if _, err := os.ReadDir(d); err != nil {
				t.Fatal(err)
			}
		}
		names := strings.Fields(strings.ReplaceAll(listing, modulePath+"/", "./"))
		packages[names[0]] = names[1:]
	}
	return packages
}

func packageIsIn(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") })
}

// importRuleBrokenBy returns the rule that forbids an import within the module, or "".
func importRuleBrokenBy(from, to string) string {
	concrete := packageIsIn(to, "./stores", "./processors")
	switch {
	case packageIsIn(from, "./stores", "./processors"):
		parts := strings.Split(from, "/")
		family, own := strings.Join(parts[:2], "/"), strings.Join(parts[:min(3, len(parts))], "/")
		if to != "./sdk" && to != "./sdk/textfile" && !packageIsIn(to, family+"/internal", own+"/internal") {
			return "stores and processors use only sdk and their own internal folders, as anybody's would"
		}
	case packageIsIn(from, "./sdk", "./plugins") && packageIsIn(to, "./core"):
		return "sdk and plugins know nothing of core"
	case packageIsIn(from, "./internal") && !packageIsIn(to, "./internal", "./sdk", "./plugins/protocol"):
		return "shared helpers lead to nothing but sdk and the protocol"
	case concrete && packageIsIn(from, "./core"):
		return "core knows no concrete store or processor"
	case concrete && !packageIsIn(from, "./cmd", "./examples"):
		return "only cmd links the bundled plugins"
	case packageIsIn(to, "./cmd", "./test", "./examples") && !packageIsIn(from, "./"+strings.Split(to, "/")[1]):
		return "nothing imports the commands, tests or examples"
	}
	return ""
}

func TestImportsRunOneWay(t *testing.T) {
	for _, goos := range []string{"linux", "darwin"} {
		packages := importsOf(t, goos, "arm64", "Imports", "./...")
		if !slices.Contains(packages["./cmd/esb"], "./stores/badger") {
			t.Fatalf("the listing lacks an import that is known to exist: %v", packages["./cmd/esb"])
		}
		for from, imports := range packages {
			for _, to := range imports {
				if !strings.HasPrefix(to, "./") {
					continue
				}
				if rule := importRuleBrokenBy(from, to); rule != "" {
					t.Errorf("on %s, %s imports %s: %s", goos, from, to, rule)
				}
			}
		}
	}
}

func TestImportRulesRefuseEachWrongDirection(t *testing.T) {
	for _, wrong := range [][2]string{
		{"./sdk", "./core"},
		{"./sdk/sdktest", "./stores/memory"},
		{"./plugins", "./core"},
		{"./internal/near", "./core"},
		{"./core/internal/delivery", "./processors/forwarding"},
		{"./core", "./cmd/esb"},
		{"./stores/badger", "./internal/units"},
		{"./stores/badger", "./stores/memory"},
		{"./processors/sampling", "./plugins"},
		{"./test/bench", "./stores/badger"},
	} {
		if importRuleBrokenBy(wrong[0], wrong[1]) == "" {
			t.Errorf("%s may import %s", wrong[0], wrong[1])
		}
	}
}

func TestWasmGuestsLinkNoGRPC(t *testing.T) {
	for pkg, deps := range importsOf(t, "wasip1", "wasm", "Deps", "./sdk", "./processors/...") {
		for _, dep := range deps {
			if packageIsIn(dep, "google.golang.org/grpc", "github.com/hashicorp/go-plugin") {
				t.Errorf("%s links %s when built for wasip1", pkg, dep)
				break
			}
		}
	}
}
