package secrets

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/internal/userfile"
)

const (
	maxSecretSize = 64 << 10
	// maxEntries and maxTotalSize bound a folder that is read whole, within what is kept masked.
	maxEntries   = 1000
	maxTotalSize = 1 << 20
	// maxDepth ends a loop of links.
	maxDepth = 8
)

// checkAlias also keeps out hidden files, among which Kubernetes has a folder's earlier content.
func checkAlias(alias string) error {
	switch {
	case alias == adminToken:
		return errors.New("a configuration cannot read the admin token; give the secret another name")
	case !fs.ValidPath(alias) || strings.Contains("/"+alias, "/.") || strings.ContainsRune(alias, 0):
		return errors.New("a name must not be empty, start with / or have a part that starts with a dot; write one such as erp-password")
	}
	return nil
}

// CheckDir reports why the folder of secrets cannot be used, if one is named.
func (s *Source) CheckDir() error {
	if s.Dir == "" {
		return nil
	}
	info, err := os.Stat(s.Dir)
	if err == nil && !info.IsDir() {
		return errors.New("it is no folder; for a file of NAME=value lines, use --env-file")
	}
	return userfile.WithoutPath(err)
}

// file returns an error that is [os.ErrNotExist] only if the folder has nothing of that name.
func (s *Source) file(alias string) (string, error) {
	if value, again := s.files[alias]; again {
		return value, nil
	}
	root, err := os.OpenRoot(s.Dir)
	if err != nil {
		return "", fmt.Errorf("%s cannot be read: %w", s.Dir, userfile.WithoutPath(err))
	}
	defer root.Close()
	_, err = root.Lstat(alias)
	if errors.Is(err, os.ErrNotExist) {
		return "", err
	}
	text, err := readText(root.FS(), alias, maxSecretSize)
	if err != nil {
		// A broken link is no reason to use a variable instead, so the cause is not wrapped.
		return "", errors.New("its file cannot be read: " + explain(err))
	}
	value := withoutFinalNewline(text)
	if strings.TrimSpace(value) == "" {
		return "", unset("its file is empty; give it a value")
	}
	if s.files == nil {
		s.files = map[string]string{}
	}
	s.files[alias] = value
	return value, nil
}

func explain(err error) string {
	cause := userfile.WithoutPath(err).Error()
	// Package os does not export this error.
	if strings.Contains(cause, "escapes from parent") {
		return "it is a link that is absolute, or leads out of --secrets; put the file itself there"
	}
	return cause
}

func withoutFinalNewline(text string) string {
	if line, found := strings.CutSuffix(text, "\r\n"); found {
		return line
	}
	return strings.TrimSuffix(text, "\n")
}

// readText reads a file of bounded size, less its byte order mark.
func readText(folder fs.FS, name string, most int64) (string, error) {
	info, err := fs.Stat(folder, name)
	if err != nil {
		return "", err
	}
	// To open a pipe could take for ever, and it could not be read again at a reload.
	if !info.Mode().IsRegular() {
		return "", errors.New("it is no regular file")
	}
	f, err := folder.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, most+1))
	if err != nil {
		return "", err
	}
	if int64(len(data)) > most {
		return "", fmt.Errorf("it is larger than %s", units.Size(most))
	}
	data, err = io.ReadAll(charset.NewReader(bytes.NewReader(data)))
	return string(data), err
}

// All returns the secrets of the folder by their aliases, for an alias that is computed for each
// message, and has them masked. It leaves out a file that is empty or cannot be read. Nobody may
// change the result.
func (s *Source) All() (map[string]string, error) {
	if s.all != nil {
		return s.all, nil
	}
	if s.Dir == "" {
		return nil, unset("it is looked for only among files; name their folder with --secrets")
	}
	aliases, err := Aliases(s.Dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil, unset("there is no folder %s", s.Dir)
	}
	if err != nil {
		return nil, err
	}
	all := map[string]string{}
	size := 0
	for _, alias := range aliases {
		value, err := s.find(alias, FileOnly)
		if err != nil {
			continue
		}
		size += len(value)
		if size > maxTotalSize {
			return nil, fmt.Errorf("the files of %s are larger than %s together; keep only secrets there", s.Dir, units.Size(maxTotalSize))
		}
		all[alias] = value
	}
	for _, value := range all {
		credential.Remember(value)
	}
	s.all = all
	return all, nil
}

// Aliases lists the files of a folder of secrets and of the folders in it. With an error, it returns
// those that it has found so far.
func Aliases(dir string) ([]string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", dir, userfile.WithoutPath(err))
	}
	defer root.Close()
	var aliases []string
	seen := 0
	// fs.WalkDir would not follow a link to a folder, which Kubernetes makes.
	for folders := []string{"."}; len(folders) > 0; folders = folders[1:] {
		entries, _ := fs.ReadDir(root.FS(), folders[0]) // one that cannot be read has no secret for esb
		for _, entry := range entries {
			alias := path.Join(folders[0], entry.Name())
			if checkAlias(alias) != nil {
				continue
			}
			seen++
			if seen > maxEntries {
				return aliases, fmt.Errorf("%s has more than %d files; keep only secrets there", dir, maxEntries)
			}
			info, err := root.Stat(alias)
			switch {
			case err != nil:
			case !info.IsDir():
				aliases = append(aliases, alias)
			case strings.Count(alias, "/") < maxDepth:
				folders = append(folders, alias)
			}
		}
	}
	return aliases, nil
}
