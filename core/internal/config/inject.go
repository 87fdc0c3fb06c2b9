package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/esb/esb/internal/near"
	"github.com/esb/esb/sdk/textfile"
)

const fileProperties = "conf/file.properties"

// Injected replaces a value that is $SYSTEM:NAME or $FILE:name, and then each vault form in it, such
// as {wso2:vault-lookup('alias')}. It returns false after reporting one that has no value.
func (v Value) Injected() (Value, bool) {
	marker, name, _ := strings.Cut(v.Trimmed(), ":")
	name = strings.TrimSpace(name)
	var found bool
	switch strings.ToUpper(marker) {
	case "$SYSTEM":
		v.Raw, found = v.Source().Variable(name)
		if !found {
			v.Unset(name, "the environment variable %s is not set; set it before esb starts", name)
		}
	case "$FILE":
		v.Raw, found = v.fileProperty(name)
	default:
		if strings.Contains(v.Raw, "${configs.") {
			v.Unsupported("${configs.…} is not supported; write $SYSTEM:NAME or $FILE:name")
			return v, false
		}
		if !v.NamesSecret() {
			return v, true
		}
		found = true
	}
	if found && v.NamesSecret() {
		v, found = v.withSecrets()
	} else if found {
		RememberIfNamedSecret(name, v.Raw)
	}
	if !found {
		return v.withoutValue(), false
	}
	v.file.report.noteInjected(v)
	return v, true
}

// FileProperties returns conf/file.properties, or nil after reporting why it cannot be had.
func (v Value) FileProperties() map[string]string {
	path, found := v.Locate(fileProperties)
	if !found {
		v.Unset(fileProperties, "there is no %s; put it in the configuration's folder or the working directory", fileProperties)
		return nil
	}
	all, err := readProperties(path)
	if err != nil {
		v.Invalid("%s cannot be read: %v", path, err)
	}
	return all
}

func (v Value) fileProperty(name string) (string, bool) {
	all := v.FileProperties()
	if all == nil {
		return "", false
	}
	value, found := all[name]
	if !found {
		v.Unset(name, "%s has no property %q%s", fileProperties, name, Detail(near.Hint(name, slices.Sorted(maps.Keys(all)))))
	}
	return value, found
}

func readProperties(path string) (map[string]string, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return textfile.ParseProperties(data)
}
