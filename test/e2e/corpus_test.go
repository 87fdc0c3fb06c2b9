package e2e

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/core"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/processors/failover"
	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/processors/sampling"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger"
	"github.com/esb/esb/stores/memory"
	"github.com/esb/esb/test/need"
)

var update = flag.Bool("update", false, "rewrite testdata/corpus.txt")

var bundledPlugins = []sdk.Plugin{badger.Plugin(), memory.Plugin(), forwarding.Plugin(), sampling.Plugin(), failover.Plugin()}

func TestEachFileOfTheCorpusGetsItsVerdict(t *testing.T) {
	t.Parallel()
	const golden = "testdata/corpus.txt"
	files := slices.Concat(need.Shared(t, "corpus/general/*.xml"), need.Shared(t, "corpus/store-forward/*.xml"))
	b := newBus(t)
	for _, name := range []string{"jms", "kafka", "rabbitmq"} {
		b.installStore(name)
	}
	options := host.Options{Dir: filepath.Join(b.Dir, ".esb", "plugins"), Logger: slog.New(slog.DiscardHandler)}
	for _, p := range bundledPlugins {
		options.Bundled = append(options.Bundled, p.Description)
	}
	plugins := host.Scan(options)
	defer plugins.Close()

	want := map[string]string{}
	for line := range strings.Lines(readFile(t, golden)) {
		name, verdict, _ := strings.Cut(strings.TrimSpace(line), ": ")
		want[name] = verdict
	}
	var today strings.Builder
	for _, file := range files {
		name := filepath.Base(filepath.Dir(file)) + "/" + filepath.Base(file)
		_, findings, _ := core.Survey([]string{file}, core.SecretPaths{}, plugins, false)
		got := verdictOf(findings)
		fmt.Fprintf(&today, "%s: %s\n", name, got)
		if got != want[name] && !*update {
			t.Errorf("%s is %q, want %q; if that is meant, run with -update. Its findings: %v", name, got, want[name], findings)
		}
		delete(want, name)
	}
	if *update {
		check(t, os.WriteFile(golden, []byte(today.String()), 0o644))
	} else if len(want) > 0 {
		t.Errorf("the corpus lacks these files of %s: %v", golden, want)
	}
}

// verdictOf is "valid", or each error's code and line. It leaves out unresolved names, since most
// files are one part of a project.
func verdictOf(findings []core.Finding) string {
	var errs []string
	for _, f := range findings {
		if f.Severity == "error" && f.Code != sdk.Unresolved {
			errs = append(errs, fmt.Sprintf("%s at %d", f.Code, f.Line))
		}
	}
	if len(errs) == 0 {
		return "valid"
	}
	return strings.Join(slices.Compact(errs), ", ")
}
