package build

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Edit replaces a text that a file of the checkout has once. Tests plant faults with it, to show
// that they can fail.
type Edit struct{ File, Old, New string }

// Overlay writes edited copies of files to a folder, and returns a value for the go command's flag -overlay.
func Overlay(dir string, edits ...Edit) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	replace := map[string]string{}
	for _, e := range edits {
		file := filepath.Join(root, e.File)
		source, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		if strings.Count(string(source), e.Old) != 1 {
			return "", fmt.Errorf("%s does not have %q once", file, e.Old)
		}
		replace[file] = filepath.Join(dir, filepath.Base(file))
		err = os.WriteFile(replace[file], []byte(strings.Replace(string(source), e.Old, e.New, 1)), 0o600)
		if err != nil {
			return "", err
		}
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, text, 0o600)
}
