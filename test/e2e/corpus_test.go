package e2e

import (
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/core"
	"github.com/esb/esb/plugins"
	"github.com/esb/esb/processors/failover"
	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/processors/sampling"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger"
	"github.com/esb/esb/stores/memory"
)

var bundledPlugins = []sdk.Plugin{badger.Plugin(), memory.Plugin(), forwarding.Plugin(), sampling.Plugin(), failover.Plugin()}

func TestMostOfTheCorpusValidates(t *testing.T) {
	t.Parallel()
	sharedFile(t, "corpus/README.md")
	b := newBus(t)
	for _, name := range []string{"jms", "kafka", "rabbitmq"} {
		b.installStore(name)
	}
	options := plugins.Options{Dir: filepath.Join(b.Dir, ".esb", "plugins"), Logger: slog.New(slog.DiscardHandler)}
	for _, p := range bundledPlugins {
		options.Bundled = append(options.Bundled, p.Description)
	}
	host := plugins.NewHost(options)
	defer host.Close()
	for folder, percent := range map[string]int{"store-forward": 86, "general": 68} {
		files, err := filepath.Glob(checkout(t, "../shared/corpus/"+folder+"/*.xml"))
		check(t, err)
		var failed []string
		for _, file := range files {
			_, findings := core.Load([]string{file}, host)
			if i := slices.IndexFunc(findings, func(f core.Finding) bool { return f.Severity == "error" && f.Code != sdk.Unresolved }); i >= 0 {
				failed = append(failed, fmt.Sprintf("%s: %s: %s", filepath.Base(file), findings[i].Code, findings[i].Message))
			}
		}
		passed, report := len(files)-len(failed), t.Logf
		if passed == 0 || passed*100 < percent*len(files) {
			report = t.Errorf
		}
		report("%s: %d of %d pass, and %d%% must. The others:\n%s", folder, passed, len(files), percent, strings.Join(failed, "\n"))
	}
}

// tableKeys reads the keys of a map in the source of core/internal, which no test here can import.
func tableKeys(t *testing.T, file, name string) []string {
	t.Helper()
	table := regexp.MustCompile(`(?ms)\b` + name + ` = map\[.*?^\t?}`).FindString(readFile(t, checkout(t, "core/internal/"+file)))
	var keys []string
	for _, match := range regexp.MustCompile(`(?m)^\t+"([\w-]+)":`).FindAllStringSubmatch(table, -1) {
		keys = append(keys, match[1])
	}
	if len(keys) < 3 {
		t.Fatalf("the table %s of %s has only %q", name, file, keys)
	}
	return keys
}

func TestTheCompatibilityPageListsWhatIsBuiltAndWhatIsRefused(t *testing.T) {
	t.Parallel()
	page := readFile(t, checkout(t, "docs/compatibility.md"))
	// names has the code in the first two cells of a section's rows for one kind, less asides in brackets.
	names := func(section, kind string) []string {
		_, text, _ := strings.Cut(page, "\n## "+section+"\n")
		text, _, _ = strings.Cut(text, "\n## ")
		found := map[string]bool{}
		for _, row := range regexp.MustCompile(`(?m)^\| `+kind+` \|([^|]*)`).FindAllStringSubmatch(text, -1) {
			for _, name := range regexp.MustCompile("\\([^)]*\\)|`([^`]+)`").FindAllStringSubmatch(row[1], -1) {
				found[name[1]] = true
			}
		}
		delete(found, "")
		return slices.Sorted(maps.Keys(found))
	}
	for _, c := range []struct {
		kind, file, built string
		// apart are built outside the table.
		apart []string
	}{
		{"Mediators", "mediator/table.go", "builders", nil},
		{"Endpoints", "endpoint/endpoint.go", "kinds", nil},
		{"Artifacts", "artifact/load.go", "builders", []string{"registry"}},
	} {
		same(t, c.kind+" under What runs", names("What runs", c.kind), slices.Sorted(slices.Values(append(tableKeys(t, c.file, c.built), c.apart...))))
		same(t, c.kind+" under What is refused", names("What is refused", c.kind), slices.Sorted(slices.Values(tableKeys(t, c.file, "refused"))))
	}
	options := slices.Concat(tableKeys(t, "listener/proxy.go", "refusedInProxy"), tableKeys(t, "endpoint/leaf.go", "refusedOptions"))
	for _, name := range options {
		if !slices.Contains(names("What is refused", "Options"), name) {
			t.Errorf("the option %s is not under What is refused", name)
		}
	}
}
