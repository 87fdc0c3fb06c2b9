package wasm

import (
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/test/need"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCacheIsPrivateAndPruned(t *testing.T) {
	dir, hash := t.TempDir(), strings.Repeat("a", 63)
	must(t, os.Chmod(dir, 0o777))
	unused := enginePrefix() + hash + "1"
	stays := map[string]bool{enginePrefix() + hash + "0": true, unused: false, "wazero-v0.1.0-" + hash + "0": false, "notes": true}
	for name := range stays {
		must(t, os.Mkdir(filepath.Join(dir, name), 0o700))
	}
	must(t, os.Chtimes(filepath.Join(dir, unused), time.Time{}, time.Now().Add(-cacheMaxAge-time.Hour)))
	load(t, assemble(func(*tiny) {}), Options{CacheDir: dir})
	for name, want := range stays {
		if _, err := os.Stat(filepath.Join(dir, name)); (err == nil) != want {
			t.Errorf("%s: kept should be %t: %v", name, want, err)
		}
	}
	info, err := os.Stat(dir)
	must(t, err)
	wantEqual(t, info.Mode().Perm(), 0o700)
}

func TestDamagedOrUnwritableCacheDoesNotStopALoad(t *testing.T) {
	dir, module := t.TempDir(), assemble(func(*tiny) {})
	load(t, module, Options{CacheDir: dir})
	files, _ := filepath.Glob(filepath.Join(dir, "*", "*", "*"))
	if len(files) != 1 {
		t.Fatalf("the cache holds %q", files)
	}
	load(t, module, Options{CacheDir: filepath.Join(files[0], "under a file")})
	must(t, os.Truncate(files[0], 40))
	run(t, configure(t, load(t, module, Options{CacheDir: dir}), nil), do(""))
}

func TestLoadingAndClosingDoesNotGrowMemory(t *testing.T) {
	need.Slow(t, "compiles a module many times")
	if runtime.GOOS != "linux" {
		t.Skip("reads /proc")
	}
	// Compiled code and guest memory are mapped outside Go's heap, so only the kernel can tell.
	residentAfter := func(loads int) int {
		for range loads {
			m := load(t, goGuest(), Options{}) // the test keeps m, as a careless caller might
			run(t, configure(t, m, nil), do("count"))
			must(t, m.Close())
			runtime.GC()
		}
		debug.FreeOSMemory()
		statm, err := os.ReadFile("/proc/self/statm")
		must(t, err)
		pages, err := strconv.Atoi(strings.Fields(string(statm))[1])
		must(t, err)
		return pages * os.Getpagesize() >> 20
	}
	before := residentAfter(3)
	if after := residentAfter(10); after > before+60 {
		t.Errorf("resident memory grew from %d to %d MiB", before, after)
	}
}
