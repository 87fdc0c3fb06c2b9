package plugins

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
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
	h := NewHost(Options{Dir: filepath.Join(t.TempDir(), "absent"), Bundled: bundled, Logger: log.logger()})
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
	h := NewHost(Options{Dir: dir, Bundled: bundled, Logger: newTranscript(t).logger()})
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

	h := NewHost(Options{Dir: dir})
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
	wantText(t, NewHost(Options{Dir: at("README.txt")}).Problems(), "README.txt", "not a directory")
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

func files(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestInstallReplacesOnlyWithAGoodPlugin(t *testing.T) {
	dir, source := filepath.Join(t.TempDir(), "new", "plugins"), filepath.Join(t.TempDir(), "download")
	installed := filepath.Join(dir, "esb-store-shelf")
	for _, want := range []sdk.Description{shelfPlugin.Description, storeNamed("shelf", "org.Shelf")} {
		must(t, os.Chmod(binary(t, source, want), 0o644))
		if got, err := Install(dir, source); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("Install = %+v, %v", got, err)
		}
	}
	for cause, source := range map[string]string{
		"not an esb plugin":       script(t, source+"1", "exit 1"),
		"its name is":             binary(t, source+"2", storeNamed("../up")),
		`has the store class "or`: binary(t, source+"3", storeNamed("rival", "org.shelf")),
		"no such file":            source + "4",
		"not a file":              dir,
	} {
		_, err := Install(dir, source)
		wantText(t, err, source, cause)
	}
	info, err := os.Stat(installed)
	must(t, err)
	p, err := Open(installed, nil)
	must(t, err)
	if info.Mode() != 0o555 || p.Version != "2" || len(files(t, dir)) != 1 {
		t.Errorf("mode %v, version %s, files %v", info.Mode(), p.Version, files(t, dir))
	}
}

func TestRemove(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "plugins")
	wantText(t, Remove(dir, "a"), `no plugin "a"`)
	outside := script(t, filepath.Join(dir, "..", "outside"), "")
	binary(t, filepath.Join(dir, "copied"), storeNamed("shelf", "org.Shelf"))
	for _, name := range []string{"esb-store-broken", "esb-store-twin", "esb-processor-twin"} {
		script(t, filepath.Join(dir, name), "exit 1")
	}
	wantText(t, Remove(dir, "shelv"), `did you mean "shelf"`)
	wantText(t, Remove(dir, "twin"), "esb-processor-twin or esb-store-twin")
	wantText(t, Remove(dir, "../outside"), "no plugin")
	for _, name := range []string{"Broken", "esb-store-twin", strings.ToUpper("org.Shelf")} {
		must(t, Remove(dir, name))
	}
	if _, err := os.Stat(outside); err != nil || !slices.Equal(files(t, dir), []string{"esb-processor-twin"}) {
		t.Errorf("left %v, %v", files(t, dir), err)
	}
}
