package host

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/sdk"
)

// files lists all the files under a folder.
func files(t *testing.T, dir string) (names []string) {
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, path)
		}
		return err
	}))
	return names
}

func newInstaller(t *testing.T) Installer {
	return Installer{Options: Options{Dir: filepath.Join(t.TempDir(), "new", "plugins"), Bundled: bundled, Logger: newTranscript(t).logger()}}
}

func storeVersion(t *testing.T, name, version string) string {
	d := storeNamed(name, "org."+name)
	d.Version = version
	return binary(t, filepath.Join(t.TempDir(), "download"), d)
}

func install(t *testing.T, i Installer, source string) {
	t.Helper()
	_, err := i.Install(source)
	must(t, err)
}

// wantFound checks the version and the origin of the store that answers to a name.
func wantFound(t *testing.T, i Installer, name, want string) {
	t.Helper()
	h := Scan(i.Options)
	defer h.Close()
	got := "none"
	if p, found := h.Find(sdk.KindStore, name); found {
		got = p.Version + " " + p.Origin
	}
	if got != want || len(h.Problems()) > 0 {
		t.Errorf("%s is %s, want %s; problems: %v", name, got, want, h.Problems())
	}
}

func TestInstallReplacesOnlyWithAGoodPlugin(t *testing.T) {
	i := newInstaller(t)
	source := filepath.Join(t.TempDir(), "download")
	for _, want := range []sdk.Description{shelfPlugin.Description, storeNamed("shelf", "org.Shelf")} {
		must(t, os.Chmod(binary(t, source, want), 0o644))
		change, err := i.Install(source)
		must(t, err)
		if !reflect.DeepEqual(change.New.Description, want) {
			t.Fatalf("installed %+v", change.New.Description)
		}
	}
	script(t, filepath.Join(i.Dir, stagedPrefix+"interrupted"), "")
	for cause, source := range map[string]string{
		"not an esb plugin":       script(t, source+"1", "exit 1"),
		"its name is":             binary(t, source+"2", storeNamed("../up")),
		`has the store class "or`: binary(t, source+"3", storeNamed("rival", "org.shelf")),
		"no such file":            source + "4",
		"not a file":              i.Dir,
	} {
		_, err := i.Install(source)
		wantText(t, err, source, cause)
	}
	wantFound(t, i, "shelf", "2 installed")
	info, err := os.Stat(filepath.Join(i.Dir, "esb-store-shelf"))
	must(t, err)
	if info.Mode() != 0o555 || !slices.Equal(files(t, i.Dir), []string{".previous/esb-store-shelf", "esb-store-shelf"}) {
		t.Errorf("mode %v, files %v", info.Mode(), files(t, i.Dir))
	}
}

func TestRefusedChangeLeavesThePluginAndTheWayBack(t *testing.T) {
	i := newInstaller(t)
	install(t, i, storeVersion(t, "mine", "1"))
	install(t, i, storeVersion(t, "mine", "2"))
	before := files(t, i.Dir)

	refusal := errors.New("no")
	var shown []string
	strict := i
	strict.Check = func(c Change) error {
		after := "none"
		if p, found := c.After.Find(sdk.KindStore, "org.mine"); found {
			after = p.Version
		}
		shown = append(shown, c.Old.Version+">"+after)
		return refusal
	}
	_, err := strict.Install(storeVersion(t, "mine", "3"))
	wantIs(t, err, refusal)
	_, err = strict.Rollback("mine")
	wantIs(t, err, refusal)
	wantIs(t, strict.Remove("mine"), refusal)
	if !slices.Equal(shown, []string{"2>3", "2>1", "2>none"}) || !slices.Equal(files(t, i.Dir), before) {
		t.Errorf("shown %v, files %v", shown, files(t, i.Dir))
	}
	wantFound(t, i, "mine", "2 installed")
	_, err = i.Rollback("mine")
	must(t, err)
	wantFound(t, i, "mine", "1 installed")
}

func TestRollbackGoesBackOneStep(t *testing.T) {
	i := newInstaller(t)
	rollBack := func(name string) error { _, err := i.Rollback(name); return err }
	wantText(t, rollBack("mine"), `no earlier version of "mine"`)
	install(t, i, storeVersion(t, "mine", "1"))
	wantText(t, rollBack("mine"), "no earlier version")
	running := Scan(i.Options)
	defer running.Close()

	install(t, i, storeVersion(t, "mine", "2"))
	install(t, i, storeVersion(t, "mine", "2"))
	must(t, rollBack("ORG.mine"))
	wantFound(t, i, "mine", "1 installed")
	wantText(t, rollBack("mine"), "no earlier version")

	reloaded, err := running.Rescan()
	must(t, err)
	defer reloaded.Close()
	if running.List()[0].Revision != reloaded.List()[0].Revision {
		t.Error("a server that still ran that version would start it anew")
	}

	must(t, i.Remove("mine"))
	wantFound(t, i, "mine", "none")
	must(t, rollBack("mine"))
	wantFound(t, i, "mine", "1 installed")

	install(t, i, storeVersion(t, "shelf", "9"))
	must(t, rollBack("shelf"))
	wantFound(t, i, "shelf", "1 bundled")
}

func TestRemove(t *testing.T) {
	i := newInstaller(t)
	wantText(t, i.Remove("a"), `no plugin "a"`)
	outside := script(t, filepath.Join(i.Dir, "..", "outside"), "")
	binary(t, filepath.Join(i.Dir, "copied"), storeNamed("shelf", "org.Shelf"))
	for _, name := range []string{"esb-store-broken", "esb-store-twin", "esb-processor-twin"} {
		script(t, filepath.Join(i.Dir, name), "exit 1")
	}
	wantText(t, i.Remove("shelv"), `did you mean "shelf"`)
	wantText(t, i.Remove("twin"), "esb-processor-twin or esb-store-twin")
	wantText(t, i.Remove("../outside"), "no plugin")
	for _, name := range []string{"Broken", "esb-store-twin", strings.ToUpper("org.Shelf")} {
		must(t, i.Remove(name))
	}
	if !exists(outside) || !slices.Equal(files(t, i.Dir), []string{".previous/copied", "esb-processor-twin"}) {
		t.Errorf("left %v", files(t, i.Dir))
	}
}

func TestRunsAreTheLastOneAndThoseThatAreLive(t *testing.T) {
	h := Scan(newInstaller(t).Options)
	defer h.Close()
	want := func(want ...string) {
		t.Helper()
		runs, err := Runs(h.Dir())
		must(t, err)
		var got []string
		for _, run := range runs {
			if run.Live {
				run.Data += " live"
			}
			got = append(got, run.Data)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	want()
	var a, b, c Recorder
	must(t, a.Record(h, []string{"a.xml"}, "/a"))
	must(t, b.Record(h, []string{"b.xml"}, "/b"))
	must(t, a.Record(h, []string{"a.xml"}, "/a"))
	want("/a live", "/b live")
	a.Close()
	b.Close()
	want("/a")
	must(t, c.Record(h, []string{"c.xml"}, "/c"))
	c.Close()
	want("/c")
	if len(files(t, h.Dir())) != 1 {
		t.Errorf("records pile up: %v", files(t, h.Dir()))
	}

	path := filepath.Join(h.Dir(), files(t, h.Dir())[0])
	for content, cause := range map[string]string{`{"format":2,"config":{}}`: "later release", `{"form`: "damaged"} {
		must(t, os.WriteFile(path, []byte(content), 0o644))
		_, err := Runs(h.Dir())
		wantText(t, err, path, cause)
	}
}
