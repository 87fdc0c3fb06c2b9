package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/test/need"
)

// slowly runs a program in the bus's folder with no time limit, as a build with a cold cache needs.
func (b *bus) slowly(exit int, program string, args ...string) string {
	b.t.Helper()
	cmd := exec.CommandContext(b.t.Context(), program, args...)
	// Whatever a plugin needs must be in the module cache already.
	cmd.Dir, cmd.Env = b.Dir, append(os.Environ(), "GOPROXY=off", "ESB_PLUGINS=")
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != exit {
		b.t.Fatalf("%s %s: want exit %d, got %v\n%s", program, strings.Join(args, " "), exit, err, out)
	}
	return string(out)
}

// installSource runs `esb plugin install`, which must exit with the given code.
func (b *bus) installSource(exit int, args ...string) string {
	b.t.Helper()
	return b.slowly(exit, b.Program, append([]string{"plugin", "install"}, args...)...)
}

// installedAsWasm reports the form of the only plugin in the plugins directory.
func (b *bus) installedAsWasm() bool {
	b.t.Helper()
	files, err := filepath.Glob(filepath.Join(b.Dir, ".esb/plugins/esb-*"))
	if err != nil || len(files) != 1 {
		b.t.Fatalf("want one installed plugin, got %q, %v", files, err)
	}
	return strings.HasPrefix(readFile(b.t, files[0]), "\x00asm")
}

// startSample runs a configuration that calls itself at the default address.
func (b *bus) startSample(path string) {
	b.t.Helper()
	listen := reservePort(b.t)
	b.write("esb.xml", strings.ReplaceAll(readFile(b.t, path), "127.0.0.1:8280", listen), 0o600)
	same(b.t, "validate", strings.Fields(b.run(0, "validate", "--json").Stdout), []string{"[]"})
	b.start("--http", listen)
}

// The tests that build are not parallel: a compiler would starve the tests that wait.
func TestANewPluginWorksWithNoEdit(t *testing.T) {
	need.Slow(t, "compiles each scaffold several times")
	for _, c := range []struct {
		kind  string
		flags []string
		wasm  bool
	}{{"mediator", nil, true}, {"processor", nil, false}, {"processor", []string{"--wasm"}, true}, {"store", nil, false}} {
		t.Run(c.kind+strings.Join(c.flags, ""), func(t *testing.T) {
			b := newWasmBus(t)
			b.Dir = filepath.Join(b.Dir, "my plugins")
			check(t, os.Mkdir(b.Dir, 0o700))
			sdk := filepath.Join(t.TempDir(), "the esb checkout")
			if c.kind == "mediator" {
				check(t, os.Symlink(checkout(t, "."), sdk))
			} else {
				sdk = checkout(t, ".") // Another path would miss the build cache.
			}

			b.run(0, "new", c.kind, "stamp", "--sdk", sdk)
			if c.flags == nil {
				contains(t, b.slowly(0, "go", "test", "-C", "stamp"), "PASS")
			}
			if c.kind == "store" {
				contains(t, b.installSource(2, "--wasm", "./stamp"), "a store cannot run as Wasm")
			}
			contains(t, b.installSource(0, append(c.flags, "./stamp")...), "installed the "+c.kind+" stamp")
			if got := b.installedAsWasm(); got != c.wasm {
				t.Errorf("installed as Wasm: %t, want %t", got, c.wasm)
			}

			b.startSample(filepath.Join(b.Dir, "stamp/esb.xml"))
			if c.kind == "mediator" {
				r := b.request(http.StatusOK, http.MethodPost, "/services/Sample", "teapot")
				same(t, "the answer", []string{r.header.Get("X-Stamp"), r.body}, []string{"seen by stamp", "teapot"})
			} else {
				b.request(http.StatusAccepted, http.MethodPost, "/services/Sample", "teapot")
				b.awaitLog("teapot")
				b.awaitDepth("orders", 0)
			}
			if c.kind == "store" {
				b.control("deliver", "pause")
				id := b.request(http.StatusAccepted, http.MethodPost, "/services/Sample", "kettle").header.Get("ESB-Message-Id")
				contains(t, b.ask("store", "browse", "orders"), id)
				contains(t, b.ask("store", "show", "orders", id), id, "kettle")
			}
			contains(t, b.run(0, "plugin", "show", "stamp").Stdout, c.kind)
			b.run(0, "plugin", "rm", "stamp", "--force")
		})
	}
}

