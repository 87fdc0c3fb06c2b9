// Package console owns the web console's files. They hold no data and need no token: the pages get
// everything from the admin API, and load nothing from another origin.
package console

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed static
var files embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// The machine's own table of types may be wrong, and a browser then refuses the modules.
var types = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handler serves the console. Mount it at /console/, with the prefix left on the path.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /console/{file...}", serve)
	return mux
}

func serve(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/console/")
	if name == "" {
		name = "index.html"
	}
	data, err := files.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	h := w.Header()
	h.Set("Content-Type", types[path.Ext(name)])
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	// After an upgrade, old modules must not meet new ones.
	h.Set("Cache-Control", "no-cache")
	_, _ = w.Write(data)
}
