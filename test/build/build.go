// Package build compiles the programs and Wasm modules that tests, the crash test and the benchmark
// run. A package is named by its path in the checkout, such as "cmd/esb".
//
// Functions return errors and take no testing.T, so that programs can use them too.
package build

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Module is the import path of the checkout.
const Module = "github.com/esb/esb"

// Root returns the folder of the checkout.
var Root = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", Module).Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout, which must hold the working directory: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

// Program compiles a main package into dir and returns the program's path. The program has the race
// detector if the caller has. Flags are those of `go build`.
func Program(dir, pkg string, flags ...string) (string, error) {
	return Plain(dir, pkg, append([]string{fmt.Sprintf("-race=%t", Race)}, flags...)...)
}

// Plain is [Program] without the race detector, under which esb takes most of a minute to compile one Wasm module.
func Plain(dir, pkg string, flags ...string) (string, error) {
	program := filepath.Join(dir, path.Base(pkg))
	return program, compile(pkg, program, flags, nil)
}

// Wasm compiles a main package into the file module.
func Wasm(module, pkg string, flags ...string) error {
	env := []string{"GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0"}
	return compile(pkg, module, append([]string{"-buildmode=c-shared"}, flags...), env)
}

// compile runs in the package's folder, so the package may belong to another module, and pkg may
// be an absolute path outside the checkout.
func compile(pkg, output string, flags, env []string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	err = WatchSources()
	if err != nil {
		return err
	}
	output, err = filepath.Abs(output)
	if err != nil {
		return err
	}
	cmd := exec.Command("go", slices.Concat([]string{"build", "-o", output}, flags)...)
	cmd.Dir = pkg
	if !filepath.IsAbs(pkg) {
		cmd.Dir = filepath.Join(root, pkg)
	}
	cmd.Env = slices.Concat(os.Environ(), []string{"GOWORK=off"}, env)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return nil
}

// WatchSources makes `go test` run the calling test again after any change to the checkout. Its
// cache knows which folders a test has read, but not what the test had compiled. Every build here
// calls it, which has no effect in TestMain before m.Run.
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
