package sdktest

import (
	"errors"
	"testing"

	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/sdk"
)

// Open returns the plugin in a built binary or .wasm file, run as esb runs it, until the test ends.
func Open(t testing.TB, path string) sdk.Plugin {
	t.Helper()
	p, err := host.Open(path, testLogger(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if n := p.Restarts(); n > 0 {
			t.Errorf("the plugin died %d times", n)
		}
		if err := p.Close(); err != nil {
			t.Errorf("close the plugin: %v", err)
		}
	})
	return p.Plugin
}

// resolve fails on the findings that would stop esb from starting.
func resolve(plugin sdk.Plugin, given map[string]string) (sdk.Params, error) {
	params, findings := plugin.Resolve(given)
	err := errorOf(findings)
	if err == nil && plugin.Check != nil {
		err = errorOf(plugin.Check(params))
	}
	return params, err
}

func errorOf(findings []sdk.Finding) error {
	var errs []error
	for _, f := range findings {
		if f.Code != sdk.Ignored && f.Code != sdk.Risk {
			errs = append(errs, errors.New(f.Message))
		}
	}
	return errors.Join(errs...)
}
