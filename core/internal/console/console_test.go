package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func fetch(method, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	Handler().ServeHTTP(w, httptest.NewRequest(method, path, nil))
	return w
}

func TestEveryFileHasATypeAndThePolicy(t *testing.T) {
	entries, err := fs.ReadDir(files, "static")
	if err != nil {
		t.Fatal(err)
	}
	names := []string{""}
	for _, e := range entries {
		names = append(names, e.Name())
	}
	for _, name := range names {
		w := fetch(http.MethodGet, "/console/"+name)
		csp := w.Header().Get("Content-Security-Policy")
		strict := strings.Contains(csp, "default-src 'none'") && strings.Contains(csp, "frame-ancestors 'none'") && !strings.Contains(csp, "unsafe")
		if w.Code != http.StatusOK || w.Header().Get("Content-Type") == "" || !strict {
			t.Errorf("%q: got %d with %v", name, w.Code, w.Header())
		}
	}
}

func TestNothingElseIsServed(t *testing.T) {
	for _, path := range []string{"/console/missing.js", "/console/static/main.js", "/console/%2e%2e/console.go", "/main.js"} {
		if w := fetch(http.MethodGet, path); w.Code != http.StatusNotFound {
			t.Errorf("%s: got %d, want 404", path, w.Code)
		}
	}
	if w := fetch(http.MethodPost, "/console/"); w.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST: got %d, want 405", w.Code)
	}
}
