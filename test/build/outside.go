package build

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
)

// CopyOutside copies the sources in the folder from to dir, and makes them a module of another
// author's, which requires the checkout and cannot import its internal packages. The checkout's
// requirements stand in for `go mod tidy`, which would need the network.
func CopyOutside(dir, from string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	err = os.CopyFS(dir, os.DirFS(from))
	if err != nil {
		return err
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			return err
		}
		if name == "go.mod" {
			data = bytes.Replace(data, []byte("module "+Module), []byte("module example.com/outside"), 1)
			data = fmt.Appendf(data, "\nrequire %s v0.0.0\n\nreplace %[1]s => %q\n", Module, root)
		}
		err = os.WriteFile(filepath.Join(dir, name), data, 0o600)
		if err != nil {
			return err
		}
	}
	return nil
}
