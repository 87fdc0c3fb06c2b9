package host

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

func storeNamed(name string, classes ...string) sdk.Description {
	return sdk.Description{Name: name, Kind: sdk.KindStore, Version: "2", Classes: classes}
}

func TestFindingAndCheckingWithoutCheckStartNoProcess(t *testing.T) {
	log := newTranscript(t)
	h := Scan(Options{Dir: filepath.Join(t.TempDir(), "absent"), Bundled: bundled, Logger: log.logger()})
	for _, class := range []string{"shelf", " SHELF ", "org.example.shelfstore"} {
		if p, ok := h.Find(sdk.KindStore, class); !ok || p.Origin != "bundled" || p.Check != nil || p.NewProcessor != nil {
			t.Errorf("Find(%q) = %+v", class, p)
		}
	}
	if _, ok := h.Find(sdk.KindProcessor, "shelf"); ok {
		t.Error("found a store as a processor")
	}
	must(t, h.Close())
	if len(h.Problems()) > 0 || log.String() != "" {
		t.Errorf("problems: %v", h.Problems())
	}
}

func TestBundledPluginThatIsNotLinkedIsNotStarted(t *testing.T) {
	p, _ := bundledPlugin(t, storeNamed("stranger"))
	_, err := p.OpenStore(t.Context(), sdk.StoreConfig{})
	wantText(t, err, "ServeBundled")
}

func TestProcessStartedAsAPluginStartsNoOthers(t *testing.T) {
	t.Setenv("ESB_HOST", "esb")
	_, err := Open(binary(t, filepath.Join(t.TempDir(), "shelf"), shelfPlugin.Description), nil)
	wantIs(t, err, errNested)
	p, _ := bundledPlugin(t, shelfPlugin.Description)
	_, err = p.OpenStore(t.Context(), sdk.StoreConfig{})
	wantText(t, err, errNested.Error())
}

func TestInstalledPluginTakesOverTheClassesOfTheOneItShadows(t *testing.T) {
	dir := t.TempDir()
	path := binary(t, filepath.Join(dir, "mine"), storeNamed("shelf"))
	h := Scan(Options{Dir: dir, Bundled: bundled, Logger: newTranscript(t).logger()})
	defer h.Close()
	p, _ := h.Find(sdk.KindStore, "org.example.ShelfStore")
	if p.Origin != "installed" || p.Path != path {
		t.Errorf("found %+v", p)
	}
	must(t, put(t.Context(), open(t, p, sdk.StoreConfig{}), "a"))
}

func TestLookupGoesFromInstalledToBesideToBundled(t *testing.T) {
	dir, bin := t.TempDir(), t.TempDir()
	program, err := os.ReadFile(self(t))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(bin, "esb"), program, 0o755))
	binary(t, filepath.Join(dir, "one"), storeNamed("one"))
	binary(t, filepath.Join(bin, "esb-store-one"), storeNamed("one"))
	binary(t, filepath.Join(bin, "esb-processor-policy"), policyPlugin.Description)
	binary(t, filepath.Join(bin, "unrelated"), storeNamed("unrelated"))
	script(t, filepath.Join(bin, "esb-store-broken"), "exit 1")
	must(t, os.WriteFile(filepath.Join(bin, "esb-store-one.sha256"), nil, 0o644))

	_, log := startHost(t, filepath.Join(bin, "esb"), "TEST_DIR="+dir)
	wantText(t, log, "esb-store-broken is not an esb plugin", "ready with problems: []", `
found one: installed, shadowed=false
found policy: beside esb, shadowed=false
found shelf: bundled, shadowed=false
found one: beside esb, shadowed=true
found policy: bundled, shadowed=true
`)
	if runtime.GOOS == "linux" {
		// An upgrade that removes the file does not stop the running esb from restarting its own plugins.
		must(t, os.Remove(filepath.Join(bin, "esb")))
		log.signal(t, syscall.SIGKILL)
		eventually(t, "the plugin is back", func() bool { return len(log.pids()) == 2 })
	}
}

