// Package templates writes the folder of a new plugin: a Go module that tests and builds as it is,
// against a checkout of esb and with that checkout's versions of all that it needs.
package templates

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"github.com/esb/esb/sdk"
)

const sdkModule = "github.com/esb/esb"

//go:embed mediator processor store
var sources embed.FS

var (
	validName  = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,63}$`)
	moduleLine = regexp.MustCompile(`(?m)^module\s+"?` + regexp.QuoteMeta(sdkModule) + `"?\s*$`)
)

// Checkout is a copy of esb's source.
type Checkout struct {
	dir      string
	mod, sum []byte
}

// OpenCheckout returns the checkout that dir is, or lies in.
func OpenCheckout(dir string) (Checkout, error) {
	start, err := filepath.Abs(dir)
	if err != nil {
		return Checkout{}, err
	}
	if _, err := os.Stat(start); err != nil {
		return Checkout{}, err
	}
	for dir = start; ; dir = filepath.Dir(dir) {
		if mod, _ := os.ReadFile(filepath.Join(dir, "go.mod")); moduleLine.Match(mod) {
			sum, err := os.ReadFile(filepath.Join(dir, "go.sum"))
			return Checkout{dir, mod, sum}, err
		}
		if dir == filepath.Dir(dir) {
			return Checkout{}, fmt.Errorf("%s is not in a checkout of esb", start)
		}
	}
}

// Files returns the files of a new plugin, by name.
func Files(kind sdk.Kind, name string, c Checkout) (map[string][]byte, error) {
	if !validName.MatchString(name) {
		return nil, fmt.Errorf("%q is no plugin name; use up to 64 lower-case letters, digits and hyphens, with no hyphen first", name)
	}
	// The name alone could be that of a standard package, or one that Go allows no module.
	head := fmt.Sprintf("module example.com/esb-%s-%s\n", kind, name)
	tail := fmt.Sprintf("\nrequire %s v0.0.0\n\nreplace %[1]s => %q\n", sdkModule, c.dir)
	files := map[string][]byte{
		"go.mod": append(moduleLine.ReplaceAllLiteral(c.mod, []byte(head)), tail...),
		"go.sum": c.sum,
	}
	set, err := template.ParseFS(sources, path.Join(string(kind), "*.tmpl"))
	if err != nil {
		return nil, err
	}
	for _, t := range set.Templates() {
		var text bytes.Buffer
		if err := t.Execute(&text, struct{ Name string }{name}); err != nil {
			return nil, err
		}
		files[strings.TrimSuffix(t.Name(), ".tmpl")] = text.Bytes()
	}
	return files, nil
}

// Write puts files in a folder that is new or empty. If it fails, it leaves none of them.
func Write(dir string, files map[string][]byte) error {
	switch entries, err := os.ReadDir(dir); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil || len(entries) > 0:
		return fmt.Errorf("%s exists and is not an empty folder; choose another name", dir)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o666); err != nil {
			for name := range files {
				_ = os.Remove(filepath.Join(dir, name))
			}
			return err
		}
	}
	return nil
}
