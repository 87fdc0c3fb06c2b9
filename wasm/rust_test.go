package wasm

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/need"
)

func buildRustExample(t *testing.T) []byte {
	const target = "wasm32-unknown-unknown"
	cargo := cmp.Or(os.Getenv("CARGO"), "cargo")
	need.Tool(t, "to build the Rust example", cargo, "--version")
	libraries, err := exec.Command(cmp.Or(os.Getenv("RUSTC"), "rustc"), "--print", "target-libdir", "--target", target).Output()
	if err == nil {
		_, err = os.Stat(strings.TrimSpace(string(libraries)))
	}
	if err != nil {
		need.Missing(t, fmt.Sprintf("Rust's target %s is needed: %v", target, err))
	}
	dir := t.TempDir()
	if out, err := exec.Command(cargo, "build", "--release", "--offline", "--locked", "--target", target, "--target-dir", dir,
		"--manifest-path", "../examples/rust-mediator/Cargo.toml").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	binary, err := os.ReadFile(filepath.Join(dir, target, "release", "require_field.wasm"))
	must(t, err)
	return binary
}

func TestRustExampleRuns(t *testing.T) {
	m := load(t, buildRustExample(t), Options{})
	params, findings := m.Resolve(map[string]string{"path": "$.customer"})
	wantEqual(t, findings, nil)
	mediator := configure(t, m, params)
	order := func(body string) *message {
		return &message{View: view.Of(&sdk.Record{Headers: []sdk.Header{{Name: "Content-Type", Value: "application/json"}}, Body: []byte(body)})}
	}
	wantEqual(t, run(t, mediator, order(`{"customer":"ada"}`)).changes, []string{"header X-Field ada"})
	wantEqual(t, run(t, mediator, order(`{}`)).changes, []string{"body application/json", "respond 422"})
	_, want := order(`{`).JSONPath("$.customer")
	wantError(t, mediator.Mediate(t.Context(), order(`{`)), want.Error())
	_, err := m.NewMediator(sdk.Params{"path": "customer"})
	wantError(t, err, "must be a JSONPath")
}
