package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/sdk"
)

// tinyModule assembles a mediator that does nothing, and logs "described" when it is asked what it is.
func tinyModule(name, version string) []byte {
	sized := func(s string) string { return string([]byte{byte(len(s))}) + s } // up to 127
	section := func(id byte, items ...string) string {
		return string([]byte{id}) + sized(string([]byte{byte(len(items))})+strings.Join(items, ""))
	}
	const word = "described"
	description := fmt.Sprintf(`{"name":%q,"kind":"mediator","version":%q}`, name, version)
	logs := "\x41\x00\x41\x00\x41\x09\x41\x00\x41\x00\x10\x01"
	replies := "\x41\x09\x41" + string([]byte{byte(len(description))}) + "\x10\x00" // up to 63
	return []byte("\x00asm\x01\x00\x00\x00" +
		section(1, "\x60\x02\x7f\x7f\x00", "\x60\x05\x7f\x7f\x7f\x7f\x7f\x00", "\x60\x00\x01\x7f", "\x60\x01\x7f\x01\x7f") +
		section(2, sized("esb")+sized("reply")+"\x00\x00", sized("esb")+sized("log")+"\x00\x01") +
		section(3, "\x02", "\x03") +
		section(5, "\x00\x01") +
		section(7, sized("memory")+"\x02\x00", sized("esb_abi_1")+"\x00\x02", sized("esb_describe")+"\x00\x02",
			sized("esb_configure")+"\x00\x03", sized("esb_mediate")+"\x00\x03") +
		section(10, sized("\x00"+logs+replies+"\x41\x00\x0b"), sized("\x00\x41\x00\x0b")) +
		section(11, "\x00\x41\x00\x0b"+sized(word+description)))
}

func copyModule(t *testing.T, dir, name, version string) string {
	path := filepath.Join(dir, name+".wasm")
	must(t, os.WriteFile(path, tinyModule(name, version), 0o644))
	return path
}

// scanCounting returns the plugins of a directory, and how many modules were run to find them.
func scanCounting(t *testing.T, dir string) (*Plugins, int) {
	log := newTranscript(t)
	h := Scan(Options{Dir: dir, Logger: log.logger()})
	t.Cleanup(func() { _ = h.Close() })
	if len(h.Problems()) > 0 {
		t.Fatal(h.Problems())
	}
	return h, strings.Count(log.String(), "msg=described")
}

func mediatorOf(t *testing.T, h *Plugins, name string) sdk.Mediator {
	t.Helper()
	p, _ := h.Find(sdk.KindMediator, name)
	m, err := p.NewMediator(nil)
	must(t, err)
	return m
}

func TestUnusedModulesAreNotCompiledAndAreRunOnlyOnce(t *testing.T) {
	dir := t.TempDir()
	for i := range 100 {
		copyModule(t, dir, fmt.Sprint("m", i), "1")
	}
	for _, want := range []int{100, 0} {
		h, ran := scanCounting(t, dir)
		if ran != want || len(h.List()) != 100 || exists(filepath.Join(dir, cacheFolder)) {
			t.Fatalf("ran %d of %d modules, want %d; files: %v", ran, len(h.List()), want, files(t, dir))
		}
	}

	source := copyModule(t, t.TempDir(), "installed", "1")
	install(t, Installer{Options: Options{Dir: dir, Logger: newTranscript(t).logger()}}, source)
	// An image or a backup gives every file a new identity.
	moved := filepath.Join(t.TempDir(), "moved")
	must(t, os.CopyFS(moved, os.DirFS(dir)))
	for _, dir := range []string{dir, moved} {
		h, ran := scanCounting(t, dir)
		mediatorOf(t, h, "m7")
		compiled, _ := os.ReadDir(filepath.Join(dir, cacheFolder))
		if ran != 0 || len(compiled) != 1 {
			t.Errorf("ran %d modules, and compiled %d", ran, len(compiled))
		}
	}
}

func TestDescriptionFollowsTheFile(t *testing.T) {
	dir := t.TempDir()
	path := copyModule(t, dir, "m", "1")
	first, _ := scanCounting(t, dir)
	info, err := os.Stat(path)
	must(t, err)

	// This is what `cp -p` does with reproducible builds: only the content and the change time differ.
	eventually(t, "the change time has moved", func() bool {
		copyModule(t, dir, "m", "2")
		must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
		now, _ := versionOf(path)
		return now != first.List()[0].Module.known.version
	})
	_, err = first.List()[0].NewMediator(nil)
	wantText(t, err, "was replaced while the configuration was loading")
	next, err := first.Rescan()
	must(t, err)
	defer next.Close()
	wantText(t, next.List()[0].Version, "2")
	mediatorOf(t, next, "m")

	for _, cache := range []string{`{"format":1,"modu`, `{"format":2,"modules":{}}`, `null`} {
		must(t, os.WriteFile(filepath.Join(dir, descriptionsFile), []byte(cache), 0o644))
		h, _ := scanCounting(t, dir)
		wantText(t, h.List()[0].Version, "2")
	}
}

func TestModuleIsFreedWithTheLastConfigurationThatNamesIt(t *testing.T) {
	dir := t.TempDir()
	copyModule(t, dir, "m", "1")
	reload := func(old *Plugins, uses bool) *Plugins {
		next, err := old.Rescan()
		must(t, err)
		t.Cleanup(func() { _ = next.Close() })
		if uses {
			mediatorOf(t, next, "m")
		}
		must(t, old.Close())
		return next
	}
	first, _ := scanCounting(t, dir)
	module := first.List()[0].Module
	old := mediatorOf(t, first, "m")

	h := reload(first, true)
	must(t, old.Mediate(t.Context(), nil))
	must(t, mediatorOf(t, first, "m").Mediate(t.Context(), nil))

	h = reload(h, false)
	wantText(t, old.Mediate(t.Context(), nil), "closed")
	if module.code != nil {
		t.Error("the code is still held")
	}

	h = reload(h, true)
	must(t, mediatorOf(t, h, "m").Mediate(t.Context(), nil))
	if calls := h.List()[0].Usage().Calls; calls != 3 {
		t.Errorf("the counter of calls is %d, want 3", calls)
	}
}
