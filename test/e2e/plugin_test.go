package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/test/build"
)

// buildOutside builds testdata/outside as another author would, in a module of its own outside the
// checkout, and returns the folder of the binaries.
var buildOutside = sync.OnceValues(func() (string, error) {
	module := filepath.Join(binDir, "outside")
	err := build.CopyOutside(module, "testdata/outside")
	if err != nil {
		return "", err
	}
	out := filepath.Join(binDir, "plugins")
	for _, name := range []string{"spool", "router"} {
		_, err = build.Program(out, filepath.Join(module, name))
		if err != nil {
			return "", err
		}
	}
	return out, nil
})

func (b *bus) install(plugin string) {
	b.t.Helper()
	dir, err := buildOutside()
	check(b.t, err)
	b.run(0, "plugin", "install", filepath.Join(dir, plugin))
}

func TestPluginsBuiltOutsideTheRepositoryInstallAndRun(t *testing.T) {
	t.Parallel()
	shop, folder := upBackend(t, refusing("C")), t.TempDir()
	b := newBus(t, store("orders", "spool", "folder="+folder), store("rejects", "badger"), intake,
		endpoint("north", shop.URL()+"/north"), endpoint("south", shop.URL()+"/south"),
		processor("deliver", "router", "orders", "rejects=rejects", inactive))
	contains(t, b.run(2, "start").Stderr, "spool", "router")

	b.install("spool")
	b.install("router")
	contains(t, b.run(0, "plugin", "ls").Stdout, "spool", "1.2.3", "router", "4.5.6", "badger")
	contains(t, b.run(0, "plugin", "show", "router").Stdout, "X-Route", "takes what cannot be delivered")
	b.start()
	for _, m := range [][2]string{{"A", "north"}, {"", "north"}, {"C", "north"}, {"D", "south"}} {
		b.request(http.StatusAccepted, http.MethodPost, ordersPath, m[0], "X-Route", m[1])
	}
	awaitFiles(t, folder, 4)

	b.kill()
	b.start()
	b.control("deliver", "activate")
	awaitFiles(t, folder, 0)
	requests := shop.awaitBodies("A", "C", "D")
	same(t, "the routes", []string{requests[0].URI, requests[2].URI}, []string{"/north", "/south"})
	b.awaitStored("rejects", "", "C")

	b.stop()
	contains(t, b.run(2, "plugin", "rm", "router").Stderr, "nothing was changed")
	b.run(0, "plugin", "rm", "router", "--force")
	if out := b.run(2, "validate"); !strings.Contains(out.Stdout+out.Stderr, "router") {
		t.Errorf("the removed plugin is not named: %v", out)
	}
}

func awaitFiles(t *testing.T, folder string, n int) {
	t.Helper()
	await(t, fmt.Sprintf("%d files in the spool", n), func() bool {
		files, err := os.ReadDir(folder)
		return err == nil && len(files) == n
	})
}
