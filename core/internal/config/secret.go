package config

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/userfile"
)

// Secret is [Value.Injected] for a password or a key. It reports one that is missing or empty, and
// has its value masked wherever esb shows it.
func (v Value) Secret() (Value, bool) {
	secret, found := v.Injected()
	if !found {
		return secret, false
	}
	if secret.Empty() {
		v.Invalid("%s is a secret, and is missing or empty; give it a value", v.Name)
		return secret, false
	}
	credential.Remember(secret.Trimmed())
	return secret, true
}

// minGuessed keeps AUTH_ENABLED=true from having "true" masked.
const minGuessed = 8

// RememberIfNamedSecret has a setting's value masked if its name is a credential's, and it is no
// address or path, as that of TOKEN_URL is.
func RememberIfNamedSecret(name, value string) {
	isPlace := strings.Contains(value, "://") || filepath.IsAbs(value) || placeName.MatchString(name)
	if len(value) >= minGuessed && !isPlace && credential.IsName(name) {
		credential.Remember(value)
	}
}

var placeName = regexp.MustCompile(`(?i)[_.-](file|path|dir|host|header|mode|type|name|user|username)$`)

// NamedFile returns the content of the file that a value names, which then counts in its element's
// fingerprint. It returns false after reporting why the file cannot be had.
func (v Value) NamedFile() ([]byte, bool) {
	name, found := v.Injected()
	if !found {
		return nil, false
	}
	path, found := v.Locate(filepath.FromSlash(name.Trimmed()))
	if !found {
		v.Unset(name.Trimmed(), "there is no file %s; put it in the configuration's folder or the working directory", name.Trimmed())
		return nil, false
	}
	content, err := ReadFile(path)
	if err != nil {
		v.Invalid("%s cannot be read: %v", path, userfile.WithoutPath(err))
		return nil, false
	}
	name.Raw = string(content)
	v.file.report.noteInjected(name)
	return content, true
}
