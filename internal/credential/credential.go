// Package credential recognises credentials, and masks them in what esb shows. It knows one by its
// name (this file), by its form (text.go), as a copy of one that a message carries (known.go), or as
// a secret of the configuration (secrets.go).
package credential

import (
	"regexp"
	"slices"
	"strings"
)

// Masked is shown in place of a credential.
const Masked = "********"

// credentialName errs towards masking: a hidden harmless value costs less than a shown secret.
var credentialName = regexp.MustCompile(`(?i)authori[sz]ation|authentication|auth($|[^a-z])|cookie|` +
	`pass(word|wd|phrase|code)|(^|[^a-z])(pwd|pass)($|[^a-z])|secret|token|jwt|credential|assertion|signature|` +
	`session[-_. ]?id|(api|app|access|auth|client|functions|license|private|subscription)[-_. ]?key`)

// stems has a part of each name that credentialName matches.
var stems = []string{"auth", "cookie", "pass", "pwd", "secret", "token", "jwt", "credential", "assertion", "signature", "session", "key"}

// hasStem rules out most texts at a small part of the cost of a regular expression.
func hasStem(lower string) bool {
	return slices.ContainsFunc(stems, func(stem string) bool { return strings.Contains(lower, stem) })
}

// IsName reports whether a header, property or parameter with a name holds a credential.
func IsName(name string) bool {
	// An API keeps each query parameter in a property.
	if parameter, ok := strings.CutPrefix(name, "query.param."); ok {
		return isQueryName(parameter)
	}
	return hasStem(strings.ToLower(name)) && credentialName.MatchString(name)
}

// IsSignature reports whether a name is a credential's only as that of a body's signature, which
// vouches for no other body. One in a query signs an address, and opens it to anybody.
func IsSignature(name string) bool {
	rest := strings.ReplaceAll(strings.ToLower(name), "signature", "")
	return IsName(name) && !IsName(rest) && !strings.HasPrefix(rest, "query.param.")
}

// isQueryName adds two names that are credentials in a query, and too common to be one elsewhere.
func isQueryName(name string) bool {
	return strings.EqualFold(name, "key") || strings.EqualFold(name, "sig") || IsName(name)
}

// IsHeader is IsName for a header in canonical form, and is quick for those that most requests have.
func IsHeader(name string) bool {
	switch name {
	case "Accept", "Accept-Encoding", "Connection", "Content-Length", "Content-Type", "Date", "Host", "Soapaction", "User-Agent":
		return false
	}
	return IsName(name)
}

// MaskValue returns what may be shown of a header, property or parameter.
func MaskValue(name, value string) string {
	if IsName(name) {
		return Masked
	}
	return Mask(value)
}
