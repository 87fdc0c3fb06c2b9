package compat

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

// pack writes all that dir holds to a .tar.gz file.
func pack(t *testing.T, archive, dir string) {
	t.Helper()
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	files := tar.NewWriter(zipped)
	check(t, files.AddFS(os.DirFS(dir)))
	check(t, files.Close())
	check(t, zipped.Close())
	check(t, os.WriteFile(archive, packed.Bytes(), 0o644))
}

// unpack writes the folders and files of a .tar.gz file into dir.
func unpack(t *testing.T, archive, dir string) {
	t.Helper()
	packed, err := os.ReadFile(archive)
	check(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		check(t, err)
		path := filepath.Join(dir, header.Name)
		mode := header.FileInfo().Mode()
		if mode.IsDir() {
			check(t, os.MkdirAll(path, mode.Perm()))
			continue
		}
		content, err := io.ReadAll(files)
		check(t, err)
		check(t, os.WriteFile(path, content, mode.Perm()))
	}
}
