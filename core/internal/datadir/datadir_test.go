package datadir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOneProcessHoldsADirectoryAndItsTokenLasts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b")
	var tokens []string
	for range 2 {
		d, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "already in use") {
			t.Errorf("a second open: %v", err)
		}
		token, err := d.Token()
		if info, _ := os.Stat(d.File(TokenFile)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("token: %v, %v", err, info)
		}
		tokens = append(tokens, token)
		if err := d.Close(); err != nil {
			t.Fatal(err)
		}
	}
	if tokens[0] != tokens[1] || len(tokens[0]) < 20 {
		t.Errorf("tokens: %q", tokens)
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	path := t.TempDir()
	if err := os.WriteFile(filepath.Join(path, formatFile), []byte(formatText(3)), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Open(path)
	if entries, _ := os.ReadDir(path); err == nil || !strings.Contains(err.Error(), "has format 3, and this esb reads up to 2; run the release") || len(entries) != 1 {
		t.Errorf("error %v, entries %v", err, entries)
	}
}
