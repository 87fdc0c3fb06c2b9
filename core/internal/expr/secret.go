package expr

import (
	"regexp"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/internal/credential"
)

// setting matches a read of the environment or of file.properties, by a name that is written out.
// The groups are the name after $sys:, or else the scope and the name of get-property.
const setting = `(?:\$sys:([\w.:-]+)|get-property\(\s*['"]((?i:env|system|file))['"]\s*,\s*['"]([^'"]*)['"]\s*\))`

var (
	anySetting = regexp.MustCompile(setting)
	// A comparison with a literal is left out, since that is how an author tests whether one is set.
	comparedSetting = regexp.MustCompile(setting + `\s*!?=\s*[^'"\s]|[^'"\s!<>]\s*!?=\s*` + setting)
	blankLiteral    = regexp.MustCompile(`^(?:'\s*'|"\s*")$`)
)

// NeedSecrets reports each setting that is unset or empty in an expression that gives a credential,
// and has the others masked.
func NeedSecrets(source config.Value) {
	needSettings(source, source.Raw, func(string) bool { return true })
}

// checkKey reports a key, given as its part of the source, that is known at load to be missing.
func checkKey(source config.Value, key string) {
	if blankLiteral.MatchString(key) {
		source.Invalid("%s() has an empty key, with which anyone could sign; give it one, as with $sys:NAME", hmacName)
	}
	needSettings(source, key, func(string) bool { return true })
}

// checkComparedSecrets reports a missing secret in a test such as $trp:X-Api-Key = $sys:API_KEY, which
// a caller would pass with an empty header.
func checkComparedSecrets(source config.Value) {
	for _, comparison := range comparedSetting.FindAllString(source.Raw, -1) {
		needSettings(source, comparison, credential.IsName)
	}
}

func needSettings(source config.Value, text string, isSecret func(name string) bool) {
	for _, read := range anySetting.FindAllStringSubmatch(text, -1) {
		name := read[1] + read[3]
		if !isSecret(name) {
			continue
		}
		value, readable := settingValue(source, read[2], name)
		switch {
		case !readable:
		case strings.TrimSpace(value) != "":
			credential.Remember(value)
		case strings.EqualFold(read[2], "file"):
			source.Unset(name, "the secret %q is missing or empty in conf/file.properties; give it a value", name)
		default:
			source.Unset(name, "the environment variable %s is a secret, and is unset or empty; set it before esb starts", name)
		}
	}
}

// noteSettings has the settings that an expression reads count in fingerprints, and masked if their
// names are credentials'.
func noteSettings(source config.Value) {
	for _, read := range anySetting.FindAllStringSubmatch(source.Raw, -1) {
		name := read[1] + read[3]
		value, _ := settingValue(source, read[2], name)
		source.DependsOn(name + "=" + value)
		config.RememberIfNamedSecret(name, value)
	}
}

// settingValue returns false after reporting that file.properties cannot be had.
func settingValue(source config.Value, scope, name string) (value string, readable bool) {
	if strings.EqualFold(scope, "file") {
		all := source.FileProperties()
		return all[name], all != nil
	}
	value, _ = source.Source().Variable(name)
	return value, true
}

// settingNames returns those that an expression writes out.
func settingNames(text string) map[string]bool {
	names := map[string]bool{}
	for _, read := range anySetting.FindAllStringSubmatch(text, -1) {
		names[read[1]+read[3]] = true
	}
	return names
}
