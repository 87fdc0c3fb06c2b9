package datadir

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/esb/esb/internal/atomicfile"
)

// The format file holds the layout's version, and from version 2 on that number's checksum.
const (
	// formatSparse is a directory that has each small file only once there was something to put in it.
	formatSparse = 1
	// formatComplete has all of smallFiles, so one that is missing has been lost.
	formatComplete = 2

	// unfinished stands in the format file while a [Draft] is written.
	unfinished = "unfinished"
)

var smallFiles = []string{StoresFile, StatesFile, DeployedFile}

// ErrNone says that a path holds no data directory.
var ErrNone = errors.New("no data directory")

func formatText(version int) string {
	number := strconv.Itoa(version)
	if version == formatSparse {
		return number
	}
	return fmt.Sprintf("%s %08x", number, crc32.ChecksumIEEE([]byte(number)))
}

func writeFormat(dir, text string) error {
	return atomicfile.Write(filepath.Join(dir, formatFile), strings.NewReader(text+"\n"), 0o600)
}

// Check returns nil if this release reads the directory's format. Its error may be a [DamageError],
// or wrap [ErrNone].
func Check(dir string) error {
	_, err := readFormat(dir)
	return err
}

func readFormat(dir string) (int, error) {
	path := filepath.Join(dir, formatFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && !slices.ContainsFunc([]string{StoresFolder, StoresFile, StatesFile, DeployedFile}, within(dir)) {
		return 0, fmt.Errorf("there is %w at %s", ErrNone, dir)
	}
	if err != nil {
		return 0, ReadError(path, err)
	}
	text := strings.TrimSpace(string(data))
	number, _, _ := strings.Cut(text, " ")
	version, _ := strconv.Atoi(number)
	switch intact := version > 0 && text == formatText(version); {
	case text == unfinished:
		return 0, fmt.Errorf("%s holds only a part of what `esb data restore` or `esb data salvage` was to write; run that command again", dir)
	case version > formatComplete:
		return 0, newerError(path, version, formatComplete, intact)
	case !intact:
		return 0, &DamageError{Path: path, Problem: "does not hold a format version"}
	}
	return version, nil
}

// within returns a function that reports whether a folder has a file.
func within(dir string) func(name string) bool {
	return func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
}

// formatOf is the latest format that a directory's files allow.
func formatOf(dir string) int {
	for _, name := range smallFiles {
		if !within(dir)(name) {
			return formatSparse
		}
	}
	return formatComplete
}

// Upgrade gives a directory the latest format, once it has all its small files.
func (d *Dir) Upgrade() error {
	if d.format == formatComplete || formatOf(d.path) != formatComplete {
		return nil
	}
	if err := writeFormat(d.path, formatText(formatComplete)); err != nil {
		return err
	}
	d.format = formatComplete
	return nil
}
