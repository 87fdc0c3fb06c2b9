package datadir

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func isDamage(err error) bool {
	_, damaged := errors.AsType[*DamageError](err)
	return damaged
}

// damagedCopies returns the content with each bit flipped in turn, and cut at each length.
func damagedCopies(content []byte) [][]byte {
	var all [][]byte
	for bit := range 8 * len(content) {
		changed := bytes.Clone(content)
		changed[bit/8] ^= 1 << (bit % 8)
		all = append(all, changed)
	}
	for size := range len(content) {
		all = append(all, content[:size])
	}
	return all
}

func TestADamagedFormatIsNeverTakenForAnother(t *testing.T) {
	dir := t.TempDir()
	for _, version := range []int{formatSparse, formatComplete} {
		for _, content := range damagedCopies([]byte(formatText(version) + "\n")) {
			check(t, os.WriteFile(filepath.Join(dir, formatFile), content, 0o600))
			got, err := readFormat(dir)
			if got != version && !isDamage(err) {
				t.Errorf("%q was read as %d, %v", content, got, err)
			}
		}
	}
}

func TestAMissingFileIsDamageOnceTheDirectoryHadThemAll(t *testing.T) {
	dir := t.TempDir()
	d, err := Open(dir)
	check(t, err)
	for _, name := range smallFiles {
		check(t, d.Upgrade())
		if content, err := ReadFile(dir, name); content != nil || err != nil {
			t.Errorf("%s, before it was ever written: %q, %v", name, content, err)
		}
		check(t, WriteFile(dir, name, []byte("{}")))
	}
	check(t, d.Upgrade())
	check(t, d.Close())

	check(t, os.RemoveAll(filepath.Join(dir, filepath.Dir(StatesFile))))
	if _, err := ReadFile(dir, StatesFile); !isDamage(err) {
		t.Errorf("a file that is gone with its folder: %v", err)
	}
	check(t, os.Remove(filepath.Join(dir, formatFile)))
	if _, err := Open(dir); !isDamage(err) || within(dir)(formatFile) {
		t.Errorf("a directory that has lost its format: %v", err)
	}
}

func TestEveryChangeToASmallFileIsDamageAndALaterVersionIsNot(t *testing.T) {
	type file struct {
		Version int
		Name    string
	}
	decode := func(content []byte) error {
		var got file
		return Decode("file", content, &got, &got.Version, 2)
	}
	whole, err := MarshalChecked(file{2, "deliver"})
	check(t, err)
	check(t, decode(whole))
	check(t, decode([]byte(`{"Version": 1}`)))
	for _, content := range damagedCopies(whole) {
		if err := decode(content); !isDamage(err) {
			t.Errorf("%q: %v", content, err)
		}
	}
	later, err := MarshalChecked(file{3, "deliver"})
	check(t, err)
	if err := decode(later); err == nil || isDamage(err) {
		t.Errorf("a later version: %v", err)
	}
}
