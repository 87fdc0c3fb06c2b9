package build

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Release is the commit whose stored data every later one must read.
const Release = "9e36574"

// Released compiles a main package as it was at [Release]. It has no race detector.
func Released(dir, pkg string) (string, error) {
	source, err := os.MkdirTemp("", "esb-"+Release+"-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	err = ReleasedSource(source)
	if err != nil {
		return "", err
	}
	return Plain(dir, filepath.Join(source, pkg), "-buildvcs=false")
}

// ReleasedSource fills a folder with the source of [Release], which must be in the checkout's git history.
func ReleasedSource(dir string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	archive := filepath.Join(dir, "source.tar")
	for _, command := range [][]string{
		{"git", "-C", root, "archive", "--output", archive, Release},
		{"tar", "-xf", archive, "-C", dir},
	} {
		out, err := exec.Command(command[0], command[1:]...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("get the source of %s: %w\n%s", Release, err, out)
		}
	}
	return nil
}
