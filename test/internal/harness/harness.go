// Package harness runs esb as its users do, as real processes on loopback, for the end-to-end
// tests and the benchmark. It knows esb only by its command line, its log and its admin routes.
//
// Start with [Build], [Install.Start] and [NewBackend]. Functions return errors and take no testing.T,
// so that programs can use them too. Looking at other processes needs Linux's /proc.
package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// Module is the import path of the checkout.
const Module = "github.com/esb/esb"

// Patience bounds every wait. It is long because it is only ever used up by a failure.
const Patience = 60 * time.Second

// Root returns the folder of the checkout.
var Root = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", Module).Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout, which must hold the working directory: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

// WatchSources makes `go test` run the calling test again after any change to the checkout. Its
// cache knows which folders a test has read, but not what the test had compiled.
func WatchSources() error {
	root, err := Root()
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(_ string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && (d.Name() == ".git" || d.Name() == ".esb") {
			return filepath.SkipDir
		}
		return err
	})
}

// Build compiles a main package of the checkout, such as "cmd/esb", into dir and returns the
// program's path. The program has the race detector if the caller has.
func Build(dir, pkg string) (string, error) { return build(dir, pkg, Race) }

// BuildPlain is Build without the race detector, under which one Wasm module takes most of a minute to compile.
func BuildPlain(dir, pkg string) (string, error) { return build(dir, pkg, false) }

func build(dir, pkg string, race bool) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	program := filepath.Join(dir, path.Base(pkg))
	return program, goBuild(root, "./"+pkg, program, race, nil)
}

// BuildInModule is BuildPlain for a package of another module that lies in the checkout.
func BuildInModule(dir, module, pkg string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	program := filepath.Join(dir, path.Base(pkg))
	return program, goBuild(filepath.Join(root, module), "./"+pkg, program, false, nil)
}

// GoBuild compiles a package of the module in dir, with env added to the environment.
func GoBuild(dir, pkg, program string, env ...string) error {
	return goBuild(dir, pkg, program, Race, env)
}

func goBuild(dir, pkg, program string, race bool, env []string) error {
	cmd := exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-o", program, pkg)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return nil
}

// BuildWasm compiles a main package of the checkout as a Wasm module.
func BuildWasm(pkg, module string, flags ...string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	cmd := exec.Command("go", append(append([]string{"build", "-buildmode=c-shared", "-o", module}, flags...), "./"+pkg)...)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return nil
}

// Until polls done, and reports whether it held within [Patience].
func Until(done func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
