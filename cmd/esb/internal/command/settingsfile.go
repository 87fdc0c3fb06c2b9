package command

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/units"
)

const maxSettingsFile = 64 << 10

// readSettings reads a TOML file whose keys are the names of flags. It reports every bad key.
func readSettings(path string) (settings, error) {
	keys, err := readTOML(path)
	if err != nil {
		return nil, err
	}
	all := settings{}
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if err := all.setFromFile(path, key, keys[key]); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", path, err))
		}
	}
	return all, errors.Join(problems...)
}

func readTOML(path string) (map[string]any, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the settings file: %w", err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(charset.NewReader(f), maxSettingsFile+1))
	if err != nil {
		return nil, fmt.Errorf("read the settings file: %w", err)
	}
	if len(text) > maxSettingsFile {
		return nil, fmt.Errorf("%s is larger than %s, the limit for a settings file", path, units.Size(maxSettingsFile))
	}
	var keys map[string]any
	if err = toml.Unmarshal(text, &keys); err == nil {
		return keys, nil
	}
	if e, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := e.Position()
		path = fmt.Sprintf("%s:%d:%d", path, line, column)
	}
	return nil, fmt.Errorf(`%s: %w; a settings file is TOML in UTF-8, with lines such as max-body = "64MiB"`, path, err)
}

func (all settings) setFromFile(path, key string, given any) error {
	name := strings.ReplaceAll(strings.ToLower(key), "_", "-")
	var names []string
	for _, s := range serverSettings {
		names = append(names, s.name)
	}
	i := slices.Index(names, name)
	if name == "admin-token" {
		return fmt.Errorf("the admin token is not read from this file; set %s", tokenVariable)
	} else if i < 0 {
		return fmt.Errorf("no setting %q%s", key, hintOrHelp(name, names, "esb start"))
	}
	s := serverSettings[i]
	if _, repeated := all[s]; repeated {
		return fmt.Errorf("%s is set twice", name)
	}

	items, isList := given.([]any)
	if !isList || !s.list {
		items = []any{given}
	}
	var texts []string
	for _, item := range items {
		if on, isBool := item.(bool); isBool && s.toggle {
			item = strconv.FormatBool(on)
		}
		switch item := item.(type) {
		case string:
			texts = append(texts, item)
		case int64:
			texts = append(texts, strconv.FormatInt(item, 10))
		default:
			if s.list {
				return fmt.Errorf("%s takes a text in quotes, or a list of them", key)
			}
			return fmt.Errorf("%s takes one text in quotes", key)
		}
	}
	texts = trimmed(texts)
	for i, text := range texts {
		if s.path && !filepath.IsAbs(text) {
			texts[i] = filepath.Join(filepath.Dir(path), text)
		}
	}
	all[s] = value{texts, key + " in " + path}
	return nil
}
