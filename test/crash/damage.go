package main

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

type damageKind int

const (
	flipped damageKind = iota
	cutShort
	removed
)

// damage is one change to one file of a data directory.
type damage struct {
	// file is relative to the data directory, and content is what it held before.
	file    string
	content []byte
	kind    damageKind
	// offset is the byte with the flipped bit, or the first that is gone.
	offset, bit int
}

func (d damage) String() string {
	switch d.kind {
	case flipped:
		return fmt.Sprintf("bit %d of byte %d of %s flipped", d.bit, d.offset, d.file)
	case cutShort:
		return fmt.Sprintf("%s cut to %d bytes", d.file, d.offset)
	}
	return d.file + " removed"
}

// chooseDamage mostly flips a bit, which has the most places to go.
func chooseDamage(dir, file string, random *rand.Rand) (damage, error) {
	content, err := os.ReadFile(filepath.Join(dir, file))
	d := damage{file: file, content: content, kind: []damageKind{flipped, flipped, cutShort, removed}[random.IntN(4)]}
	if len(content) == 0 || d.kind == removed {
		d.kind = removed
		return d, err
	}
	// Badger's logs end in megabytes of zeros. Headers and the last write get more than their share.
	const edge = 64
	used := max(len(bytes.TrimRight(content, "\x00")), 1)
	switch random.IntN(8) {
	case 0:
		d.offset = random.IntN(min(edge, used))
	case 1:
		d.offset = used - 1 - random.IntN(min(edge, used))
	case 2:
		d.offset = random.IntN(min(used+edge, len(content)))
	default:
		d.offset = random.IntN(used)
	}
	d.bit = random.IntN(8)
	return d, err
}

func (d damage) apply(dir string) error {
	name := filepath.Join(dir, d.file)
	switch d.kind {
	case removed:
		return os.Remove(name)
	case cutShort:
		return os.Truncate(name, int64(d.offset))
	}
	file, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteAt([]byte{d.content[d.offset] ^ 1<<d.bit}, int64(d.offset))
	return err
}

// touches says whether the damage may cost a message. It goes by where the body lies in the file, and
// asks esb nothing.
func (d damage) touches(m sample) bool {
	// A checksum covers a body with its headers and key, or in a table a block of 4 KiB with its neighbours.
	reach := 512
	if path.Ext(d.file) == ".sst" {
		reach = 4096 + 512
	}
	body := []byte(m.body())
	from := max(d.offset-reach-len(body), 0)
	to := len(d.content)
	if d.kind == flipped {
		to = min(d.offset+reach+len(body), to)
	}
	return bytes.Contains(d.content[from:to], body)
}

// inIndex says whether the file is one of Badger's with keys, which are its tables and write-ahead logs.
func (d damage) inIndex() bool { return path.Ext(d.file) == ".sst" || path.Ext(d.file) == ".mem" }

// isNamedIn looks for the file's path in a log line or in JSON.
func (d damage) isNamedIn(text string) bool {
	names := []string{"/" + d.file + " ", "/" + d.file + "\n", `"` + d.file + `"`}
	if d.kind == removed && d.inIndex() {
		// The number of a file may be lost with it.
		names = append(names, fileKind(d.file))
	}
	if path.Base(d.file) == "MANIFEST" {
		// A manifest that is cut short looks the same as a missing table, so esb names both.
		names = append(names, "or MANIFEST has lost its end")
	}
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(text, name) })
}

// fileKind is the file's path with its number or digest left out.
func fileKind(file string) string {
	folder, name := path.Split(file)
	if extension := path.Ext(name); extension != "" && extension != ".json" {
		return folder + "*" + extension
	}
	return file
}

// snapshot has a checksum for each file of a directory, by its relative path.
type snapshot map[string]uint32

func takeSnapshot(dir string) (snapshot, error) {
	files := snapshot{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		defer file.Close()
		sum := crc32.NewIEEE()
		_, err = io.Copy(sum, file)
		files[name] = sum.Sum32()
		return err
	})
	return files, err
}

// checkUnchanged names the files that something has added, changed or removed since the snapshot.
func (before snapshot) checkUnchanged(dir, by string) error {
	after, err := takeSnapshot(dir)
	if err != nil {
		return err
	}
	var changed []string
	for name, sum := range after {
		if old, existed := before[name]; !existed || old != sum {
			changed = append(changed, name)
		}
	}
	for name := range before {
		if _, exists := after[name]; !exists {
			changed = append(changed, name)
		}
	}
	if changed == nil {
		return nil
	}
	slices.Sort(changed)
	return fmt.Errorf("%s changed %s", by, strings.Join(changed, ", "))
}
