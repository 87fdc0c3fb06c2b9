package wasm

import (
	"os"
	"testing"

	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

func buildRustExample(t *testing.T) []byte {
	need.Rust(t)
	module, err := build.RustExample(t.TempDir())
	must(t, err)
	binary, err := os.ReadFile(module)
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
