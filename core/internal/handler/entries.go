package handler

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/internal/charset"
)

// maxName bounds a caller's name, which is stored with each of its messages.
const maxName = 256

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// readEntries is addEntries for the file that a value names.
func readEntries(file config.Value, form string, add func(line string) error) {
	content, found := file.NamedFile()
	if found {
		addEntries(file, content, form, add)
	}
}

// addEntries gives add each line of a file, but for empty lines and comments. It reports the first
// line that add refuses by its number alone, since the line holds a secret.
func addEntries(file config.Value, content []byte, form string, add func(line string) error) {
	text, err := charset.Decode(content, "")
	if err != nil {
		file.Invalid("%s is not UTF-8; save it as UTF-8", file.Trimmed())
		return
	}
	entries := 0
	for i, line := range strings.Split(lineEnds.Replace(string(text)), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		err := add(line)
		if err != nil {
			file.Invalid("%s, line %d: %v", file.Trimmed(), i+1, err)
			return
		}
		entries++
	}
	if entries == 0 {
		file.Invalid("%s is empty, so no caller could get in; write a line %s for each", file.Trimmed(), form)
	}
}

func checkName(name string) error {
	if len(name) > maxName {
		return fmt.Errorf("the caller's name is longer than %d bytes", maxName)
	}
	if strings.ContainsFunc(name, unicode.IsControl) {
		return errors.New("the caller's name has a control character")
	}
	return nil
}