func TestProblemsNameFileAndCause(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.WriteFile(at("README.txt"), []byte("hello"), 0o644))
	must(t, os.WriteFile(at("garbage"), []byte("\x00hello"), 0o755))
	must(t, os.WriteFile(at(".hidden"), nil, 0o644))
	must(t, os.Mkdir(at("folder"), 0o755))
	must(t, os.Symlink(at("nowhere"), at("dangling")))
	must(t, syscall.Mkfifo(at("pipe"), 0o755))
	script(t, at("fails"), "echo missing library >&2; exit 4")
	script(t, at("chatty"), "echo hello")
	script(t, at("future"), `echo '{"protocols":[2]}'`)
	must(t, os.Symlink(self(t), at("host")))
	binary(t, at("x"), storeNamed("x", "org.Same"))
	binary(t, at("y"), storeNamed("y", "ORG.same"))
	binary(t, at("z"), sdk.Description{Name: "x", Kind: sdk.KindProcessor})

	h := Scan(Options{Dir: dir})
	want := [][]string{
		{at("README.txt"), "not executable"},
		{at("chatty"), "printed no description"},
		{at("dangling"), "no such file"},
		{at("fails"), "exit status 4", "missing library"},
		{at("future"), "protocol [2]"},
		{at("garbage"), "not a program"},
		{at("host"), "esb itself"},
		{at("pipe"), "not a regular file"},
		{at("x"), at("y"), `both claim the store class "org.Same"`},
	}
	if len(h.Problems()) != len(want) || len(h.List()) != 3 {
		t.Fatalf("%d plugins; problems: %q", len(h.List()), h.Problems())
	}
	for i, err := range h.Problems() {
		wantText(t, err, want[i]...)
	}
	wantText(t, Scan(Options{Dir: at("README.txt")}).Problems(), "README.txt", "not a directory")
}

func TestDescribingIsBounded(t *testing.T) {
	for _, text := range []string{"sleep 60", "while echo $PWD$PWD$PWD$PWD; do :; done"} {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		path := script(t, filepath.Join(t.TempDir(), "endless"), text)
		wantText(t, inBackground(t, func() error { _, err := describe(ctx, path); return err })(), "did not describe itself")
		cancel()
	}
}

func TestBadDescriptionsAreRefused(t *testing.T) {
	with := func(params ...sdk.Param) sdk.Description {
		return sdk.Description{Name: "a", Kind: sdk.KindStore, Params: params}
	}
	for want, d := range map[string]sdk.Description{
		`name is "../x"`:   storeNamed("../x"),
		`name is "Upper"`:  storeNamed("Upper"),
		`kind is "widget"`: {Name: "a", Kind: "widget"},
		"classes is empty": storeNamed("a", " "),
		"has no name":      with(sdk.Param{}),
		`"A" twice`:        with(sdk.Param{Name: "a"}, sdk.Param{Name: "b", Aliases: []string{"A"}}),
		`type "float"`:     with(sdk.Param{Name: "a", Type: "float"}),
		"bad default":      with(sdk.Param{Name: "a", Type: sdk.Int, Default: "many"}),
	} {
		wantText(t, validate(d), want)
	}
	must(t, validate(with(sdk.Param{Name: "a", Aliases: []string{"A"}, Type: sdk.Size, Default: "1MiB", Required: true})))
}

func TestPluginRunByHandSaysHowToInstallIt(t *testing.T) {
	path := binary(t, filepath.Join(t.TempDir(), "shelf"), shelfPlugin.Description)
	out, err := exec.CommandContext(t.Context(), "sh", path).CombinedOutput()
	wantText(t, err, "exit status 2")
	wantText(t, string(out), "shelf 1: Keeps records for tests.", "message store plugin", "esb plugin install ")
}