func TestNewRefusesAndWritesNothing(t *testing.T) {
	t.Parallel()
	b, sdk := newBus(t), checkout(t, ".")
	b.write("taken/notes", "mine", 0o600)
	contains(t, b.run(1, "new", "store", "taken", "--sdk", sdk).Stderr, "not an empty folder")
	contains(t, b.run(1, "new", "store", "taken", "--sdk", filepath.Join(sdk, "docs")).Stderr, "not an empty folder")
	contains(t, b.run(2, "new", "store", "My/Store", "--sdk", sdk).Stderr, "no plugin name")
	contains(t, b.run(2, "new", "store", "lost").Stderr, "not in a checkout", "--sdk")
	contains(t, b.run(2, "new", "store", "lost", "--sdk", "absent").Stderr, "absent", "--sdk")
	files, err := filepath.Glob(filepath.Join(b.Dir, "*", "*"))
	check(t, err)
	same(t, "the folder", files, []string{filepath.Join(b.Dir, "taken/notes")})
}

func TestInsideACheckoutNewNeedsNoSDK(t *testing.T) {
	t.Parallel()
	b := newWasmBus(t)
	for _, name := range []string{"go.mod", "go.sum"} {
		b.write(name, readFile(t, checkout(t, name)), 0o600)
	}
	root := filepath.Base(b.Dir)
	b.Dir = filepath.Join(b.Dir, "examples")
	check(t, os.MkdirAll(filepath.Join(b.Dir, "stamp"), 0o700))
	b.run(0, "new", "mediator", "stamp")
	contains(t, readFile(t, filepath.Join(b.Dir, "stamp/go.mod")), "/"+root+"\"\n")
}

func TestInstallSaysWhyASourceIsRefused(t *testing.T) {
	b := newWasmBus(t)
	for name, source := range map[string]string{
		"broken": "package main\n\nfunc main() { teapot() }\n", "library": "package tea\n", "idle": "package main\n\nfunc main() {}\n",
	} {
		b.write(name+"/go.mod", "module example.com/tea\n\ngo 1.26\n", 0o600)
		b.write(name+"/main.go", source, 0o600)
	}
	contains(t, b.installSource(1, "broken"), "main.go:3", "undefined: teapot")
	contains(t, b.installSource(1, "library"), "package tea")
	contains(t, b.installSource(1, "idle"), "sdk.Serve")
	contains(t, b.installSource(1, "."), "no Go package")
	contains(t, b.installSource(2, "--wasm", b.Program), "is not Wasm")
	b.Env = []string{"PATH=" + t.TempDir()}
	contains(t, b.run(1, "plugin", "install", "idle").Stderr, "no go in PATH")
}

func TestTheMaskExampleMasks(t *testing.T) {
	b := newWasmBus(t)
	b.installSource(0, checkout(t, "examples/mask"))
	b.startSample(checkout(t, "examples/mask/esb.xml"))
	r := b.request(http.StatusOK, http.MethodPost, "/services/Mask", `{"total":10.50,"payer":{"card":"4111"}}`, "Content-Type", "application/json")
	same(t, "the answer", []string{r.body, r.header.Get("Content-Type")}, []string{`{"total":10.50,"payer":{"card":"***"}}`, "application/json"})
	r = b.request(http.StatusInternalServerError, http.MethodPost, "/services/Mask", `{"card":"4111"`, "Content-Type", "application/json")
	if strings.Contains(r.body, "4111") {
		t.Errorf("the fault shows the card: %s", r.body)
	}
}

func TestTheSignExampleSigns(t *testing.T) {
	b := newWasmBus(t)
	b.Env = []string{"SIGNING_SECRET=Jefe"}
	b.installSource(0, checkout(t, "examples/sign"))
	b.startSample(checkout(t, "examples/sign/esb.xml"))
	b.request(http.StatusOK, http.MethodPost, "/services/Sign", "what do ya want for nothing?")
	// Test case 2 of RFC 4231, as the backend logs it.
	b.awaitLog("5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843")
	if strings.Contains(b.Log(), "Jefe") {
		t.Error("the secret is in the log")
	}
}
