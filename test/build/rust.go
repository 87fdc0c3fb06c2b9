package build

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// RustTarget is what the Rust example is compiled for.
const RustTarget = "wasm32-unknown-unknown"

// Cargo is the command that builds Rust.
func Cargo() string { return cmp.Or(os.Getenv("CARGO"), "cargo") }

// RustExample compiles examples/rust-mediator into dir and returns the module's path.
func RustExample(dir string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	err = WatchSources()
	if err != nil {
		return "", err
	}
	manifest := filepath.Join(root, "examples", "rust-mediator", "Cargo.toml")
	cmd := exec.Command(Cargo(), "build", "--release", "--offline", "--locked", "--target", RustTarget, "--target-dir", dir, "--manifest-path", manifest)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build the Rust example: %w\n%s", err, out)
	}
	return filepath.Join(dir, RustTarget, "release", "require_field.wasm"), nil
}
